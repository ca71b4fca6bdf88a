#pragma once

#include "common/types.h"

namespace frcnn {

struct NormalizeArgs {
  DType type;          // Of the images: uint8 or float32.
  const void* images;  // (batch, height, width, 3)
  const float* sizes;  // (batch, 2)
  float* out;
  int64_t batch, height, width;
  float mean[3], std[3];
};

}  // namespace frcnn
