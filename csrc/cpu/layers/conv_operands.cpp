#include "cpu/layers/conv_operands.h"

#include <algorithm>

namespace frcnn::cpu {
namespace {

inline float* in_panels(float* out, int64_t depth, int64_t row, int64_t column) {
  return out + (column / kPanel * depth + row) * kPanel + column % kPanel;
}

}  // namespace

template <class T>
const T* WindowsOf<T>::find(Position at, int64_t first, int64_t count) const {
  const int64_t run = x.size * channels, line = first < run ? 0 : first / run;
  const int64_t row = at.y * y.stride - y.padding + line;
  const int64_t start = (at.x * x.stride - x.padding) * channels + first - line * run;
  const bool together = first + count <= (line + 1) * run && row >= 0 && row < y.extent &&
                        start >= 0 && start + count <= x.extent * channels;
  return together ? cell(at.item, row, 0) + start : nullptr;
}

template <class T>
void WindowsOf<T>::copy(Position at, int64_t first, int64_t count, float* out) const {
  // Each line of a window is one run of the map, with padding at either end.
  const int64_t run = x.size * channels, left = (at.x * x.stride - x.padding) * channels;
  const int64_t line = first < run ? 0 : first / run, width = x.extent * channels;
  int64_t row = at.y * y.stride - y.padding + line, skip = first - line * run;
  const bool inside = row >= 0 && row - line + y.size <= y.extent && left >= 0 &&
                      left + run + kLanes <= width;  // with room to read whole vectors
  for (const T* in = inside ? cell(at.item, row, 0) + left : nullptr; inside; in += width) {
    const int64_t length = std::min(count, run - skip);
    for (int64_t k = 0; k < length; k += kLanes) store(out + k, load(in + skip + k));
    if (count == length) return;
    out += length, count -= length, skip = 0;
  }
  for (; count > 0; skip = 0, ++row) {
    const int64_t length = std::min(count, run - skip), start = left + skip;
    const T* in = cell(at.item, row, 0);
    const int64_t begin = in ? std::clamp<int64_t>(-start, 0, length) : length;
    const int64_t end = std::clamp(width - start, begin, length);
    for (int64_t k = 0; k < begin; k += kLanes) store(out + k, V{});
    for (int64_t k = begin; k < end; k += kLanes) store(out + k, load(in + (start + k), end - k));
    for (int64_t k = end; k < length; k += kLanes) store(out + k, V{});
    out += length, count -= length;
  }
}

template struct WindowsOf<float>;
template struct WindowsOf<BFloat16>;

void Filter::pack(int64_t first_row, int64_t depth, int64_t first_column, int64_t width,
                  float* out) const {
  if (!transposed) {
    constexpr int64_t kAhead = 8;  // rows; they are too short for the hardware to follow
    for (int64_t k = 0; k < depth; ++k) {
      const float* in = data + (first_row + k) * outputs + first_column;
      const float* ahead = k + kAhead < depth ? in + kAhead * outputs : in;
      for (int64_t j = 0; j < width; j += kLanes) {
        __builtin_prefetch(ahead + j);
        V value = load(in + j, width - j);
        if (scale) value *= load(scale + first_column + j, width - j);
        store(in_panels(out, depth, k, j), value);
      }
    }
    return;
  }
  for (int64_t k = 0; k < depth;) {
    const int64_t index = (first_row + k) / outputs, channel = (first_row + k) % outputs;
    const int64_t tap = first_tap + index / taps_x * tap_step_y + index % taps_x * tap_step_x;
    const int64_t length = std::min(depth - k, outputs - channel);
    for (int64_t j = 0; j < width; j += kLanes) {
      const float* in = data + (tap * inputs + first_column + j) * outputs + channel;
      const int64_t ahead = j + 2 * kLanes <= width ? kLanes * outputs : 0;
      for (int64_t c = 0; c < length; c += kLanes) {
        V block[kLanes];
        const V factor = scale ? load(scale + channel + c, length - c) : splat<V>(1.0f);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          block[i] = V{};
          if (j + i >= width) continue;
          __builtin_prefetch(in + i * outputs + c + ahead, 0, 2);
          block[i] = load(in + i * outputs + c, length - c) * factor;
        }
        transpose(block);
        float* rows = in_panels(out, depth, k + c, j);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          if (c + i < length) store(rows + i * kPanel, block[i]);
        }
      }
    }
    k += length;
  }
}

}  // namespace frcnn::cpu
