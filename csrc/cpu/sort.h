// Sorting and selecting (key, index) pairs, each packed in 64 bits.
#pragma once

#include <cstdint>

namespace frcnn::cpu {

using Item = uint64_t;

inline Item item(uint32_t key, int64_t index) { return uint64_t(key) << 32 | uint32_t(index); }
inline uint32_t key_of(Item i) { return uint32_t(i >> 32); }
inline int64_t index_of(Item i) { return int64_t(uint32_t(i)); }

// Ascending by key, then by index.
void sort_items(Item* items, int64_t count);

// Moves the `wanted` smallest to the front, sorted, and returns how many there are. The rest
// follow.
int64_t sort_smallest(Item* items, int64_t count, int64_t wanted);

}  // namespace frcnn::cpu
