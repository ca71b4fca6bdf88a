// The left factor of a packed product. Each row is measured, and then scaled and narrowed.
#include <cmath>

#include "cpu/layers/packed_gemm.h"
#include "cpu/layers/words.h"

namespace frcnn::cpu {
namespace {

// Calls visit(k, read) for each run of kVectors vectors. read(at) gives zeros past `length`.
template <int kVectors, class T, class Visit>
FRCNN_INLINE void for_each_run(const T* row, int64_t length, int64_t end, const Visit& visit) {
  constexpr int kRun = kVectors * kLanes;
  int64_t k = 0;
  for (; k + kRun <= length; k += kRun) visit(k, [=](int64_t at) { return load(row + at); });
  for (; k < end; k += kRun) {
    visit(k, [=](int64_t at) { return at < length ? load(row + at, length - at) : V{}; });
  }
}

// The greatest size, which is the whole range if the row has no negative number, and else half.
template <class T>
FRCNN_INLINE RowTerms measure_range(const T* row, int64_t length) {
  // As integers, sizes are in order with NaN last. Negative numbers are the greatest unsigned ones.
  VU lowest{};
  VI highest{};
  for_each_run<2>(row, length, length, [&](int64_t k, auto read) {
    const V a = read(k), b = read(k + kLanes);
    const VU low = VU(a) > VU(b) ? VU(a) : VU(b);
    const VI high = VI(a) > VI(b) ? VI(a) : VI(b);
    lowest = low > lowest ? low : lowest, highest = high > highest ? high : highest;
  });
  const bool is_signed = bits(lowest > 0x80000000u);
  const auto greater = [](VI a, VI b) { return a > b ? a : b; };
  const float size = bit_cast<float>(reduce(greater(highest, VI(lowest & 0x7fffffff)), greater));
  return {size * (is_signed ? 1 / 127.0f : 1 / 255.0f) + kTiny, is_signed ? 128.0f : 0.0f};
}

template <class T>
FRCNN_INLINE float measure_length(const T* row, int64_t length) {
  V sums[4] = {};
  for_each_run<4>(row, length, length, [&](int64_t k, auto read) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const V value = read(k + v * kLanes);
      sums[v] = fma(value, value, sums[v]);
    }
  });
  // Squares that were too small to count must not let the scaled row grow too long.
  return std::sqrt(reduce_sum(sums[0] + sums[1] + (sums[2] + sums[3])) + length * kTiny);
}

template <Number kNumber, class T>
FRCNN_INLINE void narrow(const T* row, int64_t length, int64_t depth, RowTerms terms,
                         int32_t* out) {
  constexpr int kEach = per_word(kNumber);
  const V factor = splat<V>(1 / terms.scale), shift = splat<V>(kRounder + terms.offset);
  for_each_run<kEach>(row, length, depth * kEach, [&](int64_t k, auto read) {
    VI v[kEach];
#pragma GCC unroll 4
    for (int i = 0; i < kEach; ++i) v[i] = VI(fma(read(k + i * kLanes), factor, shift));
    store(out + uint64_t(k) / kEach, kEach == 4 ? low_bytes(v) : halves<0>(v[0], v[1]));
  });
}

struct Next {
  static constexpr int at(int i) { return i + 1; }
};

// The first two of every three numbers are a pair. Gives the sum of the pairs' products.
template <class T>
FRCNN_INLINE float scale_floats(const T* row, int64_t length, int64_t depth, float scale,
                                float* out) {
  const V factor = splat<V>(1 / scale);
  V sums[3] = {};
  for_each_run<3>(row, length, depth, [&](int64_t k, auto read) {
    V v[4] = {};
#pragma GCC unroll 3
    for (int i = 2; i >= 0; --i) {
      v[i] = read(k + i * kLanes) * factor;
      if (k + i * kLanes < depth) store(out + k + i * kLanes, v[i]);
      sums[i] = fma(v[i], shuffle<Next>(v[i], v[i + 1]), sums[i]);
    }
  });
  // A vector's length is no multiple of three, so each lane starts pairs in just one of the sums.
  return reduce_sum(iota() % 3 == 0 ? sums[0] : (iota() + kLanes) % 3 == 0 ? sums[1] : sums[2]);
}

template <Number kNumber, class T>
void pack(const T* const* rows, int count, int64_t length, int64_t depth, PackedRows out,
          int64_t spacing) {
  // All rows are measured first, so that the waits for their sums overlap.
  for (int i = 0; i < count; ++i) {
    constexpr float kUnit = kNumber == Number::kInt16 ? 1 / kRowLength : 1;
    out.terms[i * spacing] = kNumber == Number::kInt8
                                 ? measure_range(rows[i], length)
                                 : RowTerms{measure_length(rows[i], length) * kUnit, 0};
  }
  for (int i = 0; i < count; ++i) {
    const PackedRows row = out.from(i * spacing);
    if constexpr (kNumber == Number::kFloat32) {
      float* floats = reinterpret_cast<float*>(row.words);
      row.terms->offset = -scale_floats(rows[i], length, depth, row.terms->scale, floats);
    } else {
      narrow<kNumber>(rows[i], length, depth, *row.terms, row.words);
    }
  }
}

}  // namespace

template <class T>
void pack_rows(Number number, const T* const* rows, int count, int64_t length, int64_t depth,
               PackedRows out, int64_t spacing) {
  constexpr decltype(&pack<Number::kInt8, T>) kWays[] = {
      pack<Number::kInt8, T>, pack<Number::kInt16, T>, pack<Number::kFloat32, T>};
  kWays[int(number)](rows, count, length, depth, out, spacing);
}

template void pack_rows(Number, const float* const*, int, int64_t, int64_t, PackedRows, int64_t);
template void pack_rows(Number, const BFloat16* const*, int, int64_t, int64_t, PackedRows, int64_t);

}  // namespace frcnn::cpu
