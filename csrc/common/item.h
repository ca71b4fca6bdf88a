// A (key, index) pair in 64 bits, so that one comparison ranks by key and then by index.
#pragma once

#include "common/types.h"

namespace frcnn {

using Item = uint64_t;

FRCNN_INLINE Item item(uint32_t key, int64_t index) {
  return uint64_t(key) << 32 | uint32_t(index);
}
FRCNN_INLINE uint32_t key_of(Item i) { return uint32_t(i >> 32); }
FRCNN_INLINE int64_t index_of(Item i) { return int64_t(uint32_t(i)); }

}  // namespace frcnn
