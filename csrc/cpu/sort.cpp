#include "cpu/sort.h"

#include "cpu/kernels.h"

namespace frcnn::cpu {
namespace {

// Each item goes straight to its rank. No branch depends on the data. The items must differ.
void rank_sort(Item* items, int64_t count) {
  Item copy[64];
  std::copy_n(items, count, copy);
  for (int64_t i = 0; i < count; ++i) {
    int64_t rank = 0;
    for (int64_t j = 0; j < count; ++j) rank += copy[j] < copy[i];
    items[rank] = copy[i];
  }
}

// Stable, by the key alone, lowest digit first.
template <int kBits>
void radix_sort(Item* items, int64_t count) {
  constexpr int kPasses = ceil_div(32, kBits), kBins = 1 << kBits;
  const auto digit = [](Item i, int pass) { return i >> (32 + pass * kBits) & (kBins - 1); };
  uint32_t starts[kPasses][kBins] = {};
  for (int64_t i = 0; i < count; ++i) {
    for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][digit(items[i], pass)];
  }
  const Buffer<Item> spare(count);
  Item *from = items, *to = spare;
  for (int pass = 0; pass < kPasses; ++pass) {
    uint32_t* start = starts[pass];
    if (start[digit(from[0], pass)] == count) continue;
    for (uint32_t bin = 0, total = 0; bin < kBins; ++bin) total += std::exchange(start[bin], total);
    for (int64_t i = 0; i < count; ++i) to[start[digit(from[i], pass)]++] = from[i];
    std::swap(from, to);
  }
  if (from != items) std::copy_n(from, count, items);
}

FRCNN_INLINE void order(VU& low, VU& high) {
  const VU first = low;
  low = first < high ? first : high, high = first < high ? high : first;
}

// kSteps steps of a bitonic merge in each lane, within blocks of `block` vectors. A merge starts
// with a mirrored step, which joins two ascending halves.
template <int kSteps, bool kMirrored>
void merge_steps(VU* words, int count, int block) {
  constexpr int kHeld = 1 << kSteps;
  const int stride = block / kHeld;
  for (VU* first = words; first < words + count; first += block) {
    for (int i = 0; i < stride; ++i) {
      const int upper = kMirrored ? stride - 1 - i : i;
      VU held[kHeld];
      const auto place = [&](int k) { return first + k * stride + (2 * k < kHeld ? i : upper); };
#pragma GCC unroll 8
      for (int k = 0; k < kHeld; ++k) held[k] = *place(k);
#pragma GCC unroll 8
      for (int bit = kHeld / 2; bit > 0; bit /= 2) {
        const int partner = kMirrored && 2 * bit == kHeld ? kHeld - 1 : bit;
#pragma GCC unroll 8
        for (int k = 0; k < kHeld; ++k) {
          if (!(k & bit)) order(held[k], held[k ^ partner]);
        }
      }
#pragma GCC unroll 8
      for (int k = 0; k < kHeld; ++k) *place(k) = held[k];
    }
  }
}

template <bool kMirrored>
void merge_vectors(VU* words, int count, int block) {
  if (block == 2) return merge_steps<1, kMirrored>(words, count, block);
  if (block == 4) return merge_steps<2, kMirrored>(words, count, block);
  merge_steps<3, kMirrored>(words, count, block);
  if (block > 8) merge_vectors<false>(words, count, block / 8);
}

template <int kBit>
FRCNN_INLINE VU order_lanes(VU low) {
  if constexpr (kBit == 0) {
    return low;
  } else {
    VU high = shuffle<Flip<kBit>>(low, low);
    order(low, high);
    return order_lanes<kBit / 2>((iota() & kBit) == 0 ? low : high);
  }
}

// Joins sorted runs of kBit lanes in pairs, until one is left.
template <int kBit = 1>
void merge_lanes(VU* words, int count) {
  const auto mirrored = [](VU v) { return shuffle<Flip<2 * kBit - 1>>(v, v); };
  for (VU *front = words, *back = words + count - 1; front < back; ++front, --back) {
    VU low = *front, high = mirrored(*back);
    order(low, high);
    const VI lower = (iota() & kBit) == 0;
    *front = order_lanes<kBit / 2>(lower ? low : high);
    *back = order_lanes<kBit / 2>(mirrored(lower ? high : low));
  }
  merge_vectors<false>(words, count, count);
  if constexpr (2 * kBit < kLanes) merge_lanes<2 * kBit>(words, count);
}

// Calls sort(first, count) on each run of items that are tied and not yet in order.
template <class Tied, class Sort>
void sort_ties(Item* items, int64_t count, const Tied& tied, const Sort& sort) {
  for (Item *end = items + count, *i = items; (i = std::is_sorted_until(i, end)) != end;) {
    Item *first = i, *last = i;
    while (first > items && tied(first[-1], *i)) --first;
    while (last < end && tied(*last, *i)) ++last;
    sort(first, last - first);
    i = last - 1;
  }
}

constexpr int64_t kMostRanked = kLanes >= 8 ? 64 : 32, kMostInNetwork = kLanes >= 8 ? 4096 : 0;

void sort_exactly(Item* items, int64_t count) {
  if (count <= kMostRanked) return rank_sort(items, count);
  count < 2048 ? radix_sort<8>(items, count) : radix_sort<11>(items, count);
  // Equal keys are already in order unless the indices arrived out of order.
  sort_ties(
      items, count, [](Item a, Item b) { return key_of(a) == key_of(b); },
      [](Item* first, int64_t tied) { std::sort(first, first + tied); });
}

// A bitonic network sorts words that hold an item's place below as much of its key as fits. Ranks
// run down each lane in turn, so that most steps compare whole vectors.
void network_sort(Item* items, int count) {
  const int place_bits = 32 - __builtin_clz(count - 1), vectors = (1 << place_bits) / kLanes;
  uint32_t low = UINT32_MAX, high = 0;
  for (int i = 0; i < count; ++i) {
    low = std::min(low, key_of(items[i])), high = std::max(high, key_of(items[i]));
  }
  const int dropped = std::max(place_bits - __builtin_clz((high - low) | 1), 0);
  const auto coarse = [=](Item i) { return (key_of(i) - low) >> dropped; };
  const Buffer<uint32_t> words(vectors * kLanes);
  const Buffer<Item> copy(count);
  for (int i = 0; i < count; ++i) words[i] = coarse(copy[i] = items[i]) << place_bits | i;
  std::fill(words + count, words + vectors * kLanes, UINT32_MAX);
  VU* const packed = reinterpret_cast<VU*>(words.data());
  for (int block = 2; block <= vectors; block *= 2) merge_vectors<true>(packed, vectors, block);
  merge_lanes(packed, vectors);
  for (int first = 0, lane = 0; first < count; first += vectors, ++lane) {
    const int end = std::min(vectors, count - first);
#pragma GCC unroll 4
    for (int i = 0; i < end; ++i) {
      items[first + i] = copy[words[i * kLanes + lane] & ((1u << place_bits) - 1)];
    }
  }
  int unordered = 0;  // Rarely any, and counting them takes no branch.
  for (int i = 1; i < count; ++i) unordered += items[i] < items[i - 1];
  if (unordered == 0) return;
  sort_ties(items, count, [&](Item a, Item b) { return coarse(a) == coarse(b); }, sort_exactly);
}

}  // namespace

void sort_items(Item* items, int64_t count) {
  if (count > kMostRanked && count <= kMostInNetwork) return network_sort(items, int(count));
  sort_exactly(items, count);
}

int64_t sort_smallest(Item* items, int64_t count, int64_t wanted) {
  wanted = std::min(wanted, count);
  const bool few = count > 4 * wanted + 256;
  if (few) std::nth_element(items, items + wanted, items + count);
  sort_items(items, few ? wanted : count);
  return wanted;
}

}  // namespace frcnn::cpu
