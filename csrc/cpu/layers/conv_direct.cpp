// Convolution as a blocked matrix product. Each result is summed in an order that depends on the
// shapes alone, so the number of threads never changes a bit.
#include <algorithm>

#include "cpu/layers/conv_operands.h"

namespace frcnn::cpu {
namespace {

constexpr int64_t kMaxDepth = 1024;
constexpr int64_t kBlockFloats = 128 << 10;  // of weights, which stay in the L2 cache
constexpr int64_t kMaxRows = 1020;           // that share one packing of the weights
constexpr int64_t kMinRows = 96;

// How a product is cut up and done.
struct Method {
  int64_t depth;
  bool paired, stream;
};

// A window, and where its block of columns goes.
struct Row {
  Position at;
  const float* found;
  float* out;
  const float* addend;
};

void convolve_block(const Windows& x, const Filter& filter, const Results& results, Method method,
                    Range range, Range columns) {
  constexpr int64_t kRow = kMaxDepth + kLine;
  alignas(64) float copies[kStrip][kRow], pairs[kStrip][kRow];
  const Buffer<float> packed(method.depth * round_up(columns.count, kPanel));
  const Buffer<Row> rows(range.count);
  for (int64_t r = 0; r < range.count; ++r) {
    const Position at = x.position(range.first + r);
    rows[r] = {at, nullptr, results.out(at) + columns.first, results.addend(at)};
    if (results.residual) rows[r].addend += columns.first;
  }

  int64_t done = 0;
  do {
    const int64_t depth = std::min(method.depth, x.depth() - done);
    filter.pack(done, depth, columns.first, columns.count, packed);
    for (int64_t j = 0; method.paired && j < columns.count; j += kPanel) {
      pair_rows(packed + j * depth, kPanel, depth, std::min(kPanel, columns.count - j));
    }
    for (int64_t r = 0; depth && r < range.count; ++r) {
      rows[r].found = x.find(rows[r].at, done, depth);
      if (done) rows[r].addend = rows[r].out;
    }
    for (int64_t first = 0; first < range.count; first += kStrip) {
      Strip strip;
      Target target;
      target.bias = !done && results.bias ? results.bias + columns.first : nullptr;
      target.relu = results.relu && done + depth == x.depth();
      target.stream = method.stream;
      Upcoming upcoming;
      for (int64_t i = 0, r = first; i < kStrip; ++i, ++r) {
        if (r >= range.count) {
          strip.row[i] = strip.row[0];
          continue;
        }
        const Row& row = rows[r];
        target.out[i] = row.out, target.addend[i] = row.addend;
        strip.row[i] = row.found ? row.found : copies[i];
        if (!row.found && depth) x.copy(row.at, done, depth, copies[i]);
        if (method.paired) {
          pair_elements(strip.row[i], depth, pairs[i]);
          strip.row[i] = pairs[i];
        }
        if (r + kStrip >= range.count) continue;
        const Row& next = rows[r + kStrip];
        if (next.found) upcoming.add(next.found, depth);
        if (next.addend) upcoming.add(next.addend, columns.count);
        if (!done && !method.stream) upcoming.add(next.out, columns.count);
      }
      multiply(strip, {packed, depth * kPanel}, method.paired ? ceil_div(depth, 2) : depth,
               columns.count, target, upcoming, method.paired);
    }
    done += depth;
  } while (done < x.depth());
  if (method.stream) finish_streaming();
}

// Copies some elements of some windows to the rows of `out`, or pairs each two windows in one row.
void gather(const Windows& x, Range windows, Range elements, bool paired, float* out,
            int64_t step) {
  const float* low = nullptr;
  Position at{};
  for (int64_t k = 0; k < windows.count; ++k) {
    at = k ? x.after(at, windows.first + k) : x.position(windows.first);
    const float* row = paired ? x.find(at, elements.first, elements.count) : nullptr;
    if (!row) x.copy(at, elements.first, elements.count, out + k * step), row = out + k * step;
    if (!paired) continue;
    if (k % 2 == 0) low = row;
    if (k % 2 || k + 1 == windows.count) {
      pair_two_rows(low, k % 2 ? row : nullptr, elements.count, out + k / 2 * step);
    }
  }
}

// One block of the weights' gradient, summed over some of the windows.
void weight_gradient_block(const Windows& x, const Windows& grad, bool paired, Range windows,
                           Range rows, Range columns, float* out) {
  constexpr int64_t kDepth = 128;
  const int64_t left_step = odd_lines(rows.count), right_step = odd_lines(columns.count);
  Buffer<float> left(kDepth * left_step), right(kDepth * right_step);
  out += rows.first * grad.channels + columns.first;
  for (int64_t done = 0; done < windows.count; done += kDepth) {
    int64_t depth = std::min(kDepth, windows.count - done);
    const Range block{windows.first + done, depth};
    gather(x, block, rows, paired, left, left_step);
    gather(grad, block, columns, paired, right, right_step);
    if (paired) depth = ceil_div(depth, 2);
    const auto next_windows = [&](Upcoming& upcoming, int64_t part, int64_t parts) {
      const int64_t next = done + kDepth;
      const int64_t end = std::min(windows.count, next + kDepth * (part + 1) / parts);
      for (int64_t k = next + kDepth * part / parts; k < end; ++k) {
        const Position at = x.position(windows.first + k);
        const float* found = x.find(at, rows.first, rows.count);
        if (found) upcoming.add(found, rows.count);
        upcoming.add(grad.cell(at.item, at.y, at.x) + columns.first, columns.count);
      }
    };
    multiply_matrices({left.data(), 1, left_step}, {right.data(), kPanel, right_step},
                      {rows.count, depth, columns.count}, {out, grad.channels, done > 0}, paired,
                      next_windows);
  }
}

}  // namespace

void convolve_direct(const Windows& x, const Filter& filter, const Results& results, bool paired) {
  const int64_t rows = x.rows(), columns = filter.columns();
  if (rows == 0 || columns == 0) return;
  // Where a line of the window is long, a block is part of one line, and is read in place.
  const int64_t line = x.x.size * x.channels;
  const int64_t depth =
      std::max(kLine, even_part(line >= 256 ? line : x.depth(), kMaxDepth, kLine));
  const bool stream = depth >= x.depth() && rows * columns * 4 >= kStreamBytes &&
                      columns % kLine == 0 && uintptr_t(results.data) % 64 == 0;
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
    convolve_block(x, filter, results, {depth, paired, stream}, part(task / across, height, rows),
                   part(task % across, width, columns));
  });
}

void weight_gradient_direct(const Windows& x, const Windows& grad, float* out, bool paired) {
  const int64_t rows = x.depth(), columns = grad.channels, size = rows * columns;
  if (x.rows() == 0 || size == 0) return void(std::fill_n(out, size, 0.0f));
  const int64_t height = even_part(rows, 288, kStrip), width = even_part(columns, 512, kPanel);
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
