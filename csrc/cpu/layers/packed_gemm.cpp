#include "cpu/layers/packed_gemm.h"

#include "cpu/layers/words.h"
#include "runtime/targets.h"

namespace frcnn::cpu {
namespace {

// A tile is so many rows by two vectors, or by one at the end. It takes half of the registers.
constexpr int kRows = kPanelVectors == 4 ? 8 : 4;

struct Tile {
  const int32_t* const* left;
  const RowTerms* row_terms;
  const int32_t* right;
  const float *scale, *offset;  // of the columns
  int64_t depth;
  Lines lines;
};

#define FRCNN_EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < count; ++i)

template <Number kNumber, bool kVnni, int kVectors>
FRCNN_INLINE void sum_integers(const Tile& t, V (&out)[kRows][kVectors]) {
  VI sum[kRows][kVectors] = {};
  const int32_t *left[kRows], *right = t.right;
  FRCNN_EACH(i, kRows) left[i] = t.left[i];
  const Lines lines = t.lines;
  const int64_t depth = t.depth, pace = lines.pace(depth);
  for (int64_t k = 0, line = 0; k < depth; ++k, right += kPackedPanel, line += pace) {
    lines.fetch(line);
    VI b[kVectors];
    FRCNN_EACH(v, kVectors) b[v] = load(right + v * kLanes);
    FRCNN_EACH(i, kRows) {
      const VI a = VI{} + left[i][k];
      FRCNN_EACH(v, kVectors) {
        sum[i][v] = kNumber == Number::kInt8 ? dot_bytes<kVnni>(a, b[v], sum[i][v])
                                             : dot_shorts<kVnni>(a, b[v], sum[i][v]);
      }
    }
  }
  FRCNN_EACH(i, kRows) FRCNN_EACH(v, kVectors) {
    out[i][v] = __builtin_convertvector(sum[i][v], V);
    if (kNumber == Number::kInt16) continue;
    out[i][v] = fma(splat<V>(t.row_terms[i].offset), load(t.offset + v * kLanes), out[i][v]);
  }
}

FRCNN_INLINE void accumulate(V a, V b, V& sum) {
#if FRCNN_LANES == 16  // GCC would move the sums from register to register.
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  sum = fma(a, b, sum);
#endif
}

template <int kVectors>
FRCNN_INLINE void sum_floats(const Tile& t, V (&sum)[kRows][kVectors]) {
  // The sums will rise by the offsets. Starting with half of them keeps them nearest to zero.
  const auto half_offset = [&](int i, int v) {
    return 0.5f * (load(t.offset + v * kLanes) + t.row_terms[i].offset);
  };
  FRCNN_EACH(i, kRows) FRCNN_EACH(v, kVectors) sum[i][v] = half_offset(i, v);
  const float *left[kRows], *right = reinterpret_cast<const float*>(t.right);
  FRCNN_EACH(i, kRows) left[i] = reinterpret_cast<const float*>(t.left[i]);
  const Lines lines = t.lines;
  const int64_t depth = t.depth, pace = lines.pace(depth / 3 * 2);
  for (int64_t k = 0, line = 0; k < depth; k += 3, right += 3 * kPackedPanel, line += 2 * pace) {
    lines.fetch(line), lines.fetch(line + pace);
    V b[3][kVectors];
    FRCNN_EACH(n, 3) FRCNN_EACH(v, kVectors) b[n][v] = load(right + n * kPackedPanel + v * kLanes);
    FRCNN_EACH(i, kRows) {
      const V a0 = splat<V>(left[i][k]), a1 = splat<V>(left[i][k + 1]);
      const V a2 = splat<V>(left[i][k + 2]);
      FRCNN_EACH(v, kVectors) {
        accumulate(a0 + b[1][v], a1 + b[0][v], sum[i][v]);
        accumulate(a2, b[2][v], sum[i][v]);
      }
      asm volatile("");  // GCC would hoist the later rows' loads, and spill sums to make room.
    }
  }
  asm volatile("" ::: "memory");  // Or it would spill the halves.
  FRCNN_EACH(i, kRows) FRCNN_EACH(v, kVectors) sum[i][v] += half_offset(i, v);
}

template <class T, int kVectors>
FRCNN_INLINE void add_rows(V (&sum)[kRows][kVectors], void* const* rows, int64_t column) {
  FRCNN_EACH(i, kRows) FRCNN_EACH(v, kVectors) {
    sum[i][v] += load(static_cast<const T*>(rows[i]) + column + v * kLanes);
  }
}

// Rows from `row` on of the target, at `column`. The tile's columns all exist.
template <Number kNumber, bool kVnni, int kVectors>
void multiply_tile(const Tile& t, const PackedTarget& target, int row, int64_t column) {
  V sum[kRows][kVectors];
  if constexpr (kNumber == Number::kFloat32) {
    sum_floats(t, sum);
  } else {
    sum_integers<kNumber, kVnni>(t, sum);
  }
  FRCNN_EACH(v, kVectors) {
    const V scale = load(t.scale + v * kLanes);
    const V bias = target.bias ? load(target.bias + column + v * kLanes) : V{};
    FRCNN_EACH(i, kRows) sum[i][v] = fma(sum[i][v] * scale, splat<V>(t.row_terms[i].scale), bias);
  }
  if (void* const* rows = target.addend.row + row; *rows) {
    target.addend.narrow ? add_rows<BFloat16>(sum, rows, column)
                         : add_rows<float>(sum, rows, column);
  }
  if (target.relu) {
    FRCNN_EACH(i, kRows) FRCNN_EACH(v, kVectors) sum[i][v] = maximum(V{}, sum[i][v]);
  }
  void* const* rows = target.out.row + row;
  const bool streaming = target.stream;
  const auto write = [=](void* out, V value) {
    streaming ? stream(static_cast<float*>(out), value) : store(static_cast<float*>(out), value);
  };
  if (!target.out.narrow) {
    FRCNN_EACH(i, kRows) FRCNN_EACH(v, kVectors) {
      write(static_cast<float*>(rows[i]) + column + v * kLanes, sum[i][v]);
    }
    return;
  }
  FRCNN_EACH(i, kRows) {
    BFloat16* out = static_cast<BFloat16*>(rows[i]) + column;
    if constexpr (kVectors == 1) {
      store_rounded(out, sum[i][0]);
    } else {
      write(out, V(halves<1>(rounded_high(sum[i][0]), rounded_high(sum[i][1]))));
    }
  }
}

using Multiply = decltype(&multiply_tile<Number::kInt8, false, 1>);

template <bool kVnni, int kVectors>
constexpr Multiply kTiles[] = {multiply_tile<Number::kInt8, kVnni, kVectors>,
                               multiply_tile<Number::kInt16, kVnni, kVectors>,
                               multiply_tile<Number::kFloat32, false, kVectors>};

// A tile of one vector that has only `count` columns is finished from a buffer.
void multiply_ragged(Multiply multiply, const Tile& t, const PackedTarget& target, int row,
                     int64_t column, int64_t count) {
  V sums[kRows];
  PackedTarget buffer;
  for (int i = 0; i < kRows; ++i) buffer.out.row[i] = sums + i;
  multiply(t, buffer, 0, 0);
  const auto with_row = [&](const StripRows& rows, int i, const auto& use) {
    if (rows.narrow) return use(static_cast<BFloat16*>(rows.row[row + i]) + column);
    use(static_cast<float*>(rows.row[row + i]) + column);
  };
  for (int i = 0; i < kRows; ++i) {
    if (target.bias) sums[i] += load(target.bias + column, count);
    if (!target.addend.row[0]) continue;
    with_row(target.addend, i, [&](auto* addend) { sums[i] += load(addend, count); });
  }
  for (int i = 0; i < kRows; ++i) {
    const V value = target.relu ? relu(sums[i]) : sums[i];
    with_row(target.out, i, [&](auto* out) { store(out, value, count); });
  }
}

}  // namespace

void multiply_packed(PackedRows left, int64_t rows, const PackedWeights& weights, int64_t part,
                     Range columns, const PackedTarget& target, const Upcoming& upcoming) {
#ifdef FRCNN_VNNI
  static const bool vnni = has_vnni(32 * kLanes);
  const Multiply wide = (vnni ? kTiles<true, 2> : kTiles<false, 2>)[int(weights.number)];
  const Multiply slim = (vnni ? kTiles<true, 1> : kTiles<false, 1>)[int(weights.number)];
#else
  const Multiply wide = kTiles<false, 2>[int(weights.number)];
  const Multiply slim = kTiles<false, 1>[int(weights.number)];
#endif
  const int32_t* words[kPackedStrip];
  RowTerms terms[kPackedStrip];
  for (int64_t i = 0; i < kPackedStrip; ++i) {
    const PackedRows row = left.from(std::min(i, rows - 1));
    words[i] = row.words, terms[i] = *row.terms;
  }
  const int64_t padded = weights.panels * kPackedPanel;
  const float* scale = weights.terms + part * 2 * padded + columns.first;
  const int64_t tiles = ceil_div(columns.count, 2 * kLanes) * ceil_div(rows, kRows);
  const int64_t share = ceil_div(upcoming.count(), tiles);
  for (int64_t j = 0, line = 0; j < columns.count;) {
    const int64_t count = columns.count - j, within = j % kPackedPanel;
    const int32_t* right = panel_words(weights, part, columns.first + j - within) + within;
    for (int row = 0; row < rows; row += kRows, line += share) {
      const Tile tile{words + row,
                      terms + row,
                      right,
                      scale + j,
                      scale + padded + j,
                      weights.depth,
                      upcoming.lines(line, share)};
      if (count < kLanes) {
        multiply_ragged(slim, tile, target, row, j, count);
      } else {
        (count < 2 * kLanes ? slim : wide)(tile, target, row, j);
      }
    }
    j += count < 2 * kLanes ? kLanes : 2 * kLanes;
  }
}

}  // namespace frcnn::cpu
