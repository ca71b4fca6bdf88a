// Vectors of the widest size that this build has, as compiler vector extensions. Intrinsics appear
// only here, for the few operations that the extensions cannot express.
#pragma once

#include <algorithm>
#include <utility>

#include "common/box.h"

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

#ifdef FRCNN_X86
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

using Lanes = std::make_integer_sequence<int, kLanes>;

template <int... kLane>
FRCNN_INLINE VI iota(std::integer_sequence<int, kLane...>) {
  return VI{kLane...};
}

// 0, 1, 2, ...
FRCNN_INLINE VI iota() { return iota(Lanes{}); }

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

FRCNN_INLINE uint32_t greater(V a, V b) {
#if FRCNN_LANES == 16
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#else
  return bits(a > b);
#endif
}

FRCNN_INLINE uint32_t at_least(V a, V b) {
#if FRCNN_LANES == 16
  return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
#else
  return bits(a >= b);
#endif
}

// The bits of the first `count` lanes.
FRCNN_INLINE uint32_t first_lanes(int64_t count) {
  return (1u << std::clamp<int64_t>(count, 0, kLanes)) - 1;
}

template <class Visit>
FRCNN_INLINE void for_each_bit(uint32_t set, const Visit& visit) {
  for (; set; set &= set - 1) visit(__builtin_ctz(set));
}

// ---- Loads and stores, at any alignment. With a count, only that many lanes touch memory.

FRCNN_INLINE V load(const float* p) {
  V v;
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
  if (count >= kLanes) return load(p);
#ifdef FRCNN_MASKED_MEMORY
  if constexpr (sizeof(T) == 4) {
    return decltype(load(p))(_mm512_maskz_loadu_ps(first_lanes(count), p));
  }
#endif
  T part[kLanes] = {};
  for (int i = 0; i < kLanes - 1; ++i) {
    if (i < count) part[i] = p[i];
  }
  return load(part);
}

template <class T, class Vector>
FRCNN_INLINE void store(T* p, Vector v, int64_t count) {
  if (count >= kLanes) return store(p, v);
#ifdef FRCNN_MASKED_MEMORY
  if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_ps(p, first_lanes(count), V(v));
#endif
  T part[kLanes];
  store(part, v);
  for (int i = 0; i < kLanes - 1; ++i) {
    if (i < count) p[i] = part[i];
  }
}

// An output of this many bytes will not stay in the cache, so it is written past it. That saves
// reading each line before overwriting it.
constexpr int64_t kStreamBytes = 16 << 20;

// Copies floats to an output. A task that streams ends with finish_streaming().
template <class T>
FRCNN_INLINE void write_out(T* to, const float* from, int64_t count, [[maybe_unused]] bool stream) {
  int64_t i = 0;
#ifdef FRCNN_X86
  if constexpr (std::is_same_v<T, float>) {
    if (stream && count >= 32) {
      const int64_t head = -(reinterpret_cast<intptr_t>(to) / 4) & 15;  // Whole lines only.
      for (; i < head; i += kLanes) store(to + i, load(from + i), head - i);
      const int64_t end = head + ((count - head) & ~15);
      for (i = head; i < end; i += kLanes) FRCNN_X86(stream_ps)(to + i, load(from + i));
    }
  }
#endif
  for (; i + kLanes <= count; i += kLanes) store(to + i, load(from + i));
  if (i < count) store(to + i, load(from + i, count - i), count - i);
}

FRCNN_INLINE void finish_streaming() {
#ifdef FRCNN_X86
  _mm_sfence();
#endif
}

// ---- Shuffles. A pattern's at(lane) indexes the lanes of a followed by those of b.

template <class Pattern, int... kLane>
FRCNN_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::at(kLane)...);
#else
  return __builtin_shuffle(a, b, VI{Pattern::at(kLane)...});
#endif
}

template <class Pattern>
FRCNN_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, Lanes{});
}

template <int kOdd>
struct Unzip {
  static constexpr int at(int i) { return 2 * i + kOdd; }
};

template <int kHigh>
struct Zip {
  static constexpr int at(int i) { return i / 2 + kHigh * kLanes / 2 + i % 2 * kLanes; }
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

// The numbers of the lanes whose bits are set, at the front.
FRCNN_INLINE VI lanes_of(uint32_t set) {
#if FRCNN_LANES == 16
  return VI(_mm512_maskz_compress_epi32(set, __m512i(iota())));
#else
  static constexpr struct Table {
    uint8_t lanes[1 << kLanes][kLanes] = {};
    constexpr Table() {
      for (int bits = 0; bits < 1 << kLanes; ++bits) {
        for (int lane = 0, count = 0; lane < kLanes; ++lane) {
          if (bits >> lane & 1) lanes[bits][count++] = uint8_t(lane);
        }
      }
    }
  } kTable;
  return load(kTable.lanes[set]);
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

// Combines the lanes in halves: lane i with lane i + kLanes / 2 first.
template <int kBit = kLanes / 2, class Combine>
FRCNN_INLINE float reduce(V v, const Combine& combine) {
  v = combine(v, shuffle<Flip<kBit>>(v, v));
  if constexpr (kBit > 1) return reduce<kBit / 2>(v, combine);
  return v[0];
}

FRCNN_INLINE float reduce_min(V v) {
  return reduce(v, [](V a, V b) { return minimum(a, b); });
}

FRCNN_INLINE float reduce_max(V v) {
  return reduce(v, [](V a, V b) { return maximum(a, b); });
}

FRCNN_INLINE float reduce_sum(V v) {
  return reduce(v, [](V a, V b) { return a + b; });
}

// ---- Rows of (x1, y1, x2, y2) as one vector a coordinate. At most kLanes of `count` are used.

template <class T>
FRCNN_INLINE BoxOf<V> load_boxes(const T* p, int64_t count) {
  V v[4];
  if (count >= kLanes) {
    for (int i = 0; i < 4; ++i) v[i] = load(p + i * kLanes);
  } else {
    for (int i = 0; i < 4; ++i) {
      v[i] = 4 * count > i * kLanes ? load(p + i * kLanes, 4 * count - i * kLanes) : V{};
    }
  }
  const V x_low = shuffle<Unzip<0>>(v[0], v[1]), y_low = shuffle<Unzip<1>>(v[0], v[1]);
  const V x_high = shuffle<Unzip<0>>(v[2], v[3]), y_high = shuffle<Unzip<1>>(v[2], v[3]);
  return {shuffle<Unzip<0>>(x_low, x_high), shuffle<Unzip<0>>(y_low, y_high),
          shuffle<Unzip<1>>(x_low, x_high), shuffle<Unzip<1>>(y_low, y_high)};
}

FRCNN_INLINE BoxOf<V> load_boxes(const Box* p, int64_t count) {
  return load_boxes(reinterpret_cast<const float*>(p), count);
}

template <class T>
FRCNN_INLINE void store_boxes(T* p, const BoxOf<V>& b, int64_t count) {
  const V x_low = shuffle<Zip<0>>(b.x1, b.x2), x_high = shuffle<Zip<1>>(b.x1, b.x2);
  const V y_low = shuffle<Zip<0>>(b.y1, b.y2), y_high = shuffle<Zip<1>>(b.y1, b.y2);
  const V v[4] = {shuffle<Zip<0>>(x_low, y_low), shuffle<Zip<1>>(x_low, y_low),
                  shuffle<Zip<0>>(x_high, y_high), shuffle<Zip<1>>(x_high, y_high)};
  if (count >= kLanes) {
    for (int i = 0; i < 4; ++i) store(p + i * kLanes, v[i]);
  } else {
    for (int i = 0; i < 4 && 4 * count > i * kLanes; ++i) {
      store(p + i * kLanes, v[i], 4 * count - i * kLanes);
    }
  }
}

FRCNN_INLINE void store_boxes(Box* p, const BoxOf<V>& b, int64_t count) {
  store_boxes(reinterpret_cast<float*>(p), b, count);
}

FRCNN_INLINE BoxOf<V> select(VI mask, const BoxOf<V>& a, const BoxOf<V>& b) {
  return {mask ? a.x1 : b.x1, mask ? a.y1 : b.y1, mask ? a.x2 : b.x2, mask ? a.y2 : b.y2};
}

// A vector of boxes with their areas.
struct BoxPack {
  BoxOf<V> box;
  V area;

  FRCNN_INLINE void set(int lane, const Box& b, float b_area) {
    box.x1[lane] = b.x1, box.y1[lane] = b.y1, box.x2[lane] = b.x2, box.y2[lane] = b.y2;
    area[lane] = b_area;
  }
};

template <class T>
FRCNN_INLINE BoxPack load_pack(const T* p, int64_t count, float offset) {
  const BoxOf<V> box = load_boxes(p, count);
  return {box, area(box, offset)};
}

FRCNN_INLINE BoxPack splat_pack(const Box& box, float offset) {
  return {splat<V>(box), splat<V>(area(box, offset))};
}

FRCNN_INLINE V iou(const BoxPack& a, const BoxPack& b, float offset) {
  return frcnn::iou(a.box, a.area, b.box, b.area, offset);
}

}  // namespace cpu
}  // namespace frcnn
