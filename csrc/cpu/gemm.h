// The inner product of every dense layer: a strip of six rows times panels of columns.
#pragma once

#include "cpu/kernels.h"

namespace frcnn::cpu {

// Roughly the nanoseconds that this many multiplications take on one thread.
constexpr double product_work(double count) { return count / (4 * kLanes); }

// A tile of 6 rows by one panel fills three quarters of the vector registers with sums.
constexpr int kStrip = 6;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;
#else
constexpr int kPanelVectors = 2;
#endif
constexpr int64_t kPanel = kPanelVectors * kLanes;
constexpr int64_t kLine = 16;  // floats in a cache line

// Keeps NaN, so that a diverged run shows.
template <class T>
inline T relu(T x) {
  return x < 0 ? T{} : x;
}

// Starts fetching data[offset] into the L2 cache. It may lie outside the array.
inline void prefetch(const float* data, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + offset * sizeof(float)), 0, 2);
}

// The left factor. Element (i, k) is row[i][k * step], and all six rows must be readable.
struct Strip {
  const float* row[kStrip];
  int64_t step = 1;
};

// The right factor. Element (k, j) is data[j / kPanel * panel_step + k * step + j % kPanel], and
// rows are readable up to a whole number of vectors.
struct Panels {
  const float* data;
  int64_t panel_step;
  int64_t step = kPanel;
};

// out[i] = relu(product + bias + addend[i]). Null pointers are skipped, and addend may be out.
struct Target {
  float* out[kStrip] = {};
  const float* addend[kStrip] = {};
  const float* bias = nullptr;
  bool relu = false;
};

// Memory that later products read. It is fetched bit by bit while this one keeps the core busy.
struct Upcoming {
  const float* data = nullptr;
  int64_t count = 0;

  // The index-th of `parts` equal parts.
  Upcoming part(int64_t index, int64_t parts) const {
    return {data + count / parts * index, count / parts};
  }
};

// With `paired`, both factors hold pairs of bfloat16 (see pair_rows) and depth counts pairs.
void multiply(const Strip& left, const Panels& right, int64_t depth, int64_t columns,
              const Target& target, Upcoming upcoming = {}, bool paired = false);

// out (rows, columns) = or += transpose(left (depth, rows)) * right (depth, columns), where the
// steps are the distances between rows of the three matrices.
void multiply_transposed(const float* left, int64_t left_step, const float* right,
                         int64_t right_step, int64_t depth, int64_t rows, int64_t columns,
                         float* out, int64_t out_step, bool add, Upcoming upcoming = {},
                         bool paired = false);

// Whether the processor multiplies bfloat16 pairs faster than float32.
bool has_bfloat16();

// Rounds to bfloat16 and halves the depth: word k of the result holds elements k and k + half,
// where half = ceil(depth / 2). pair_rows works in place, down the columns of a matrix.
void pair_elements(const float* in, int64_t depth, float* out);
void pair_rows(float* data, int64_t step, int64_t depth, int64_t columns);

}  // namespace frcnn::cpu
