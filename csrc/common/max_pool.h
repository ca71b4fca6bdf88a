#pragma once

#include "common/types.h"

namespace frcnn {

struct MaxPoolArgs {
  const void* x;      // (batch, height, width, channels)
  const float* grad;  // Like the pooled map; for the backward pass.
  void* out;          // The pooled map, or the gradient of x.
  bool narrow;        // Whether x and the pooled map are bfloat16, and not float32.
  int64_t batch, height, width, channels, size, stride, padding;

  int64_t out_height() const { return (height + stride - 1) / stride; }
  int64_t out_width() const { return (width + stride - 1) / stride; }
};

}  // namespace frcnn
