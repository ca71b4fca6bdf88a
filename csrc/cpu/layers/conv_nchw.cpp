// Moves what is channels-first into scratch, and runs the channels-last layer on that. Nothing is
// kept between calls, so a change of the weights is always seen.
#include "common/conv_nchw.h"

#include <cmath>
#include <vector>

#include "common/conv.h"
#include "cpu/kernels.h"

namespace frcnn::cpu {

void convolve(const ConvArgs& layer);
void convolve_backward(const ConvArgs& layer);

namespace {

// Copies between `count` planes of `length` numbers, and `length` cells of `count` numbers, for
// each item. cell_at(item, i) is where cell i starts.
template <bool kToCells, class CellAt>
void transpose_planes(float* planes, int64_t items, int64_t count, int64_t length,
                      const CellAt& cell_at) {
  constexpr int64_t kRun = 256;  // of a plane: long enough to stream, short enough for the cache
  const int64_t runs = ceil_div(length, kRun);
  parallel_for(items * runs, 0.3 * items * count * length, [&](int64_t task) {
    const int64_t item = task / runs, first = task % runs * kRun;
    const int64_t run = std::min(kRun, length - first);
    float* cells[kRun];
    for (int64_t i = 0; i < run; ++i) cells[i] = cell_at(item, first + i);
    for (int64_t c = 0; c < count; c += kLanes) {
      const int64_t ahead = c + 2 * kLanes <= count ? kLanes : 0;
      for (int64_t at = 0; at < run; at += kLanes) {
        float* plane = planes + (item * count + c) * length + first + at;
        const auto move = [&](int64_t across, int64_t along) __attribute__((always_inline)) {
          V block[kLanes];
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            if (i < across) __builtin_prefetch(plane + (i + ahead) * length, 0, 2);
            if (i < along) __builtin_prefetch(cells[at + i] + c + ahead, 0, 2);
            if (kToCells) block[i] = i < across ? load(plane + i * length, along) : V{};
            if (!kToCells) block[i] = i < along ? load(cells[at + i] + c, across) : V{};
          }
          transpose(block);
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            if (kToCells && i < along) store(cells[at + i] + c, block[i], across);
            if (!kToCells && i < across) store(plane + i * length, block[i], along);
          }
        };
        const bool whole = c + kLanes <= count && at + kLanes <= run;
        whole ? move(kLanes, kLanes) : move(count - c, run - at);
      }
    }
  });
}

// Some maps, channels-last and within margins of zeros: the maps themselves where they are so
// already, or else scratch that read() fills from them and write() copies to them. They may be
// null.
// In the scratch, the cells of each square of side `square` lie together.
class LastMaps {
 public:
  LastMaps(const float* maps, const MapShape& shape, Margins margins = {}, int64_t square = 1)
      : height(margins.top + shape.height + margins.bottom),
        width(margins.left + shape.width + margins.right),
        maps_(const_cast<float*>(maps)),
        shape_(shape),
        margins_(margins),
        square_(square),
        last_(shape.last || shape.height * shape.width == 1),
        padded_(height > shape.height || width > shape.width),
        moved_(maps && (padded_ || !last_ || square > 1)),
        scratch_(moved_ ? shape.batch * height * width * shape.channels : 0) {}

  float* data() const { return moved_ ? scratch_.data() : maps_; }

  float* read() const {
    if (moved_ && padded_) clear_margins();
    if (moved_) copy<true>();
    return data();
  }

  void write() const {
    if (moved_) copy<false>();
  }

  const int64_t height, width;

 private:
  // Of the maps, so the margins are outside 0..height and 0..width.
  float* cell(int64_t item, int64_t y, int64_t x) const {
    const int64_t line = item * height + margins_.top + y;
    const int64_t n = square_;
    const int64_t index = n == 1 ? line * width + margins_.left + x
                                 : (line - y % n) * width + (x - x % n + y % n) * n + x % n;
    return scratch_.data() + index * shape_.channels;
  }

  void clear_margins() const {
    for (int64_t item = 0; item < shape_.batch; ++item) {
      float* from = cell(item, -margins_.top, -margins_.left);
      for (int64_t y = 0; y < shape_.height; from = cell(item, y++, shape_.width)) {
        std::fill(from, cell(item, y, 0), 0.0f);
      }
      std::fill(from, cell(item + 1, -margins_.top, -margins_.left), 0.0f);
    }
  }

  template <bool kIn>
  void copy() const {
    const MapShape& s = shape_;
    if (!last_) {
      return transpose_planes<kIn>(
          maps_, s.batch, s.channels, s.height * s.width,
          [&](int64_t item, int64_t i) { return cell(item, i / s.width, i % s.width); });
    }
    const int64_t run = square_ > 1 ? square_ : s.width;
    parallel_for(s.batch * s.height, 0.2 * s.size(), [&](int64_t row) {
      for (int64_t x = 0; x < s.width; x += run) {
        float* given = maps_ + (row * s.width + x) * s.channels;
        float* own = cell(row / s.height, row % s.height, x);
        std::copy_n(kIn ? given : own, run * s.channels, kIn ? own : given);
      }
    });
  }

  float* maps_;
  MapShape shape_;
  Margins margins_;
  int64_t square_;
  bool last_, padded_, moved_;
  Buffer<float> scratch_;
};

// Between (outputs, inputs, taps) and (taps, inputs, outputs). A transposed layer is a 1×1 layer
// with outputs for each tap, so its (inputs, outputs, taps) become (inputs, taps, outputs).
template <bool kIn>
void move_weights(const ConvNchwArgs& a, const float* given, float* own) {
  const int64_t taps = a.size_y * a.size_x, inputs = a.x_shape.channels;
  const int64_t outputs = a.out_shape.channels;
  if (a.transposed) {
    return transpose_planes<kIn>(
        const_cast<float*>(given), inputs, outputs, taps,
        [&](int64_t input, int64_t tap) { return own + (input * taps + tap) * outputs; });
  }
  transpose_planes<kIn>(
      const_cast<float*>(given), 1, outputs, inputs * taps,
      [&](int64_t, int64_t i) { return own + (i % taps * inputs + i / taps) * outputs; });
}

int64_t weight_count(const ConvNchwArgs& a) {
  return a.size_y * a.size_x * a.x_shape.channels * a.out_shape.channels;
}

// The channels-last layer, with the inputs that both passes read.
class Layer {
 public:
  explicit Layer(const ConvNchwArgs& a)
      : margins(uneven(a.padding) ? a.padding : Margins{}),
        square(a.transposed ? a.stride : 1),
        x_(a.x, a.x_shape, margins),
        weight_(weight_count(a)),
        offsets_(square * square * a.out_shape.channels) {
    args.x = x_.read();
    move_weights<true>(a, a.weight, weight_);
    args.weight = weight_;
    // A bias before the norm is a lower mean.
    for (size_t j = 0; j < offsets_.size(); ++j) {
      const float bias = a.bias ? a.bias[j % a.out_shape.channels] : 0;
      offsets_[j] = a.gamma ? a.mean[j] - bias : bias;
    }
    args.bias = a.gamma ? a.beta : offsets_.data();
    if (a.gamma) args.gamma = a.gamma, args.mean = offsets_.data(), args.variance = a.variance;
    args.batch = a.x_shape.batch, args.height = x_.height, args.width = x_.width;
    args.inputs = a.x_shape.channels, args.outputs = int64_t(offsets_.size());
    args.size_y = a.size_y / square, args.size_x = a.size_x / square;
    args.stride = a.stride / square;
    args.padding = a.padding.top - margins.top;
    args.epsilon = a.epsilon, args.half_residual = a.half_residual, args.relu = a.relu;
  }

  const Margins margins;  // Padding that the layer cannot add by itself.
  const int64_t square;   // The side of the cells that one window gives.
  ConvArgs args{};

 private:
  static bool uneven(Margins m) { return m.bottom != m.top || m.left != m.top || m.right != m.top; }

  LastMaps x_;
  Buffer<float> weight_;
  std::vector<float> offsets_;
};

}  // namespace

void convolve_nchw(const ConvNchwArgs& a) {
  Layer layer(a);
  const LastMaps residual(a.residual, a.residual_shape), out(a.out, a.out_shape, {}, layer.square);
  layer.args.residual = residual.read();
  layer.args.out = out.data();
  convolve(layer.args);
  out.write();
}

void convolve_nchw_backward(const ConvNchwArgs& a) {
  Layer layer(a);
  const LastMaps grad(a.grad, a.out_shape, {}, layer.square);
  const LastMaps out(a.relu ? a.out : nullptr, a.out_shape, {}, layer.square);
  const LastMaps grad_x(a.grad_x, a.x_shape, layer.margins);
  const LastMaps grad_residual(a.grad_residual, a.residual_shape);
  const Buffer<float> grad_weight(weight_count(a)), sums(layer.args.outputs);
  ConvArgs& args = layer.args;
  args.grad = grad.read(), args.out = out.read();
  args.grad_x = grad_x.data(), args.grad_residual = grad_residual.data();
  args.grad_weight = grad_weight, args.grad_bias = sums, args.grad_gamma = a.grad_gamma;
  convolve_backward(args);
  grad_x.write();
  grad_residual.write();
  move_weights<false>(a, a.grad_weight, grad_weight);
  const int64_t outputs = a.out_shape.channels;
  for (int64_t j = outputs; j < args.outputs; ++j) sums[j % outputs] += sums[j];
  for (int64_t j = 0; j < outputs; ++j) {
    const float scale = a.gamma ? a.gamma[j] / std::sqrt(a.variance[j] + a.epsilon) : 1;
    if (a.grad_bias) a.grad_bias[j] = sums[j] * scale;
    if (a.grad_beta) a.grad_beta[j] = sums[j];
  }
}

FRCNN_CPU_KERNEL(convolve_nchw)
FRCNN_CPU_KERNEL(convolve_nchw_backward)

}  // namespace frcnn::cpu
