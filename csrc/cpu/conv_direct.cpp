// Convolution as a blocked matrix product. Each result is summed in an order that depends on the
// shapes alone, so the number of threads never changes a bit.
#include <algorithm>

#include "cpu/conv_operands.h"

namespace frcnn::cpu {
namespace {

constexpr int64_t kMaxDepth = 384;
constexpr int64_t kBlockFloats = kMaxDepth * 256;  // of weights, which stay in the L2 cache
constexpr int64_t kMaxRows = 1020;                 // that share one packing of the weights
constexpr int64_t kMinRows = 96;

// The size of the equal parts of at most `limit` that `total` splits into, in whole units.
int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  return round_up(ceil_div(total, std::max<int64_t>(1, ceil_div(total, limit))), unit);
}

struct Range {
  int64_t first, count;
};

Range part(int64_t index, int64_t size, int64_t total) {
  return {index * size, std::min(size, total - index * size)};
}

void convolve_block(const Windows& x, const Filter& filter, const Results& results, bool paired,
                    Range rows, Range columns, int64_t block_depth) {
  constexpr int64_t kRow = kMaxDepth + 2 * kLine;
  alignas(64) float copies[kStrip][kRow], pairs[kStrip][kRow];
  Buffer<float> packed(block_depth * round_up(columns.count, kPanel));
  Buffer<Position> positions(rows.count);
  Buffer<const float*> found(rows.count);
  for (int64_t r = 0; r < rows.count; ++r) positions[r] = x.position(rows.first + r);

  int64_t done = 0;
  do {
    const int64_t depth = std::min(block_depth, x.depth() - done);
    const bool first = done == 0, last = done + depth == x.depth();
    filter.pack(done, depth, columns.first, columns.count, packed.data());
    for (int64_t j = 0; paired && j < columns.count; j += kPanel) {
      pair_rows(packed.data() + j * depth, kPanel, depth, std::min(kPanel, columns.count - j));
    }
    for (int64_t r = 0; r < rows.count; ++r) {
      found[r] = depth ? x.find(positions[r], done, depth) : nullptr;
    }
    for (int64_t r = 0; r < rows.count; r += kStrip) {
      Strip strip;
      Target target;
      target.bias = first && results.bias ? results.bias + columns.first : nullptr;
      target.relu = last && results.relu;
      for (int i = 0; i < kStrip; ++i) {
        if (r + i >= rows.count) {
          strip.row[i] = strip.row[0];
          continue;
        }
        const Position at = positions[r + i];
        strip.row[i] = found[r + i] ? found[r + i] : copies[i];
        if (!found[r + i] && depth) x.copy(at, done, depth, copies[i]);
        if (paired) {
          pair_elements(strip.row[i], depth, pairs[i]);
          strip.row[i] = pairs[i];
        }
        target.out[i] = results.out(at) + columns.first;
        if (!first) {
          target.addend[i] = target.out[i];
        } else if (results.residual) {
          target.addend[i] = results.addend(at) + columns.first;
        }
      }
      Upcoming upcoming;
      const int64_t next = r + 2 * kStrip;
      if (next + kStrip <= rows.count && found[next] &&
          found[next + kStrip - 1] == found[next] + (kStrip - 1) * depth) {
        upcoming = {found[next], kStrip * depth};
      } else {
        for (int64_t n = r + kStrip; n < std::min(next, rows.count); ++n) {
          for (int64_t k = 0; found[n] && k < depth; k += kLine)
            __builtin_prefetch(found[n] + k, 0, 2);
        }
      }
      multiply(strip, {packed.data(), depth * kPanel}, paired ? ceil_div(depth, 2) : depth,
               columns.count, target, upcoming, paired);
    }
    done += depth;
  } while (done < x.depth());
}

// One block of the weights' gradient, summed over some of the windows.
void weight_gradient_block(const Windows& x, const Windows& grad, bool paired, Range windows,
                           Range rows, Range columns, float* out) {
  constexpr int64_t kDepth = 192;
  // An odd number of lines between rows spreads a column over all the cache's sets.
  const int64_t left_step = round_up(rows.count, 2 * kLine) + kLine;
  const int64_t right_step = round_up(columns.count, 2 * kLine) + kLine;
  Buffer<float> left(kDepth * left_step), right(kDepth * right_step);
  out += rows.first * grad.channels + columns.first;
  for (int64_t done = 0; done < windows.count; done += kDepth) {
    int64_t depth = std::min(kDepth, windows.count - done);
    for (int64_t k = 0; k < depth; ++k) {
      const Position at = x.position(windows.first + done + k);
      x.copy(at, rows.first, rows.count, left.data() + k * left_step);
      grad.copy(at, columns.first, columns.count, right.data() + k * right_step);
    }
    if (paired) {
      pair_rows(left.data(), left_step, depth, rows.count);
      pair_rows(right.data(), right_step, depth, columns.count);
      depth = ceil_div(depth, 2);
    }
    multiply_transposed(left.data(), left_step, right.data(), right_step, depth, rows.count,
                        columns.count, out, grad.channels, done > 0, {}, paired);
  }
}

}  // namespace

void convolve_direct(const Windows& x, const Filter& filter, const Results& results, bool paired) {
  const int64_t rows = x.rows(), columns = filter.columns();
  if (rows == 0 || columns == 0) return;
  const int64_t depth = std::max(kLine, even_part(x.depth(), kMaxDepth, kLine));
  int64_t width = even_part(columns, kBlockFloats / depth / kPanel * kPanel, kPanel);
  int64_t height = even_part(rows, kMaxRows, kStrip);
  // Split further until the threads can share the blocks evenly.
  const double work = product_work(double(rows + 32) * columns * (x.depth() + 16));
  const int64_t threads = threads_for(work), wanted = threads == 1 ? 1 : 4 * threads;
  while (ceil_div(rows, height) * ceil_div(columns, width) < wanted) {
    if (width > std::max(kPanel, height / 2)) {
      width = round_up(width / 2, kPanel);
    } else if (height > kMinRows) {
      height = round_up(ceil_div(height, 2), kStrip);
    } else {
      break;
    }
  }
  const int64_t across = ceil_div(columns, width);
  parallel_for(ceil_div(rows, height) * across, work, [&](int64_t task) {
    convolve_block(x, filter, results, paired, part(task / across, height, rows),
                   part(task % across, width, columns), depth);
  });
}

void weight_gradient_direct(const Windows& x, const Windows& grad, float* out, bool paired) {
  const int64_t rows = x.depth(), columns = grad.channels, size = rows * columns;
  if (x.rows() == 0 || size == 0) return void(std::fill_n(out, size, 0.0f));
  const int64_t height = even_part(rows, 288, kStrip), width = even_part(columns, 256, kPanel);
  const int64_t across = ceil_div(columns, width), blocks = ceil_div(rows, height) * across;
  // Few blocks would leave threads idle, so slices of the windows get sums of their own.
  const int64_t length = even_part(x.rows(), std::max<int64_t>(768, x.rows() * blocks / 32), 1);
  const int64_t slices = ceil_div(x.rows(), length);
  Buffer<float> others((slices - 1) * size);
  parallel_for(slices * blocks, product_work(double(x.rows()) * size), [&](int64_t task) {
    const int64_t slice = task / blocks, block = task % blocks;
    weight_gradient_block(x, grad, paired, part(slice, length, x.rows()),
                          part(block / across, height, rows), part(block % across, width, columns),
                          slice ? others.data() + (slice - 1) * size : out);
  });
  parallel_ranges(size, 4096, 0.1 * (slices - 1) * size, [&](int64_t begin, int64_t end) {
    for (int64_t slice = 1; slice < slices; ++slice) {
      const float* in = others.data() + (slice - 1) * size;
      for (int64_t i = begin; i < end; ++i) out[i] += in[i];
    }
  });
}

}  // namespace frcnn::cpu
