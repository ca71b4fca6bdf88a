#pragma once

#include "common/box.h"

namespace frcnn {

struct CheckValidArgs {
  DType type;
  const void* boxes;   // (n, 4)
  const float* metas;  // height, width, ratio
  uint8_t* valid;      // (n,)
  int64_t n;
};

template <class T>
FRCNN_INLINE auto is_valid(const BoxOf<T>& box, const float* metas) {
  return inside(box, metas[1] * metas[2] - 1, metas[0] * metas[2] - 1, 0.0f);
}

}  // namespace frcnn
