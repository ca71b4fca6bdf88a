// Convolution on channels-last maps, fused with what follows it in a network:
//   out = relu(norm(convolution(x, weight)) + bias + residual)
//   norm(y) = (y - mean) * gamma / sqrt(variance + epsilon)
#pragma once

#include "common/types.h"

namespace frcnn {

struct ConvShape {
  int64_t batch, height, width, inputs, outputs, size_y, size_x, stride, padding;
  const uint8_t* valid;  // (batch,), or null. Other items give zeros and cost nothing.
  bool half_residual;    // Each cell of the residual serves 2×2 cells of the output.
  bool relu;

  int64_t out_height() const { return (height + 2 * padding - size_y) / stride + 1; }
  int64_t out_width() const { return (width + 2 * padding - size_x) / stride + 1; }
};

struct ConvArgs : ConvShape {
  const float* x;                        // (batch, height, width, inputs)
  const float* weight;                   // (size_y, size_x, inputs, outputs)
  const float* bias;                     // (outputs,)
  const float *gamma, *mean, *variance;  // (outputs,), or all null
  const float* residual;                 // like out, or null
  float* out;  // (batch, out_height, out_width, outputs); the backward pass reads it
  float epsilon;
  bool bfloat16;  // Allows rounding the factors of products, where that is faster.

  // For the backward pass. The gradient of x may be null, like those of absent inputs.
  const float* grad;
  float *grad_x, *grad_weight, *grad_bias, *grad_gamma, *grad_residual;
};

// What a 32-bit word of a packed factor holds: four numbers, two, or one.
enum class Number { kInt8, kInt16, kFloat32 };

constexpr int64_t per_word(Number number) { return 4 >> int(number); }

constexpr int64_t kPackedPanel = 32;  // columns

// Weights as frcnn/kernels/packing.py lays them out. A part is a matrix: that of some consecutive
// elements of a window, or that of one of Winograd's points.
struct PackedWeights {
  Number number;
  const int32_t* words;  // (parts, panels, depth, kPackedPanel)
  const float* terms;    // (parts, 2, panels * kPackedPanel): each column's scale and offset
  int64_t parts, panels, depth;
  int64_t part_step;  // in words
};

struct PackedConvArgs : ConvShape {
  const void *x, *residual;
  void* out;
  DType x_type, out_type;  // float32 or bfloat16. The residual has the type of the output.
  PackedWeights weights;
  const float* bias;
  int64_t tile;  // of Winograd's method, or 0
};

}  // namespace frcnn
