// The vector types, their arithmetic, and comparisons as bits.
#pragma once

#include <algorithm>
#include <utility>

#include "common/math.h"

#if defined(__x86_64__)
// GCC 12 warns about the undefined vectors inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// FRCNN_X86(min_ps) is the intrinsic of that name for the vector width.
#if defined(__AVX512F__)
#define FRCNN_LANES 16
#define FRCNN_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define FRCNN_LANES 8
#define FRCNN_X86(name) _mm256_##name
#else
#define FRCNN_LANES 4
#if defined(__x86_64__)
#define FRCNN_X86(name) _mm_##name
#endif
#endif

namespace frcnn {

constexpr int kLanes = FRCNN_LANES;
using V = float __attribute__((vector_size(4 * kLanes)));
using VI = IntOf<V>;  // Also the result of a comparison: -1 or 0 in each lane.
using VU = uint32_t __attribute__((vector_size(4 * kLanes)));

// Doubles fill the same registers, so they have half the lanes.
using VD = double __attribute__((vector_size(4 * kLanes)));
using VDI = IntOf<VD>;
using VDU = uint64_t __attribute__((vector_size(4 * kLanes)));

// For code that serves both widths. T is a stored element, a number or a vector.
template <class T>
using VectorOf = std::conditional_t<kIsDouble<T>, VD, V>;
template <class T>
using UnsignedOf = std::conditional_t<kIsDouble<T>, VDU, VU>;
template <class T>
constexpr int kLanesOf = sizeof(NumberOf<T>) == 8 ? kLanes / 2 : kLanes;

#ifdef FRCNN_X86
template <>
FRCNN_INLINE VD minimum(VD a, VD b) {
  return FRCNN_X86(min_pd)(a, b);
}

template <>
FRCNN_INLINE VD maximum(VD a, VD b) {
  return FRCNN_X86(max_pd)(a, b);
}

template <>
FRCNN_INLINE V minimum(V a, V b) {
  return FRCNN_X86(min_ps)(a, b);
}

template <>
FRCNN_INLINE V maximum(V a, V b) {
  return FRCNN_X86(max_ps)(a, b);
}
#endif

namespace cpu {

template <class T>
using Lanes = std::make_integer_sequence<int, kLanesOf<T>>;

template <class T, int... kLane>
FRCNN_INLINE IntOf<VectorOf<T>> iota(std::integer_sequence<int, kLane...>) {
  return IntOf<VectorOf<T>>{kLane...};
}

// 0, 1, 2, ...
template <class T = float>
FRCNN_INLINE IntOf<VectorOf<T>> iota() {
  return iota<T>(Lanes<T>{});
}

// a * b + c, fused where the processor can. Not for values that a decision depends on.
FRCNN_INLINE V fma(V a, V b, V c) {
#if defined(__FMA__) && FRCNN_LANES > 4
  return FRCNN_X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

FRCNN_INLINE float fma(float a, float b, float c) { return a * b + c; }

// ---- Comparisons as bits, lane 0 lowest.

FRCNN_INLINE uint32_t bits(VI mask) {
#if FRCNN_LANES == 16
  return _mm512_movepi32_mask(__m512i(mask));
#elif defined(FRCNN_X86)
  return FRCNN_X86(movemask_ps)(V(mask));
#else
  const VI weighted = mask & VI{1, 2, 4, 8};
  return weighted[0] | weighted[1] | weighted[2] | weighted[3];
#endif
}

FRCNN_INLINE uint32_t bits(VDI mask) {
#if FRCNN_LANES == 16
  return _mm512_movepi64_mask(__m512i(mask));
#elif defined(FRCNN_X86)
  return FRCNN_X86(movemask_pd)(VD(mask));
#else
  return uint32_t((mask[0] & 1) | (mask[1] & 2));
#endif
}

#if FRCNN_LANES == 16
FRCNN_INLINE uint32_t greater(V a, V b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
FRCNN_INLINE uint32_t greater(VD a, VD b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
FRCNN_INLINE uint32_t at_least(V a, V b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
FRCNN_INLINE uint32_t at_least(VD a, VD b) { return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ); }
#else
template <class Vector>
FRCNN_INLINE uint32_t greater(Vector a, Vector b) {
  return bits(a > b);
}

template <class Vector>
FRCNN_INLINE uint32_t at_least(Vector a, Vector b) {
  return bits(a >= b);
}
#endif

FRCNN_INLINE uint32_t nonzero(VI v) {
#if FRCNN_LANES == 16
  return _mm512_test_epi32_mask(__m512i(v), __m512i(v));
#else
  return bits(v != 0);
#endif
}

// The bits of the first `count` lanes.
template <class T = float>
FRCNN_INLINE uint32_t first_lanes(int64_t count) {
  return (1u << std::clamp<int64_t>(count, 0, kLanesOf<T>)) - 1;
}

template <class Visit>
FRCNN_INLINE void for_each_bit(uint32_t set, const Visit& visit) {
  for (; set; set &= set - 1) visit(__builtin_ctz(set));
}

}  // namespace cpu
}  // namespace frcnn
