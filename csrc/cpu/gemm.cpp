#include "cpu/gemm.h"

#include <algorithm>
#include <cstring>

namespace frcnn::cpu {
namespace {

#ifdef __AVX512F__
constexpr bool kMayPair = true;
// Assembly, so that the rest of this library still runs on AVX-512 processors without bfloat16.
FRCNN_INLINE V dot_pairs(V a, V b, V sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
#else
constexpr bool kMayPair = false;
FRCNN_INLINE V dot_pairs(V, V, V sum) { return sum; }
#endif

FRCNN_INLINE V pair(V low, V high) {
  return V((VU(low) + 0x8000) >> 16 | ((VU(high) + 0x8000) & 0xffff0000));
}

// One tile: the strip times `Vectors` vectors of columns, which start at column `first`.
template <int Vectors, bool Paired>
void multiply_tile(const Strip& left, const float* right, int64_t right_step, int64_t depth,
                   const Target& target, int64_t first, Upcoming upcoming) {
  V sum[kStrip][Vectors] = {};
  const int64_t left_step = left.step;
  const float* ahead = upcoming.data ? upcoming.data : right;
  const int64_t ahead_step = std::min(kLine, upcoming.count / std::max<int64_t>(depth, 1));
  for (int64_t at = 0, end = depth * left_step; at != end; at += left_step) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    V b[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) b[v] = load(right + v * kLanes);
    right += right_step;
#pragma GCC unroll 6
    for (int i = 0; i < kStrip; ++i) {
      const V a = splat<V>(left.row[i][at]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        sum[i][v] = Paired ? dot_pairs(a, b[v], sum[i][v]) : fma(a, b[v], sum[i][v]);
      }
    }
  }
  const float* bias = target.bias;
  const bool rectify = target.relu;
#pragma GCC unroll 6
  for (int i = 0; i < kStrip; ++i) {
    float* out = target.out[i];
    const float* addend = target.addend[i];
    if (!out) continue;
    if (bias) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sum[i][v] += load(bias + first + v * kLanes);
    }
    if (addend) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sum[i][v] += load(addend + first + v * kLanes);
    }
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      store(out + first + v * kLanes, rectify ? relu(sum[i][v]) : sum[i][v]);
    }
  }
}

using Tile = decltype(&multiply_tile<1, false>);

template <bool Paired>
constexpr Tile kTiles[] = {
    multiply_tile<1, Paired>,
    multiply_tile<2, Paired>,
    multiply_tile<std::min(3, kPanelVectors), Paired>,
    multiply_tile<kPanelVectors, Paired>,
};

// A last panel that ends inside a vector is summed in a buffer and finished one value at a time.
void multiply_ragged(Tile tile, const Strip& left, const float* right, int64_t right_step,
                     int64_t depth, const Target& target, int64_t first, int64_t width,
                     Upcoming upcoming) {
  alignas(64) float sums[kStrip][kPanel];
  Target buffer;
  for (int i = 0; i < kStrip; ++i) buffer.out[i] = sums[i];
  tile(left, right, right_step, depth, buffer, 0, upcoming);
  for (int i = 0; i < kStrip; ++i) {
    if (!target.out[i]) continue;
    for (int64_t j = 0; j < width; ++j) {
      float value = sums[i][j];
      if (target.bias) value += target.bias[first + j];
      if (target.addend[i]) value += target.addend[i][first + j];
      target.out[i][first + j] = target.relu ? relu(value) : value;
    }
  }
}

}  // namespace

void multiply(const Strip& left, const Panels& right, int64_t depth, int64_t columns,
              const Target& target, Upcoming upcoming, bool paired) {
  const Tile* tiles = paired ? kTiles<kMayPair> : kTiles<false>;
  const int64_t panels = ceil_div(columns, kPanel);
  for (int64_t p = 0; p < panels; ++p) {
    const int64_t first = p * kPanel, width = std::min(kPanel, columns - first);
    // The tile's own lines have the length of the product in which to arrive.
    for (int i = 0; i < kStrip && target.out[i]; ++i) {
      for (int64_t j = first; j < first + width; j += kLine) {
        __builtin_prefetch(target.out[i] + j, 1);
        if (target.addend[i]) __builtin_prefetch(target.addend[i] + j);
      }
    }
    const Tile tile = tiles[ceil_div(width, kLanes) - 1];
    const float* panel = right.data + p * right.panel_step;
    if (width % kLanes == 0) {
      tile(left, panel, right.step, depth, target, first, upcoming.part(p, panels));
    } else {
      multiply_ragged(tile, left, panel, right.step, depth, target, first, width,
                      upcoming.part(p, panels));
    }
  }
}

void multiply_transposed(const float* left, int64_t left_step, const float* right,
                         int64_t right_step, int64_t depth, int64_t rows, int64_t columns,
                         float* out, int64_t out_step, bool add, Upcoming upcoming, bool paired) {
  const int64_t strips = ceil_div(rows, kStrip);
  for (int64_t s = 0; s < strips; ++s) {
    Strip strip;
    strip.step = left_step;
    Target target;
    for (int64_t i = 0, row = s * kStrip; i < kStrip; ++i, ++row) {
      strip.row[i] = left + std::min(row, rows - 1);
      if (row < rows) target.out[i] = out + row * out_step;
      if (add) target.addend[i] = target.out[i];
    }
    multiply(strip, {right, kPanel, right_step}, depth, columns, target, upcoming.part(s, strips),
             paired);
  }
}

bool has_bfloat16() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void pair_elements(const float* in, int64_t depth, float* out) {
  const int64_t half = ceil_div(depth, 2), upper = depth - half;
  int64_t k = 0;
  for (; k + kLanes <= upper; k += kLanes) store(out + k, pair(load(in + k), load(in + half + k)));
  if (k < half) {
    store(out + k, pair(load(in + k, half - k), load(in + half + k, upper - k)));
  }
}

void pair_rows(float* data, int64_t step, int64_t depth, int64_t columns) {
  const int64_t half = ceil_div(depth, 2);
  for (int64_t k = 0; k < half; ++k) {
    float* row = data + k * step;
    for (int64_t j = 0; j < columns; j += kLanes) {
      store(row + j, pair(load(row + j), k + half < depth ? load(row + half * step + j) : V{}));
    }
  }
}

}  // namespace frcnn::cpu
