// Arithmetic for T = float or a vector of floats. Only correctly rounded operations are used, and
// builds forbid fused multiply-add, so every lane width and device produces the same bits.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "common/types.h"

namespace frcnn {

// The signed integer type with T's lanes.
template <class T>
using IntOf = std::conditional_t<std::is_same<T, float>::value, int32_t, decltype(T{} < T{})>;

template <class To, class From>
FRCNN_INLINE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
FRCNN_INLINE T splat(float x) {
  return x - T{};
}

// Both return the second argument when either is NaN. Callers order their arguments for that.
template <class T>
FRCNN_INLINE T minimum(T a, T b) {
  return a < b ? a : b;
}

template <class T>
FRCNN_INLINE T maximum(T a, T b) {
  return a > b ? a : b;
}

// NaN stays NaN.
template <class T>
FRCNN_INLINE T clamp(T x, float low, float high) {
  return minimum(splat<T>(high), maximum(splat<T>(low), x));
}

constexpr float kLn2High = 0.693359375f;  // Few bits, so a multiple of it is exact.
constexpr float kLn2Low = -2.12194440e-4f;
constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it leaves an integer in the low bits.
constexpr int32_t kRounderBits = 0x4B400000;

// e^x within 2 ulp for x in [-87, 88]. Zero below, e^88 above.
template <class T>
FRCNN_INLINE T exponential(T x) {
  const T bounded = clamp(x, -87.0f, 88.0f);
  const T shifted = bounded * 1.44269504f + kRounder;
  const T n = shifted - kRounder;
  const T r = bounded - n * kLn2High - n * kLn2Low;
  const T r2 = r * r;
  const T high = (r * (1.0f / 5040) + 1.0f / 720) * r2 + (r * (1.0f / 120) + 1.0f / 24);
  const T series = (high * r2 + (r * (1.0f / 6) + 0.5f)) * r2 + r + 1.0f;
  const T power = bit_cast<T>((((bit_cast<IntOf<T>>(shifted) & 0xFF) + 127) & 0xFF) << 23);
  return x < -87.0f ? T{} : series * power;
}

// ln(x) within 3 ulp, with IEEE's results for zero, negative, infinite and NaN arguments.
template <class T>
FRCNN_INLINE T logarithm(T x) {
  const T tiny = x < 1e-30f ? splat<T>(32.0f) : T{};
  const T scaled = x < 1e-30f ? x * 4294967296.0f : x;
  // scaled = m * 2^e with m in [sqrt(1/2), sqrt(2)).
  const IntOf<T> above = (bit_cast<IntOf<T>>(scaled) & 0x7FFFFFFF) - 0x3F3504F3;
  const T m = bit_cast<T>((above & 0x007FFFFF) + 0x3F3504F3);
  const T e = bit_cast<T>((above >> 23) + kRounderBits) - kRounder - tiny;
  const T s = (m - 1.0f) / (m + 1.0f);
  const T z = s * s;
  const T series = (((z * (2.0f / 9) + 2.0f / 7) * z + 0.4f) * z + 2.0f / 3) * z * s + (s + s);
  const T finite = series + e * kLn2Low + e * kLn2High;
  const T not_positive = x == 0.0f ? splat<T>(-INFINITY) : splat<T>(NAN);
  return x > 0.0f ? (x < INFINITY ? finite : x) : not_positive;
}

FRCNN_INLINE float to_float(float x) { return x; }

FRCNN_INLINE float to_float(Half h) {
  const uint32_t rest = uint32_t(h.bits & 0x7FFF) << 13;
  // Multiplying by 2^112 rebiases the exponent and normalises subnormals.
  const uint32_t magnitude =
      rest >= 0x0F800000u ? rest | 0x7F800000u
                          : bit_cast<uint32_t>(bit_cast<float>(rest) * 5.192296858534828e33f);
  return bit_cast<float>(magnitude | uint32_t(h.bits & 0x8000) << 16);
}

FRCNN_INLINE void assign(float& to, float x) { to = x; }

// Rounds to nearest, ties to even.
FRCNN_INLINE void assign(Half& to, float x) {
  const uint32_t bits = bit_cast<uint32_t>(x), rest = bits & 0x7FFFFFFFu;
  uint32_t magnitude;
  if (rest > 0x7F800000u) {
    magnitude = 0x7E00;
  } else if (rest >= 0x47800000u) {
    magnitude = 0x7C00;
  } else if (rest < 0x38800000u) {  // A subnormal: the spacing of floats at 0.5 is its unit.
    magnitude = bit_cast<uint32_t>(bit_cast<float>(rest) + 0.5f) - 0x3F000000u;
  } else {
    magnitude = (rest - 0x38000000u + 0xFFFu + (rest >> 13 & 1)) >> 13;
  }
  to.bits = uint16_t(magnitude | (bits >> 16 & 0x8000u));
}

// A key that ascends as the score descends. The two zeros are equal, and NaN comes last.
FRCNN_INLINE uint32_t descending_key(float score) {
  if (score != score) return 0xFFFFFFFFu;
  const uint32_t bits = bit_cast<uint32_t>(score + 0.0f);
  return bits >> 31 ? bits : bits ^ 0x7FFFFFFFu;
}

FRCNN_INLINE float score_of_key(uint32_t key) {
  return bit_cast<float>(key >> 31 ? key : key ^ 0x7FFFFFFFu);
}

}  // namespace frcnn
