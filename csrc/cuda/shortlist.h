// The first half of top-k: a histogram of the keys' leading bits finds a cut, and the items up to
// it are gathered, in any order, for sort() to rank.
#pragma once

#include "cuda/sort.h"

namespace frcnn::cuda {

constexpr int kScanThreads = 512, kScanDepth = 8, kScanSpan = kScanThreads * kScanDepth;
constexpr int kBinBits = 12, kBins = 1 << kBinBits;

FRCNN_DEVICE int bin_of(Item i) { return int(i >> (64 - kBinBits)); }

// Loads a thread's share of its block's span. False if the whole span is past the end of the list.
template <class Candidates>
FRCNN_DEVICE bool load_span(const Candidates& candidates, uint32_t parts, Item (&own)[kScanDepth]) {
  const int64_t list = blockIdx.x / parts;
  const uint32_t first = blockIdx.x % parts * kScanSpan, length = uint32_t(candidates.length(list));
  if (first >= length) return false;
  decltype(candidates.read(list, 0)) values[kScanDepth];  // All loads start before any branch.
#pragma unroll
  for (int d = 0; d < kScanDepth; ++d) {
    values[d] = candidates.read(list, minimum(first + d * kScanThreads + threadIdx.x, length - 1));
  }
#pragma unroll
  for (int d = 0; d < kScanDepth; ++d) {
    const uint32_t i = first + d * kScanThreads + threadIdx.x;
    const Item found = candidates.rank(list, i, values[d]);
    own[d] = i < length ? found : kNoItem;
  }
  return true;
}

template <class Candidates>
__global__ void __launch_bounds__(kScanThreads)
    count_bins(Candidates candidates, uint32_t parts, int32_t* histograms) {
  struct Histogram {
    int32_t bins[kBins];
  };
  Histogram& local = shared<Histogram>();
  Item own[kScanDepth];
  if (!load_span(candidates, parts, own)) return;
#pragma unroll
  for (int first = 0; first < kBins; first += kScanThreads) local.bins[first + thread()] = 0;
  __syncthreads();
#pragma unroll
  for (int d = 0; d < kScanDepth; ++d) {
    if (own[d] != kNoItem) atomicAdd(&local.bins[bin_of(own[d])], 1);
  }
  __syncthreads();
  int32_t* histogram = histograms + int64_t(blockIdx.x / parts) * kBins;
#pragma unroll
  for (int first = 0; first < kBins; first += kScanThreads) {
    const int bin = first + thread();
    if (local.bins[bin]) atomicAdd(histogram + bin, local.bins[bin]);
  }
}

// The last bin that is needed for `wanted` items. The whole block must call.
FRCNN_DEVICE int find_cut(const int32_t* histogram, int64_t wanted) {
  constexpr int kOwn = kBins / kScanThreads;
  struct Totals {
    int32_t of_warp[kScanThreads / kWarp], cut;
  };
  Totals& totals = shared<Totals>();
  int32_t counts[kOwn], sum = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) sum += counts[i] = histogram[thread() * kOwn + i];
  int32_t before = warp_running_sum(sum) - sum;
  if (lane() == kWarp - 1) totals.of_warp[warp()] = before + sum;
  if (thread() == 0) totals.cut = kBins - 1;
  __syncthreads();
  before += warp_sum(lane() < warp() ? totals.of_warp[lane()] : 0);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (before < wanted && before + counts[i] >= wanted) totals.cut = thread() * kOwn + i;
    before += counts[i];
  }
  __syncthreads();
  return totals.cut;
}

template <class Candidates>
__global__ void __launch_bounds__(kScanThreads)
    gather_best(Candidates candidates, uint32_t parts, const int32_t* histograms, int64_t wanted,
                Lists lists) {
  Item own[kScanDepth];
  if (!load_span(candidates, parts, own)) return;
  const int64_t list = blockIdx.x / parts;
  const int cut = histograms ? find_cut(histograms + list * kBins, wanted) : kBins - 1;
  int count = 0;
#pragma unroll
  for (int d = 0; d < kScanDepth; ++d) {
    if (bin_of(own[d]) > cut) own[d] = kNoItem;
    count += own[d] != kNoItem;
  }
  Item* out = lists.of(list) + reserve(lists.counts + list, count);
#pragma unroll
  for (int d = 0; d < kScanDepth; ++d) {
    if (own[d] != kNoItem) *out++ = own[d];
  }
}

// Lists that include the `wanted` smallest of each list's candidates. `candidates` has
//   length(list), which is at most `longest`;
//   read(list, i), which loads a value;
//   rank(list, i, value), which makes an item of it, or kNoItem.
template <class Candidates>
Lists shortlist(Launcher& gpu, int64_t count, int64_t longest, int64_t wanted,
                const Candidates& candidates) {
  const int64_t parts = ceil_div(longest, kScanSpan);
  Lists lists{gpu.scratch<Item>(count * longest), gpu.zeroed<int32_t>(count), count, longest,
              longest};
  int32_t* histograms = nullptr;
  if (longest > kScanSpan + 2 * wanted) {
    lists.expected = kTile + 2 * wanted;
    histograms = gpu.zeroed<int32_t>(count * kBins);
    gpu.launch(count_bins<Candidates>, count * parts, kScanThreads, candidates, uint32_t(parts),
               histograms);
  }
  gpu.launch(gather_best<Candidates>, count * parts, kScanThreads, candidates, uint32_t(parts),
             histograms, wanted, lists);
  return lists;
}

}  // namespace frcnn::cuda
