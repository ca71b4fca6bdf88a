// Convolution on channels-last maps, fused with what follows it in a network:
//   out = relu(norm(convolution(x, weight)) + bias + residual)
//   norm(y) = (y - mean) * gamma / sqrt(variance + epsilon)
#pragma once

#include "common/types.h"

namespace frcnn {

struct ConvArgs {
  const float* x;                        // (batch, height, width, inputs)
  const float* weight;                   // (size_y, size_x, inputs, outputs)
  const float* bias;                     // (outputs,)
  const float *gamma, *mean, *variance;  // (outputs,), or all null
  const float* residual;                 // like out, or null
  const uint8_t* valid;  // (batch,), or null. Other items give zeros and cost nothing.
  float* out;            // (batch, out_height, out_width, outputs); the backward pass reads it
  int64_t batch, height, width, inputs, outputs, size_y, size_x, stride, padding;
  float epsilon;
  bool half_residual;  // Each cell of the residual serves 2×2 cells of the output.
  bool relu;
  bool bfloat16;  // Allows rounding the factors of products, where that is faster.

  // For the backward pass. The gradient of x may be null, like those of absent inputs.
  const float* grad;
  float *grad_x, *grad_weight, *grad_bias, *grad_gamma, *grad_residual;

  int64_t out_height() const { return (height + 2 * padding - size_y) / stride + 1; }
  int64_t out_width() const { return (width + 2 * padding - size_x) / stride + 1; }
};

}  // namespace frcnn
