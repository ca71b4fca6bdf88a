// Vectors whose 32-bit lanes each hold two or four narrow numbers: making and multiplying them.
#pragma once

#include "cpu/simd.h"

namespace frcnn::cpu {

using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
#ifdef FRCNN_X86
using X86Integers = long long __attribute__((vector_size(4 * kLanes)));
#endif

template <class Vector, int kHalf, int... kLane>
FRCNN_INLINE Vector every_other(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (2 * kLane + kHalf)...);
#else
  return __builtin_shuffle(a, b, Vector{(2 * kLane + kHalf)...});
#endif
}

// The low (0) or high (1) 16 bits of each lane of a, and then of b.
template <int kHalf>
FRCNN_INLINE VI halves(VI a, VI b) {
  constexpr auto kAll = std::make_integer_sequence<int, 2 * kLanes>{};
  return VI(every_other<Shorts, kHalf>(Shorts(a), Shorts(b), kAll));
}

// The low byte of each lane of four vectors, in order.
FRCNN_INLINE VI low_bytes(const VI* v) {
#if FRCNN_LANES >= 8
  const auto shorts = [](VI a, VI b) {
    return FRCNN_X86(packs_epi32)(X86Integers(a & 255), X86Integers(b & 255));
  };
  // Packing works within 128 bits, which leaves the words in the order of a transposed matrix.
  const V words = V(FRCNN_X86(packus_epi16)(shorts(v[0], v[1]), shorts(v[2], v[3])));
  constexpr int kGroups = kLanes / 4;
  return VI(permute(words, iota() % kGroups * 4 + iota() / kGroups));
#else
  using Bytes = int8_t __attribute__((vector_size(4 * kLanes)));
  constexpr auto kAll = std::make_integer_sequence<int, 4 * kLanes>{};
  return VI(
      every_other<Bytes, 0>(Bytes(halves<0>(v[0], v[1])), Bytes(halves<0>(v[2], v[3])), kAll));
#endif
}

// Rounds to bfloat16 in the high 16 bits, with ties away from zero.
FRCNN_INLINE VI rounded_high(V value) { return VI(VU(value) + 0x8000); }

FRCNN_INLINE void store_rounded(float* p, V value) { store(p, value); }

FRCNN_INLINE void store_rounded(BFloat16* p, V value) {
  const VI both = halves<1>(rounded_high(value), VI{});
  memcpy(p, &both, sizeof both / 2);
}

// In each lane, the sum of the two products of 16-bit numbers.
FRCNN_INLINE VI pair_products(VI a, VI b) {
#ifdef FRCNN_X86
  return VI(FRCNN_X86(madd_epi16)(X86Integers(a), X86Integers(b)));
#else
  return (VI(VU(a) << 16) >> 16) * (VI(VU(b) << 16) >> 16) + (a >> 16) * (b >> 16);
#endif
}

// VNNI is in assembly, so that the rest of a library still runs on processors without it.
#if FRCNN_LANES == 16
#define FRCNN_VNNI(name) #name " %2, %1, %0"
#elif FRCNN_LANES == 8 && __GNUC__ >= 11
#define FRCNN_VNNI(name) "%{vex%} " #name " %2, %1, %0"
#endif

// Adds the products of signed 16-bit numbers.
template <bool kVnni>
FRCNN_INLINE VI dot_shorts(VI a, VI b, VI sum) {
#ifdef FRCNN_VNNI
  if constexpr (kVnni) {
    asm(FRCNN_VNNI(vpdpwssd) : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
  return VI(VU(sum) + VU(pair_products(a, b)));
}

// Adds the products of a's unsigned bytes and b's signed ones.
template <bool kVnni>
FRCNN_INLINE VI dot_bytes(VI a, VI b, VI sum) {
#ifdef FRCNN_VNNI
  if constexpr (kVnni) {
    asm(FRCNN_VNNI(vpdpbusd) : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
  sum = dot_shorts<false>(a & 0x00ff00ff, VI(Shorts(VU(b) << 8) >> 8), sum);
  return dot_shorts<false>(a >> 8 & 0x00ff00ff, VI(Shorts(b) >> 8), sum);
}

}  // namespace frcnn::cpu
