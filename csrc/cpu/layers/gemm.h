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

// Room for `count` floats. An odd number of lines between streams spreads them over the cache's
// sets.
constexpr int64_t odd_lines(int64_t count) { return round_up(count, 2 * kLine) + kLine; }

// Keeps NaN, so that a diverged run shows.
template <class T>
inline T relu(T x) {
  return x < 0 ? T{} : x;
}

// Writes an aligned vector past the cache.
FRCNN_INLINE void stream(float* out, V value) {
#ifdef FRCNN_X86
  FRCNN_X86(stream_ps)(out, value);
#else
  store(out, value);
#endif
}

// Starts fetching data[offset] into the L2 cache. It may lie outside the array.
template <class T>
FRCNN_INLINE void prefetch(const T* data, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + offset * sizeof(T)), 0, 2);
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
  bool stream = false;  // Writes past the cache. Rows must be whole, aligned lines.
};

// Some of the upcoming lines; at least one.
struct Lines {
  const char* const* first;
  int64_t count;

  // What to add to a position, which has 16 bits of fraction, to pass them in so many rounds.
  int64_t pace(int64_t rounds) const {
    return std::min(1 << 16, int(count << 16) / int(rounds + 1));
  }
  // Unless it is inlined early, GCC drops the call as one that does nothing.
  FRCNN_INLINE void fetch(int64_t position) const {
    __builtin_prefetch(first[position >> 16], 0, 2);
  }
};

// Cache lines that the next strip needs. They are fetched one by one while a product keeps the core
// busy, which costs nothing. A burst of prefetches would stall it.
class Upcoming {
 public:
  Upcoming() { lines_[0] = reinterpret_cast<const char*>(this); }
  template <class T>
  void add(const T* data, int64_t count) {
    const int64_t lines = std::min(ceil_div(count * sizeof(T), 64), kCapacity - count_);
    for (int64_t i = 0; i < lines; ++i) {
      lines_[count_ + i] = reinterpret_cast<const char*>(data) + i * 64;
    }
    count_ += lines;
  }
  int64_t count() const { return count_; }
  Lines lines(int64_t first, int64_t most) const {
    if (first >= count_) return {lines_, 1};
    return {lines_ + first, std::min(most, count_ - first)};
  }

 private:
  static constexpr int64_t kCapacity = 1024;
  const char* lines_[kCapacity];
  int64_t count_ = 0;
};

// With `paired`, both factors hold pairs of bfloat16 (see pair_rows) and depth counts pairs.
void multiply(const Strip& left, const Panels& right, int64_t depth, int64_t columns,
              const Target& target, const Upcoming& upcoming, bool paired);

// A whole left factor. Element (i, k) is data[i * row_step + k * step].
struct Matrix {
  const float* data;
  int64_t row_step, step;
};

struct Sizes {
  int64_t rows, depth, columns;
};

// The rows that receive a product, or have it added.
struct Sums {
  float* data;
  int64_t row_step;
  bool add;
};

// look_ahead(upcoming, part, parts) adds one of equal parts of what the next product reads.
template <class LookAhead>
void multiply_matrices(Matrix left, const Panels& right, Sizes sizes, Sums out, bool paired,
                       const LookAhead& look_ahead) {
  const int64_t strips = ceil_div(sizes.rows, kStrip);
  for (int64_t s = 0; s < strips; ++s) {
    Strip strip;
    strip.step = left.step;
    Target target;
    Upcoming upcoming;
    for (int64_t i = 0, row = s * kStrip; i < kStrip; ++i, ++row) {
      strip.row[i] = left.data + std::min(row, sizes.rows - 1) * left.row_step;
      if (row < sizes.rows) target.out[i] = out.data + row * out.row_step;
      if (out.add) target.addend[i] = target.out[i];
      if (row + kStrip >= sizes.rows) continue;
      if (left.step == 1) upcoming.add(strip.row[i] + kStrip * left.row_step, sizes.depth);
      if (out.add) upcoming.add(target.out[i] + kStrip * out.row_step, sizes.columns);
    }
    look_ahead(upcoming, s, strips);
    multiply(strip, right, sizes.depth, sizes.columns, target, upcoming, paired);
  }
}

inline void multiply_matrices(Matrix left, const Panels& right, Sizes sizes, Sums out) {
  multiply_matrices(left, right, sizes, out, false, [](Upcoming&, int64_t, int64_t) {});
}

// Whether the processor multiplies bfloat16 pairs faster than float32.
bool has_bfloat16();

// Rounds to bfloat16 and halves the depth: word k of the result holds elements k and k + half,
// where half = ceil(depth / 2). pair_rows works in place, down the columns of a matrix.
void pair_elements(const float* in, int64_t depth, float* out);
void pair_rows(float* data, int64_t step, int64_t depth, int64_t columns);
// The same for one row of the result, which is padded to whole vectors. `high` may be null.
void pair_two_rows(const float* low, const float* high, int64_t columns, float* out);

}  // namespace frcnn::cpu
