// The layer of conv.h for MindSpore's layouts and order of terms:
//   out = relu(norm(convolution(x, weight) + bias) + residual)
#pragma once

#include "common/types.h"

namespace frcnn {

// Of maps (batch, channels, height, width), or with `last`, (batch, height, width, channels).
struct MapShape {
  int64_t batch, channels, height, width;
  bool last;

  int64_t size() const { return batch * channels * height * width; }
};

struct Margins {
  int64_t top, bottom, left, right;
};

struct ConvNchwArgs {
  const float* x;
  const float* weight;                          // (outputs, inputs, size_y, size_x)
  const float* bias;                            // (outputs,), or null
  const float *gamma, *beta, *mean, *variance;  // (outputs,), or all null
  const float* residual;                        // like out or half its size, or null
  float* out;                                   // The backward pass reads it.
  MapShape x_shape, out_shape, residual_shape;  // Rows are maps of one cell.
  Margins padding;
  int64_t size_y, size_x, stride;
  float epsilon;
  bool half_residual, relu;
  bool transposed;  // The weight is (inputs, outputs, stride, stride).

  // For the backward pass. The gradient of x may be null, like those of absent inputs.
  const float* grad;
  float *grad_x, *grad_weight, *grad_bias, *grad_gamma, *grad_beta, *grad_residual;
};

}  // namespace frcnn
