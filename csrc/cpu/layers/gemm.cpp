#include "cpu/layers/gemm.h"

#include <algorithm>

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
                   const Target& target, int64_t first, Lines lines) {
  V sum[kStrip][Vectors] = {};
  const int64_t left_step = left.step;
  int64_t at = 0;
  const auto step = [&]() __attribute__((always_inline)) {
    V b[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) b[v] = load(right + v * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < kStrip; ++i) {
      const V a = splat<V>(left.row[i][at]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        sum[i][v] = Paired ? dot_pairs(a, b[v], sum[i][v]) : fma(a, b[v], sum[i][v]);
      }
      asm volatile("");  // GCC would hoist the later rows' loads, and spill sums to make room.
    }
    right += right_step, at += left_step;
  };
  // Narrow panels have short steps, so they prefetch only now and then.
  constexpr int kSteps = kPanelVectors == 4 ? 1 : 4;
  const int64_t rounds = depth / kSteps;
  const int64_t pace = lines.pace(rounds);
  for (int64_t round = rounds, line = 0; round > 0; --round, line += pace) {
    lines.fetch(line);
#pragma GCC unroll 1
    for (int k = 0; k < kSteps; ++k) step();
  }
  for (int64_t k = 0; k < depth % kSteps; ++k) step();

  const float* bias = target.bias;
  const bool rectify = target.relu, streaming = target.stream;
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
      const V value = rectify ? relu(sum[i][v]) : sum[i][v];
      streaming ? stream(out + first + v * kLanes, value) : store(out + first + v * kLanes, value);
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
                     Lines lines) {
  alignas(64) float sums[kStrip][kPanel];
  Target buffer;
  for (int i = 0; i < kStrip; ++i) buffer.out[i] = sums[i];
  tile(left, right, right_step, depth, buffer, 0, lines);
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
              const Target& target, const Upcoming& upcoming, bool paired) {
  const Tile* tiles = paired ? kTiles<kMayPair> : kTiles<false>;
  const int64_t share = ceil_div(upcoming.count(), ceil_div(columns, kPanel));
  const float* panel = right.data;
  for (int64_t first = 0, line = 0; first < columns; first += kPanel, line += share) {
    const int64_t width = std::min(kPanel, columns - first);
    const Lines lines = upcoming.lines(line, share);
    const Tile tile = tiles[ceil_div(width, kLanes) - 1];
    if (first) panel += right.panel_step;
    if (width % kLanes == 0) {
      tile(left, panel, right.step, depth, target, first, lines);
    } else {
      multiply_ragged(tile, left, panel, right.step, depth, target, first, width, lines);
    }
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
    pair_two_rows(row, k + half < depth ? row + half * step : nullptr, round_up(columns, kLanes),
                  row);
  }
}

void pair_two_rows(const float* low, const float* high, int64_t columns, float* out) {
  int64_t j = 0;
  for (; high && j + kLanes <= columns; j += kLanes)
    store(out + j, pair(load(low + j), load(high + j)));
  for (; j < columns; j += kLanes) {
    store(out + j, pair(load(low + j, columns - j), high ? load(high + j, columns - j) : V{}));
  }
}

}  // namespace frcnn::cpu
