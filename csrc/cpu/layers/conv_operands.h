// What the direct and the Winograd convolutions read and write. All maps are channels-last.
#pragma once

#include <cstdint>
#include <vector>

#include "common/conv.h"
#include "cpu/layers/gemm.h"

namespace frcnn::cpu {

struct Position {
  int64_t item, y, x;
};

// One direction of a window that slides over a map.
struct Axis {
  int64_t extent;   // of the map
  int64_t size;     // of the window
  int64_t stride;   // between windows
  int64_t padding;  // cells before the map at which the first window starts
  int64_t count;    // of windows
};

// The input as a matrix with one window in each row, in the order y, x, channel.
template <class T>
struct WindowsOf {
  const T* data;
  int64_t batch, channels;
  Axis y, x;
  const int64_t* items = nullptr;  // if set, the `batch` items to use

  int64_t rows() const { return batch * y.count * x.count; }
  int64_t depth() const { return y.size * x.size * channels; }

  Position position(int64_t row) const {
    const int64_t line = row / x.count, item = line / y.count;
    return {items ? items[item] : item, line % y.count, row % x.count};
  }
  // The position of `row`, given that of the row before.
  Position after(Position at, int64_t row) const { return ++at.x < x.count ? at : position(row); }
  // A cell of the map, or null in the padding.
  const T* cell(int64_t item, int64_t row, int64_t column) const {
    if (row < 0 || row >= y.extent || column < 0 || column >= x.extent) return nullptr;
    return data + ((item * y.extent + row) * x.extent + column) * channels;
  }
  // Elements [first, first + count) of a window where they lie together in the map, or else null.
  const T* find(Position at, int64_t first, int64_t count) const;
  // Copies them. It may write up to a vector past the end.
  void copy(Position at, int64_t first, int64_t count, float* out) const;
};
using Windows = WindowsOf<float>;

// The valid items of a batch, so that the products can skip the others.
class Items {
 public:
  explicit Items(const ConvShape& layer) : layer_(layer) {
    for (int64_t i = 0; layer.valid && i < layer.batch; ++i) {
      if (layer.valid[i]) list_.push_back(i);
    }
  }
  template <class T>
  WindowsOf<T> windows(const T* data, int64_t channels, Axis y, Axis x) const {
    if (!layer_.valid) return {data, layer_.batch, channels, y, x};
    return {data, int64_t(list_.size()), channels, y, x, list_.data()};
  }
  template <class T>
  WindowsOf<T> input_windows(const T* data) const {
    const ConvShape& l = layer_;
    return windows(data, l.inputs, {l.height, l.size_y, l.stride, l.padding, l.out_height()},
                   {l.width, l.size_x, l.stride, l.padding, l.out_width()});
  }
  template <class T>
  void clear_others(T* data, int64_t item_size) const {
    for (int64_t i = 0; layer_.valid && i < layer_.batch; ++i) {
      if (!layer_.valid[i]) std::fill_n(data + i * item_size, item_size, T{});
    }
  }

 private:
  const ConvShape& layer_;
  std::vector<int64_t> list_;
};

// The weights (y, x, in, out), times a scale for each output, as the right factor of a product.
struct Filter {
  const float* data;
  const float* scale;  // may be null
  int64_t inputs, outputs;
  // For the input's gradient: inputs and outputs change places, and the taps are
  // first_tap + u * tap_step_y + v * tap_step_x, for v below taps_x.
  bool transposed = false;
  int64_t first_tap = 0, tap_step_y = 0, tap_step_x = 0, taps_x = 1;

  int64_t columns() const { return transposed ? inputs : outputs; }
  // Writes a block of the matrix as panels, `depth * kPanel` apart and padded with zeros.
  void pack(int64_t first_row, int64_t depth, int64_t first_column, int64_t width,
            float* out) const;
};

// Where each window's result goes, and what is added to it on the way.
template <class T>
struct ResultsOf {
  T* data;
  int64_t item_step, y_step, x_step;
  const float* bias = nullptr;
  const T* residual = nullptr;
  int64_t residual_height = 0, residual_width = 0;
  int residual_shift = 0;  // 1 where the residual is half the size
  bool relu = false;

  T* out(Position at) const { return data + at.item * item_step + at.y * y_step + at.x * x_step; }
  const T* addend(Position at) const {
    if (!residual) return nullptr;
    const int64_t line = at.item * residual_height + (at.y >> residual_shift);
    return residual + (line * residual_width + (at.x >> residual_shift)) * x_step;
  }
};
using Results = ResultsOf<float>;

template <class T>
ResultsOf<T> layer_results(const ConvShape& l, T* out, const float* bias, const T* residual) {
  const int64_t height = l.out_height(), width = l.out_width(), line = width * l.outputs;
  const int shift = l.half_residual;
  ResultsOf<T> results{out, height * line, line, l.outputs, bias, residual};
  results.residual_height = (height + shift) >> shift;
  results.residual_width = (width + shift) >> shift;
  results.residual_shift = shift;
  results.relu = l.relu;
  return results;
}

// The size of the equal parts of at most `limit` that `total` splits into, in whole units.
inline int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  return round_up(ceil_div(total, std::max<int64_t>(1, ceil_div(total, limit))), unit);
}

struct Range {
  int64_t first, count;
};

inline Range part(int64_t index, int64_t size, int64_t total) {
  return {index * size, std::min(size, total - index * size)};
}

// The three products of a layer, each by two methods. The input's gradient is a convolution with
// a transposed filter. `grad` holds the output's gradient as windows of one cell.
void convolve_direct(const Windows& x, const Filter& filter, const Results& results, bool paired);
void weight_gradient_direct(const Windows& x, const Windows& grad, float* out, bool paired);

bool suits_winograd(const Windows& x, int64_t outputs);
void convolve_winograd(const Windows& x, const Filter& filter, const Results& results);
bool large_tiles_pay(const Windows& x, int64_t outputs);
void convolve_winograd_int16(const Windows& x, const Filter& filter, const Results& results);
void weight_gradient_winograd(const Windows& x, const Windows& grad, float* out, bool int16);

}  // namespace frcnn::cpu
