// Loads and stores, at any alignment. With a count, only that many lanes touch memory.
#pragma once

#include "cpu/simd/vectors.h"

namespace frcnn::cpu {

FRCNN_INLINE V load(const float* p) {
  V v;
  memcpy(&v, p, sizeof v);
  return v;
}

FRCNN_INLINE VD load(const double* p) {
  VD v;
  memcpy(&v, p, sizeof v);
  return v;
}

FRCNN_INLINE VI load(const int32_t* p) {
  VI v;
  memcpy(&v, p, sizeof v);
  return v;
}

FRCNN_INLINE V load(const Half* p) {
#if FRCNN_LANES == 16
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(p)));
#elif FRCNN_LANES == 8
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
#elif defined(__aarch64__)
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&p->bits)));
#else
  return V{to_float(p[0]), to_float(p[1]), to_float(p[2]), to_float(p[3])};
#endif
}

using Bits16 = uint16_t __attribute__((vector_size(2 * kLanes)));
using Bits32 = uint32_t __attribute__((vector_size(4 * kLanes)));

FRCNN_INLINE V load(const BFloat16* p) {
  Bits16 bits;
  memcpy(&bits, p, sizeof bits);
#if FRCNN_LANES == 16  // GCC would widen it in two halves.
  return V(Bits32(_mm512_cvtepu16_epi32(__m256i(bits))) << 16);
#elif FRCNN_LANES == 8
  return V(Bits32(_mm256_cvtepu16_epi32(__m128i(bits))) << 16);
#else
  return V(__builtin_convertvector(bits, Bits32) << 16);
#endif
}

// Bytes, widened to one a lane.
FRCNN_INLINE VI load(const uint8_t* p) {
#if FRCNN_LANES == 16
  return VI(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p))));
#elif FRCNN_LANES == 8
  return VI(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(p))));
#else
  return VI{p[0], p[1], p[2], p[3]};
#endif
}

FRCNN_INLINE void store(float* p, V v) { memcpy(p, &v, sizeof v); }

FRCNN_INLINE void store(double* p, VD v) { memcpy(p, &v, sizeof v); }

FRCNN_INLINE void store(int32_t* p, VI v) { memcpy(p, &v, sizeof v); }

FRCNN_INLINE void store(Half* p, V v) {
#if FRCNN_LANES == 16
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(p), _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif FRCNN_LANES == 8
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  vst1_u16(&p->bits, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#else
  for (int i = 0; i < kLanes; ++i) assign(p[i], v[i]);
#endif
}

FRCNN_INLINE void store(BFloat16* p, V v) {
  const Bits16 bits = __builtin_convertvector(bfloat16_bits(Bits32(v)), Bits16);
  memcpy(p, &bits, sizeof bits);
}

FRCNN_INLINE void store(uint8_t* p, VI v) {
#if FRCNN_LANES == 16
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm512_cvtepi32_epi8(__m512i(v)));
#else
  for (int i = 0; i < kLanes; ++i) p[i] = uint8_t(v[i]);
#endif
}

// The sanitizer does not see masked instructions, so its build takes the plain route.
#if FRCNN_LANES == 16 && !defined(FRCNN_SANITIZE)
#define FRCNN_MASKED_MEMORY
#endif

// The other lanes are zero.
template <class T>
FRCNN_INLINE auto load(const T* p, int64_t count) {
  if (count >= kLanesOf<T>) return load(p);
#ifdef FRCNN_MASKED_MEMORY
  if constexpr (sizeof(T) == 4) {
    return decltype(load(p))(_mm512_maskz_loadu_ps(first_lanes(count), p));
  }
  if constexpr (kIsDouble<T>) return VD(_mm512_maskz_loadu_pd(first_lanes(count), p));
#elif FRCNN_LANES == 8 && !defined(FRCNN_SANITIZE)
  if constexpr (sizeof(T) >= 4) {
    const __m256i mask = __m256i(iota() < int32_t(std::max<int64_t>(count, 0) * sizeof(T) / 4));
    return decltype(load(p))(_mm256_maskload_ps(reinterpret_cast<const float*>(p), mask));
  }
#endif
  T part[kLanesOf<T>] = {};
  for (int i = 0; i < kLanesOf<T> - 1; ++i) {
    if (i < count) part[i] = p[i];
  }
  return load(part);
}

template <class T, class Vector>
FRCNN_INLINE void store(T* p, Vector v, int64_t count) {
  if (count >= kLanesOf<T>) return store(p, v);
#ifdef FRCNN_MASKED_MEMORY
  if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_ps(p, first_lanes(count), V(v));
  if constexpr (kIsDouble<T>) return _mm512_mask_storeu_pd(p, first_lanes(count), v);
#endif
  T part[kLanesOf<T>];
  store(part, v);
  for (int i = 0; i < kLanesOf<T> - 1; ++i) {
    if (i < count) p[i] = part[i];
  }
}

// An output of this many bytes will not stay in the cache, so it is written past it. That saves
// reading each line before overwriting it.
constexpr int64_t kStreamBytes = 16 << 20;

// Copies numbers to an output. A task that streams ends with finish_streaming().
template <class T>
FRCNN_INLINE void write_out(T* to, const NumberOf<T>* from, int64_t count,
                            [[maybe_unused]] bool stream) {
  constexpr int kStep = kLanesOf<T>;
  int64_t i = 0;
#ifdef FRCNN_X86
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int64_t kSize = sizeof(T), kLine = 64 / kSize;
    if (stream && count >= 2 * kLine) {
      const int64_t head = -(reinterpret_cast<intptr_t>(to) / kSize) & (kLine - 1);
      for (; i < head; i += kStep) store(to + i, load(from + i), head - i);
      const int64_t end = head + ((count - head) & -kLine);  // Whole lines only.
      for (i = head; i < end; i += kStep) {
        FRCNN_X86(stream_ps)(reinterpret_cast<float*>(to + i), V(load(from + i)));
      }
    }
  }
#endif
  for (; i + kStep <= count; i += kStep) store(to + i, load(from + i));
  if (i < count) store(to + i, load(from + i, count - i), count - i);
}

FRCNN_INLINE void finish_streaming() {
#ifdef FRCNN_X86
  _mm_sfence();
#endif
}

}  // namespace frcnn::cpu
