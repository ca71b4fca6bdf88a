// A map cut into Winograd's tiles, and the transforms between its cells and their points.
#pragma once

#include "cpu/layers/conv_operands.h"
#include "cpu/layers/winograd.h"
#include "cpu/layers/words.h"

namespace frcnn::cpu::winograd {

// One matrix for each point.
struct Points {
  float* data;
  int64_t row_step, step;

  float* at(int64_t point, int64_t row = 0) const { return data + point * step + row * row_step; }
  Points from_point(int64_t point) const { return {at(point), row_step, step}; }
  Points from(int64_t row) const { return {at(0, row), row_step, step}; }
};

struct PointBuffer {
  PointBuffer(int64_t count, int64_t rows, int64_t row_step)
      : memory(count * odd_lines(rows * row_step)),
        points{memory.data(), row_step, odd_lines(rows * row_step)} {}
  Buffer<float> memory;
  Points points;
};

template <class F>
class Tiles {
 public:
  static constexpr int kTile = F::kTile, kSpan = F::kSpan, kPoints = F::kPoints;

  template <class T>
  Tiles(const WindowsOf<T>& x, int64_t outputs)
      : height_(x.y.extent),
        width_(x.x.extent),
        down_(ceil_div(height_, kTile)),
        across_(ceil_div(width_, kTile)),
        count_(x.batch * down_ * across_),
        work_(product_work(double(count_ + 16) * kPoints * (x.channels + 16) * (outputs + 16))),
        zeros_(std::max(x.channels, outputs)) {
    std::fill_n(zeros_.data(), std::max(x.channels, outputs), 0.0f);
  }

  int64_t count() const { return count_; }
  // Of the whole layer. It decides the threads for each of its steps.
  double work() const { return work_; }

  // Calls task(first, end) on blocks of whole strips, which the threads can share evenly.
  template <class Task>
  void for_each_block(int64_t strip, const Task& task) const {
    constexpr int64_t kBlockTiles = 48;
    const int64_t strips = ceil_div(count_, strip);
    const int64_t blocks =
        std::min(strips, round_up(ceil_div(count_, kBlockTiles), threads_for(work_)));
    parallel_for(blocks, work_, [&](int64_t i) {
      task(i * strips / blocks * strip, std::min(count_, (i + 1) * strips / blocks * strip));
    });
  }

  // Transforms a tile of a map, with any margin that the transform takes, into a row of `out`.
  template <class Transform, class T>
  void transform_cells(const WindowsOf<T>& map, int64_t tile, Points out) const {
    constexpr int kFrom = Transform::kFrom, kMargin = (kFrom - kTile) / 2;
    const Position at = corner(tile);
    const T* cells[kFrom][kFrom];
    for (int i = 0; i < kFrom * kFrom; ++i) {
      const T* cell = map.cell(at.item, at.y + i / kFrom - kMargin, at.x + i % kFrom - kMargin);
      cells[i / kFrom][i % kFrom] = cell ? cell : reinterpret_cast<const T*>(zeros_.data());
    }
    const int64_t channels = map.channels, next_tile = kTile * channels;
    for (int64_t c = 0; c < channels; c += kLanes) {
      transform<Transform>(
          [&](int y, int x) {
            prefetch(cells[y][x], c + next_tile);
            return load(cells[y][x] + c);
          },
          [&](int y, int x, V value) { store(out.at(y * kSpan + x) + c, value); });
    }
  }

  // Turns a row of `in` into `width` channels of a tile's results.
  template <class T>
  void finish_tile(int64_t tile, Points in, const ResultsOf<T>& results, int64_t first,
                   int64_t width) const {
    const Position at = corner(tile);
    T* outs[kTile][kTile] = {};
    const T* addends[kTile][kTile] = {};
    for (int i = 0; i < kTile * kTile; ++i) {
      const Position cell{at.item, at.y + i / kTile, at.x + i % kTile};
      if (cell.y >= height_ || cell.x >= width_) continue;
      outs[i / kTile][i % kTile] = results.out(cell);
      addends[i / kTile][i % kTile] = results.addend(cell);
    }
    const bool rectify = results.relu;
    const int64_t next_tile = kTile * results.x_step;
    for (int64_t j = 0, c = first; j < width; j += kLanes, c += kLanes) {
      const V bias = results.bias ? load(results.bias + c) : V{};
      const auto write = [&](int y, int x, V value) {
        if (!outs[y][x]) return;
        prefetch(outs[y][x], c + next_tile);
        value += bias;
        if (addends[y][x]) value += load(addends[y][x] + c);
        store_rounded(outs[y][x] + c, rectify ? relu(value) : value);
      };
      transform<typename F::Output>([&](int y, int x) { return load(in.at(y * kSpan + x) + j); },
                                    write);
    }
  }

 private:
  Position corner(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * kTile, tile % across_ * kTile};
  }

  const int64_t height_, width_, down_, across_, count_;
  const double work_;
  const Buffer<float> zeros_;
};

}  // namespace frcnn::cpu::winograd

namespace frcnn::cpu {

// The transposed x times grad at their first point, in int16. The depth counts tiles. With
// `look_ahead`, it fetches the second point.
void multiply_tiles_int16(winograd::Points x, winograd::Points grad, Sizes sizes, Sums out,
                          bool look_ahead);

}  // namespace frcnn::cpu
