// Products with packed weights. Each row of the left factor gets a scale of its own as it is
// packed, so its result depends on no other row.
//
// - int8 and int16 are rounded to that scale, and summed exactly.
// - float32 takes two of every three products as (a0 + b1)(a1 + b0) - a0 a1 - b0 b1 (Winograd,
//   1968). The last two terms are summed once for each row and column, and the additions go to
//   units that a plain product leaves idle. Rows and columns have length 1, or one would drown the
//   other.
#pragma once

#include "cpu/layers/conv_operands.h"

namespace frcnn::cpu {

constexpr int kPackedStrip = 8;

// The length of an int16 row. With columns no longer than 65,000, no sum can leave 32 bits.
constexpr float kRowLength = 32000;
constexpr float kTiny = 1e-36f;  // Stands in for zero where it would divide.
// Added to a small number, it leaves the nearest integer in the low bits.
constexpr float kRounder = 0x1.8p23f;

// What turns a row's sums back into its products.
struct RowTerms {
  float scale, offset;
};

// Rows of a left factor. Each has room for a whole number of cache lines.
struct PackedRows {
  int32_t* words;
  RowTerms* terms;
  int64_t step;

  PackedRows from(int64_t row) const { return {words + row * step, terms + row, step}; }
};

// Packs `count` rows of `length` numbers into `depth` words each. Row i goes to row i * spacing
// of `out`. A row that is not finite, or whose squares are not, makes its products NaN or infinite.
template <class T>
void pack_rows(Number number, const T* const* rows, int count, int64_t length, int64_t depth,
               PackedRows out, int64_t spacing = 1);

// A strip's rows in memory, as float32 or else bfloat16. A short strip repeats its last row.
struct StripRows {
  void* row[kPackedStrip] = {};
  bool narrow = false;

  template <class T>
  void set(int i, const T* data) {
    row[i] = const_cast<T*>(data), narrow = sizeof(T) == 2;
  }
};

// out = relu(product + bias + addend). Null pointers are skipped, and addend may be out.
struct PackedTarget {
  StripRows out, addend;
  const float* bias = nullptr;
  bool relu = false;
  bool stream = false;  // Writes past the cache. Rows must be whole, aligned lines.
};

// Multiplies up to a strip of rows by some columns of one part. The first of them starts a panel,
// and is where the target points.
void multiply_packed(PackedRows left, int64_t rows, const PackedWeights& weights, int64_t part,
                     Range columns, const PackedTarget& target, const Upcoming& upcoming);

inline const int32_t* panel_words(const PackedWeights& w, int64_t part, int64_t column) {
  return w.words + part * w.part_step + column * w.depth;
}

// Adds one of `strips` equal shares of the weights of so many columns.
inline void add_weights(Upcoming& upcoming, const PackedWeights& w, int64_t part, Range columns,
                        int64_t strip, int64_t strips) {
  const int64_t share = round_up(columns.count, kPackedPanel) * w.depth / strips;
  upcoming.add(panel_words(w, part, columns.first) + strip * share, share);
}

template <class In, class Out>
void convolve_packed_tiles(const WindowsOf<In>& x, const PackedWeights& weights, int64_t tile,
                           int64_t outputs, const ResultsOf<Out>& results);

}  // namespace frcnn::cpu
