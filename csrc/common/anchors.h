#pragma once

#include "common/box.h"

namespace frcnn {

struct BaseAnchorsArgs {
  const float *scales, *ratios;
  float* anchors;  // (num_ratios * num_scales, 4)
  int64_t num_scales, num_ratios;
  double size, center_x, center_y, offset;
  bool rounded;
};

struct GridAnchorsArgs {
  DType type;
  const void* base;  // (count, 4)
  void* anchors;     // (height * width * count, 4)
  int64_t count, height, width;
  float stride_y, stride_x;
};

}  // namespace frcnn
