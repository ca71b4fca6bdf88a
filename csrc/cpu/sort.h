// Sorting and selecting items.
#pragma once

#include "common/item.h"

namespace frcnn::cpu {

// Ascending by key, then by index.
void sort_items(Item* items, int64_t count);

// Moves the `wanted` smallest to the front, sorted, and returns how many there are. The rest
// follow.
int64_t sort_smallest(Item* items, int64_t count, int64_t wanted);

}  // namespace frcnn::cpu
