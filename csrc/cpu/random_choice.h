#pragma once

#include "cpu/kernels.h"
#include "cpu/sort.h"

namespace frcnn::cpu {

// Draws up to `wanted` of the indices below n whose value passes `test`, which maps a vector of
// values to a mask. Writes them to `chosen` and returns their number.
template <class T, class Test>
int64_t draw(const T* values, int64_t n, const Test& test, const RandomKeys& keys, int64_t wanted,
             int32_t* chosen) {
  const auto candidates = [&](int64_t i) {
    return i + kLanes <= n ? bits(test(load(values + i)))
                           : bits(test(load(values + i, n - i))) & first_lanes(n - i);
  };
  int64_t total = 0;
  for (int64_t i = 0; i < n; i += kLanes) total += __builtin_popcount(candidates(i));
  wanted = std::min(wanted, total);
  if (wanted == 0) return 0;

  // Keys are uniform, so a limit on them lets a known share through. It rarely proves too low.
  const Buffer<Item> items(total);
  int64_t count = 0;
  for (double share = (double(wanted) + 3 * std::sqrt(double(wanted)) + 2) / double(total);
       count < wanted; share *= 2) {
    const uint32_t limit = uint32_t(std::min(share, 1.0) * 4294967295.0);
    count = 0;
    for (int64_t i = 0; i < n; i += kLanes) {
      const uint32_t set = candidates(i);
      if (!set) continue;
      const VU key = keys(VU(iota()) + uint32_t(i));
      for_each_bit(set & bits(key <= limit),
                   [&](int lane) { items[count++] = item(keys(uint32_t(i + lane)), i + lane); });
    }
  }
  sort_smallest(items, count, wanted);
  for (int64_t i = 0; i < wanted; ++i) chosen[i] = int32_t(index_of(items[i]));
  return wanted;
}

}  // namespace frcnn::cpu
