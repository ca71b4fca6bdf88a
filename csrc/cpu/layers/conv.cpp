#include "common/conv.h"

#include <algorithm>
#include <cmath>

#include "cpu/layers/conv_operands.h"

namespace frcnn::cpu {
namespace {

float deviation(const ConvArgs& l, int64_t j) { return std::sqrt(l.variance[j] + l.epsilon); }

// Batch norm as a scale for the weights and a new bias.
class Folded {
 public:
  explicit Folded(const ConvArgs& l) : bias(l.bias), values_(l.gamma ? 2 * l.outputs : 0) {
    if (!l.gamma) return;
    for (int64_t j = 0; j < l.outputs; ++j) {
      values_[j] = l.gamma[j] / deviation(l, j);
      values_[l.outputs + j] = l.bias[j] - l.mean[j] * values_[j];
    }
    scale = values_, bias = values_ + l.outputs;
  }
  const float *scale = nullptr, *bias;

 private:
  Buffer<float> values_;
};

void convolve_windows(const Windows& x, const Filter& filter, const Results& results,
                      bool bfloat16) {
  const bool narrow = bfloat16 && has_bfloat16();
  if (!suits_winograd(x, filter.columns())) return convolve_direct(x, filter, results, narrow);
  // The transforms would magnify bfloat16's rounding. int16 has the bits to spare, and processors
  // that multiply the one quickly do so with the other.
  const bool rounds = narrow && x.rows() >= 512 && x.channels <= 8192;
  (rounds ? convolve_winograd_int16 : convolve_winograd)(x, filter, results);
}

// Sums a matrix down its columns, in an order that does not depend on the number of threads.
// element(row, column, count) gives `count` elements, at most a vector of them.
template <class Element>
void sum_columns(int64_t rows, int64_t columns, float* out, Element element) {
  const int64_t length = std::max(ceil_div(rows, 64), ceil_div(32768, columns + 1));
  const int64_t slices = ceil_div(rows, length), step = round_up(columns, kLine);
  Buffer<float> partial(slices * step);
  parallel_for(slices, 0.3 * rows * columns, [&](int64_t slice) {
    float* sums = partial.data() + slice * step;
    std::fill_n(sums, step, 0.0f);
    for (int64_t row = slice * length; row < std::min(rows, (slice + 1) * length); ++row) {
      for (int64_t j = 0; j < columns; j += kLanes) {
        store(sums + j, load(sums + j) + element(row, j, columns - j));
      }
    }
  });
  std::fill_n(out, columns, 0.0f);
  for (int64_t slice = 0; slice < slices; ++slice) {
    for (int64_t j = 0; j < columns; ++j) out[j] += partial[slice * step + j];
  }
}

// Input cells whose position is `phase` modulo the stride meet only every stride-th tap. Their
// gradient is a convolution of the output's gradient with those taps, last first.
struct Phase {
  Axis axis;
  int64_t last_tap;
};

Phase phase_of(int64_t phase, int64_t extent, int64_t out_extent, int64_t size, int64_t stride,
               int64_t padding) {
  const int64_t first_tap = (phase + padding) % stride;
  const int64_t taps = first_tap < size ? ceil_div(size - first_tap, stride) : 0;
  const int64_t before = taps - 1 - (phase + padding) / stride;
  return {{out_extent, taps, 1, before, ceil_div(extent - phase, stride)},
          first_tap + (taps - 1) * stride};
}

void input_gradient(const ConvArgs& l, const Items& items, const float* scale, const float* grad) {
  float* out = l.grad_x;
  const int64_t line = l.width * l.inputs;
  items.clear_others(out, l.height * line);
  for (int64_t py = 0; py < std::min(l.stride, l.height); ++py) {
    for (int64_t px = 0; px < std::min(l.stride, l.width); ++px) {
      const Phase y = phase_of(py, l.height, l.out_height(), l.size_y, l.stride, l.padding);
      const Phase x = phase_of(px, l.width, l.out_width(), l.size_x, l.stride, l.padding);
      Filter filter{l.weight, scale, l.inputs, l.outputs, true};
      filter.first_tap = y.last_tap * l.size_x + x.last_tap;
      filter.tap_step_y = -l.stride * l.size_x;
      filter.tap_step_x = -l.stride;
      filter.taps_x = x.axis.size;
      const Results results{out + py * line + px * l.inputs, l.height * line, l.stride * line,
                            l.stride * l.inputs};
      convolve_windows(items.windows(grad, l.outputs, y.axis, x.axis), filter, results, l.bfloat16);
    }
  }
}

// Adds up each 2×2 cells of a gradient, for a residual of half the size.
void shrink(const float* grad, int64_t batch, int64_t height, int64_t width, int64_t channels,
            float* out) {
  const int64_t rows = ceil_div(height, 2), line = ceil_div(width, 2) * channels;
  parallel_for(batch * rows, 0.2 * batch * height * width * channels, [&](int64_t task) {
    float* sums = out + task * line;
    std::fill_n(sums, line, 0.0f);
    for (int64_t y = task % rows * 2; y < std::min(height, task % rows * 2 + 2); ++y) {
      const float* in = grad + (task / rows * height + y) * width * channels;
      for (int64_t x = 0; x < width; ++x) {
        for (int64_t c = 0; c < channels; ++c) sums[x / 2 * channels + c] += in[x * channels + c];
      }
    }
  });
}

}  // namespace

void convolve(const ConvArgs& l) {
  const FloatMode mode(FloatMode::kFlushSubnormals);  // They stall some processors.
  const Items items(l);
  items.clear_others(l.out, l.out_height() * l.out_width() * l.outputs);
  const Folded folded(l);
  convolve_windows(items.input_windows(l.x), {l.weight, folded.scale, l.inputs, l.outputs},
                   layer_results(l, l.out, folded.bias, l.residual), l.bfloat16);
}

void convolve_backward(const ConvArgs& l) {
  const FloatMode mode(FloatMode::kFlushSubnormals);
  const int64_t height = l.out_height(), width = l.out_width(), cells = l.batch * height * width;
  const Items items(l);

  // The gradient before ReLU is the residual's, and its sum is the bias's.
  const bool to_residual = l.grad_residual && !l.half_residual;
  const bool masked = l.relu || l.valid || to_residual;
  Buffer<float> buffer(masked && !to_residual ? cells * l.outputs : 0);
  float* before = to_residual ? l.grad_residual : buffer.data();
  sum_columns(cells, l.outputs, l.grad_bias, [&](int64_t cell, int64_t j, int64_t count) {
    const int64_t at = cell * l.outputs + j;
    V value = load(l.grad + at, count);
    if (l.relu) value = load(l.out + at, count) <= 0 ? V{} : value;
    if (l.valid && !l.valid[cell / (height * width)]) value = V{};
    if (masked) store(before + at, value, count);
    return value;
  });
  const float* grad = masked ? before : l.grad;
  if (l.grad_residual && l.half_residual) {
    shrink(grad, l.batch, height, width, l.outputs, l.grad_residual);
  }

  const Folded folded(l);
  if (l.grad_x) input_gradient(l, items, folded.scale, grad);

  const Windows x = items.input_windows(l.x);
  const Windows cell =
      items.windows(grad, l.outputs, {height, 1, 1, 0, height}, {width, 1, 1, 0, width});
  const bool narrow = l.bfloat16 && has_bfloat16();
  if (suits_winograd(x, l.outputs)) {
    weight_gradient_winograd(x, cell, l.grad_weight, narrow);
  } else {
    weight_gradient_direct(x, cell, l.grad_weight, narrow);
  }
  if (!l.gamma) return;
  // So far that is the gradient of weight * scale. This pass splits it between the two.
  sum_columns(x.depth(), l.outputs, l.grad_gamma, [&](int64_t row, int64_t j, int64_t count) {
    const int64_t at = row * l.outputs + j;
    const V both = load(l.grad_weight + at, count);
    store(l.grad_weight + at, both * load(folded.scale + j, count), count);
    return both * load(l.weight + at, count);
  });
  for (int64_t j = 0; j < l.outputs; ++j) {
    l.grad_gamma[j] = (l.grad_gamma[j] - l.mean[j] * l.grad_bias[j]) / deviation(l, j);
  }
}

FRCNN_CPU_KERNEL(convolve)
FRCNN_CPU_KERNEL(convolve_backward)

}  // namespace frcnn::cpu
