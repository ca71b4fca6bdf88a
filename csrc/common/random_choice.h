// Sampling without state. Every index has a pseudo-random key, and a sample of k is the k
// candidates with the smallest keys, in ascending key order. Any order of work gives that result.
#pragma once

#include "common/types.h"

namespace frcnn {

struct RandomChoiceArgs {
  const uint8_t* mask;  // (batch, n), where n is the product of dims
  const int32_t* seed;  // (2,)
  int32_t* indices;     // (batch, count, rank): coordinates, zero where not valid
  uint8_t* valid;       // (batch, count)
  int64_t batch, n, count;
  int64_t dims[kMaxRank];
  int32_t rank;
};

// A bijection on 32 bits in which every input bit affects every output bit.
template <class U>
FRCNN_INLINE U scramble(U x) {
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

// The keys of one row of a batch. Distinct indices have distinct keys.
struct RandomKeys {
  uint32_t inner, outer;

  FRCNN_INLINE RandomKeys(const int32_t* seed, int64_t row) {
    const uint32_t a = scramble(uint32_t(seed[0]) + 0x9E3779B9u);
    const uint32_t b = scramble(uint32_t(seed[1]) ^ a);
    inner = scramble(b + uint32_t(row));
    outer = scramble(a + inner);
  }

  // U is uint32_t or a vector of them.
  template <class U>
  FRCNN_INLINE U operator()(U index) const {
    return scramble(scramble(index + inner) ^ outer);
  }
};

}  // namespace frcnn
