#include "common/max_pool.h"

#include "cpu/kernels.h"

namespace frcnn::cpu {
namespace {

// Calls visit(offset in x) for the cells of a window that lie in the map, in reading order.
template <class Visit>
FRCNN_INLINE void for_each_cell(const MaxPoolArgs& a, int64_t item, int64_t y, int64_t x,
                                const Visit& visit) {
  const int64_t top = y * a.stride - a.padding, left = x * a.stride - a.padding;
  for (int64_t i = std::max<int64_t>(top, 0); i < std::min(top + a.size, a.height); ++i) {
    for (int64_t j = std::max<int64_t>(left, 0); j < std::min(left + a.size, a.width); ++j) {
      visit(((item * a.height + i) * a.width + j) * a.channels);
    }
  }
}

// The greatest of each channel from `c` on, or NaN if there is one.
template <class T>
FRCNN_INLINE V window_max(const MaxPoolArgs& a, const T* in, int64_t item, int64_t y, int64_t x,
                          int64_t c) {
  V best = splat<V>(-INFINITY);
  for_each_cell(a, item, y, x, [&](int64_t at) {
    const V value = load(in + at + c, a.channels - c);
    best = value != value ? value : maximum(value, best);
  });
  return best;
}

double work(const MaxPoolArgs& a) { return 0.2 * a.batch * a.height * a.width * a.channels; }

template <class T>
void pool(const MaxPoolArgs& a) {
  const T* in = static_cast<const T*>(a.x);
  const int64_t height = a.out_height(), width = a.out_width();
  parallel_ranges(a.batch * height, 8, work(a), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t item = row / height, y = row % height;
      for (int64_t x = 0; x < width; ++x) {
        T* out = static_cast<T*>(a.out) + (row * width + x) * a.channels;
        for (int64_t c = 0; c < a.channels; c += kLanes) {
          store(out + c, window_max(a, in, item, y, x, c), a.channels - c);
        }
      }
    }
  });
}

}  // namespace

void max_pool_nhwc(const MaxPoolArgs& a) { a.narrow ? pool<BFloat16>(a) : pool<float>(a); }

// The first cell that holds a window's maximum gets its gradient.
void max_pool_nhwc_backward(const MaxPoolArgs& a) {
  const int64_t height = a.out_height(), width = a.out_width();
  const float* in = static_cast<const float*>(a.x);
  float* out = static_cast<float*>(a.out);
  const int64_t item_size = a.height * a.width * a.channels;
  parallel_for(a.batch, 3 * work(a), [&](int64_t item) {
    std::fill_n(out + item * item_size, item_size, 0.0f);
    const float* grad = a.grad + item * height * width * a.channels;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x, grad += a.channels) {
        for (int64_t c = 0; c < a.channels; c += kLanes) {
          const int64_t count = a.channels - c;
          const V best = window_max(a, in, item, y, x, c);
          V left = load(grad + c, count);
          for_each_cell(a, item, y, x, [&](int64_t at) {
            const VI found = load(in + at + c, count) == best;
            store(out + at + c, load(out + at + c, count) + (found ? left : V{}), count);
            left = found ? V{} : left;
          });
        }
      }
    }
  });
}

FRCNN_CPU_KERNEL(max_pool_nhwc)
FRCNN_CPU_KERNEL(max_pool_nhwc_backward)

}  // namespace frcnn::cpu
