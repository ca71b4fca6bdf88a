// Moves between lanes. A pattern's at(lane) indexes the lanes of a followed by those of b.
#pragma once

#include "cpu/simd/memory.h"

namespace frcnn::cpu {

template <class Pattern, class Vector, int... kLane>
FRCNN_INLINE Vector shuffle(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::at(kLane)...);
#else
  return __builtin_shuffle(a, b, IntOf<Vector>{Pattern::at(kLane)...});
#endif
}

template <class Pattern, class Vector>
FRCNN_INLINE Vector shuffle(Vector a, Vector b) {
  return shuffle<Pattern>(a, b, Lanes<Vector>{});
}

template <int kOdd>
struct Unzip {
  static constexpr int at(int i) { return 2 * i + kOdd; }
};

template <int kHigh, int kWidth = kLanes>
struct Zip {
  static constexpr int at(int i) { return i / 2 + kHigh * kWidth / 2 + i % 2 * kWidth; }
};

// Exchanges one bit of the lane number with the choice of vector.
template <int kBit, int kHigh>
struct Exchange {
  static constexpr int at(int i) { return (i & ~kBit) + kHigh * kBit + (i & kBit ? kLanes : 0); }
};

template <int kBit>
struct Flip {
  static constexpr int at(int i) { return i ^ kBit; }
};

// Lane i of the result is v[index[i]].
FRCNN_INLINE V permute(V v, VI index) {
#if FRCNN_LANES == 16
  return _mm512_permutexvar_ps(__m512i(index), v);
#elif FRCNN_LANES == 8
  return _mm256_permutevar8x32_ps(v, __m256i(index));
#else
  return V{v[index[0]], v[index[1]], v[index[2]], v[index[3]]};
#endif
}

FRCNN_INLINE VD permute(VD v, VDI index) {
#if FRCNN_LANES == 16
  return _mm512_permutexvar_pd(__m512i(index), v);
#elif FRCNN_LANES == 8
  return VD(permute(V(v), VI(index << 1 | (2 * index + 1) << 32)));
#else
  return VD{v[index[0]], v[index[1]]};
#endif
}

// The numbers of the lanes whose bits are set, at the front.
template <class T = float>
FRCNN_INLINE IntOf<VectorOf<T>> lanes_of(uint32_t set) {
  using Index = IntOf<VectorOf<T>>;
#if FRCNN_LANES == 16
  const __m512i all = __m512i(iota<T>());
  return Index(kIsDouble<T> ? _mm512_maskz_compress_epi64(set, all)
                            : _mm512_maskz_compress_epi32(set, all));
#else
  constexpr int kWidth = kLanesOf<T>;
  static constexpr struct Table {
    std::conditional_t<kIsDouble<T>, int64_t, uint8_t> lanes[1 << kWidth][kWidth] = {};
    constexpr Table() {
      for (int bits = 0; bits < 1 << kWidth; ++bits) {
        for (int lane = 0, count = 0; lane < kWidth; ++lane) {
          if (bits >> lane & 1) lanes[bits][count++] = uint8_t(lane);
        }
      }
    }
  } kTable;
  if constexpr (kIsDouble<T>) {
    Index lanes;
    memcpy(&lanes, kTable.lanes[set], sizeof lanes);
    return lanes;
  } else {
    return load(kTable.lanes[set]);
  }
#endif
}

// The lanes whose bits are set, at the front. The others may hold anything.
FRCNN_INLINE VI compress(VI v, uint32_t set) {
#if FRCNN_LANES == 16 && !defined(FRCNN_SANITIZE)  // Its zeros would hide a use of the others.
  return VI(_mm512_maskz_compress_epi32(set, __m512i(v)));
#else
  return VI(permute(V(v), lanes_of(set)));
#endif
}

// Transposes kLanes vectors in place.
template <int kBit = 1>
FRCNN_INLINE void transpose(V* rows) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (i & kBit) continue;
    const V a = rows[i], b = rows[i + kBit];
    rows[i] = shuffle<Exchange<kBit, 0>>(a, b);
    rows[i + kBit] = shuffle<Exchange<kBit, 1>>(a, b);
  }
  if constexpr (2 * kBit < kLanes) transpose<2 * kBit>(rows);
}

// Combines the lanes in halves: each of the lower half with its like in the upper half first.
template <class Vector, class Combine, int kBit = kLanesOf<Vector> / 2>
FRCNN_INLINE NumberOf<Vector> reduce(Vector v, const Combine& combine) {
  v = combine(v, shuffle<Flip<kBit>>(v, v));
  if constexpr (kBit > 1) return reduce<Vector, Combine, kBit / 2>(v, combine);
  return v[0];
}

template <class Vector>
FRCNN_INLINE NumberOf<Vector> reduce_min(Vector v) {
  return reduce(v, [](Vector a, Vector b) { return minimum(a, b); });
}

template <class Vector>
FRCNN_INLINE NumberOf<Vector> reduce_max(Vector v) {
  return reduce(v, [](Vector a, Vector b) { return maximum(a, b); });
}

template <class Vector>
FRCNN_INLINE NumberOf<Vector> reduce_sum(Vector v) {
  return reduce(v, [](Vector a, Vector b) { return a + b; });
}

}  // namespace frcnn::cpu
