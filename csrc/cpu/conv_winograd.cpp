// 3×3 convolution with a quarter of the multiplications. The map is cut into tiles of 4×4 outputs.
// Transformed, a tile is 36 points, and the layer is one matrix product at each point.
#include <algorithm>

#include "cpu/conv_operands.h"
#include "cpu/winograd.h"

namespace frcnn::cpu {
namespace {

using namespace winograd;

// Up to here, the transformed weights would cost more to store than to use, and never leave the
// cache. Above it, the transformed tiles go through the cache in blocks.
constexpr int64_t kFewTiles = 96;
constexpr int64_t kBlockTiles = 48, kGradientTiles = 256;
constexpr int64_t kWeightRows = 64;  // input channels transformed at a time

// One matrix for each point. The spare line keeps the 36 streams in different cache sets.
struct Points {
  float* data;
  int64_t row_step, step;

  static int64_t step_for(int64_t floats) { return round_up(floats, 2 * kLine) + kLine; }
  float* at(int64_t point, int64_t row = 0) const { return data + point * step + row * row_step; }
  Points from(int64_t point, int64_t row = 0) const { return {at(point, row), row_step, step}; }
};

struct PointBuffer {
  PointBuffer(int64_t rows, int64_t row_step, int64_t count = kPoints)
      : memory(count * Points::step_for(rows * row_step)),
        points{memory.data(), row_step, Points::step_for(rows * row_step)} {}
  Buffer<float> memory;
  Points points;
};

struct Tiles {
  Tiles(const Windows& x, int64_t outputs)
      : down(ceil_div(x.y.extent, kTile)),
        across(ceil_div(x.x.extent, kTile)),
        count(x.batch * down * across),
        work(product_work(double(count + 16) * kPoints * (x.channels + 16) * (outputs + 16))) {}
  Position corner(int64_t tile) const {
    return {tile / across / down, tile / across % down * kTile, tile % across * kTile};
  }
  int64_t down, across, count;
  double work;  // of the whole layer, which decides the threads for each of its steps
};

// Transforms the cells of a map from `at` on into the first row of `out`.
template <class Transform>
void transform_cells(const Windows& map, Position at, const float* zeros, Points out) {
  constexpr int kFrom = Transform::kFrom, kMargin = (kFrom - kTile) / 2;
  const float* cells[kFrom][kFrom];
  for (int y = 0; y < kFrom; ++y) {
    for (int x = 0; x < kFrom; ++x) {
      const float* cell = map.cell(at.item, at.y + y - kMargin, at.x + x - kMargin);
      cells[y][x] = cell ? cell : zeros;
    }
  }
  const int64_t channels = map.channels, ahead = kTile * channels;
  for (int64_t c = 0; c < channels; c += kLanes) {
    transform<Transform>(
        [&](int y, int x) {
          if (x >= kFrom - kTile) prefetch(cells[y][x], c + ahead);
          return load(cells[y][x] + c);
        },
        [&](int y, int x, V value) { store(out.at(y * kSpan + x) + c, value); });
  }
}

// Turns the first row of `in` into `width` channels of a tile's results.
void finish_tile(Points in, const Windows& map, Position at, const Results& results, int64_t first,
                 int64_t width) {
  float* outs[kTile][kTile] = {};
  const float* addends[kTile][kTile] = {};
  for (int y = 0; y < kTile && at.y + y < map.y.extent; ++y) {
    for (int x = 0; x < kTile && at.x + x < map.x.extent; ++x) {
      outs[y][x] = results.out({at.item, at.y + y, at.x + x});
      addends[y][x] = results.addend({at.item, at.y + y, at.x + x});
    }
  }
  const bool rectify = results.relu;
  const int64_t ahead = kTile * results.x_step;
  for (int64_t c = 0; c < width; c += kLanes) {
    const V bias = results.bias ? load(results.bias + first + c) : V{};
    transform<Output>([&](int y, int x) { return load(in.at(y * kSpan + x) + c); },
                      [&](int y, int x, V value) {
                        if (!outs[y][x]) return;
                        prefetch(outs[y][x], first + c + ahead);
                        value += bias;
                        if (addends[y][x]) value += load(addends[y][x] + first + c);
                        store(outs[y][x] + first + c, rectify ? relu(value) : value);
                      });
  }
}

// Transforms up to kWeightRows input channels of one panel of the filter.
void transform_weights(const Filter& filter, int64_t channels, int64_t first_row, int64_t rows,
                       int64_t first_column, int64_t width, Points out) {
  constexpr int64_t kTap = kWeightRows * kPanel + kLine;
  Buffer<float> taps(9 * kTap);
  float* in = taps.data();
  for (int tap = 0; tap < 9; ++tap) {
    filter.pack(tap * channels + first_row, rows, first_column, width, in + tap * kTap);
  }
  for (int64_t k = 0; k < rows; ++k) {
    for (int64_t j = k * kPanel; j < k * kPanel + width; j += kLanes) {
      transform<Weight>([&](int y, int x) { return load(in + (y * 3 + x) * kTap + j); },
                        [&](int y, int x, V value) { store(out.at(y * kSpan + x) + j, value); });
    }
  }
}

// Turns rows of `in` into the same rows of each tap of the weights' gradient.
void finish_weights(Points in, int64_t rows, int64_t width, float* out, int64_t row_step,
                    int64_t tap_step) {
  for (int64_t k = 0; k < rows; ++k, out += row_step) {
    for (int64_t j = 0; j < width; j += kLanes) {
      transform<WeightGradient>(
          [&](int y, int x) { return load(in.at(y * kSpan + x, k) + j); },
          [&](int y, int x, V value) { store(out + (y * 3 + x) * tap_step + j, value); });
    }
  }
}

// The product at one point, for `count` tiles.
void multiply_tiles(const float* in, int64_t in_step, int64_t count, const Panels& weights,
                    int64_t depth, int64_t columns, float* out, int64_t out_step, bool add,
                    Upcoming upcoming = {}) {
  const int64_t strips = ceil_div(count, kStrip);
  for (int64_t s = 0; s < strips; ++s) {
    Strip strip;
    Target target;
    for (int64_t i = 0, row = s * kStrip; i < kStrip; ++i, ++row) {
      strip.row[i] = in + std::min(row, count - 1) * in_step;
      if (row < count) target.out[i] = out + row * out_step;
      if (add) target.addend[i] = target.out[i];
    }
    multiply(strip, weights, depth, columns, target, upcoming.part(s, strips));
  }
}

void convolve_few_tiles(const Windows& x, const Filter& filter, const Results& results,
                        const Tiles& tiles, const float* zeros) {
  const int64_t inputs = x.channels, outputs = filter.columns();
  const PointBuffer in(tiles.count, inputs + kLine);
  parallel_for(tiles.count, tiles.work, [&](int64_t t) {
    transform_cells<Input>(x, tiles.corner(t), zeros, in.points.from(0, t));
  });
  parallel_for(ceil_div(outputs, kPanel), tiles.work, [&](int64_t panel) {
    const int64_t first = panel * kPanel, width = std::min(kPanel, outputs - first);
    const PointBuffer weights(kWeightRows, kPanel), sums(tiles.count, kPanel);
    for (int64_t k = 0; k < inputs; k += kWeightRows) {
      const int64_t depth = std::min(kWeightRows, inputs - k);
      transform_weights(filter, inputs, k, depth, first, width, weights.points);
      for (int p = 0; p < kPoints; ++p) {
        multiply_tiles(in.points.at(p) + k, in.points.row_step, tiles.count,
                       {weights.points.at(p), 0}, depth, width, sums.points.at(p), kPanel, k > 0);
      }
    }
    for (int64_t t = 0; t < tiles.count; ++t) {
      finish_tile(sums.points.from(0, t), x, tiles.corner(t), results, first, width);
    }
  });
}

void convolve_many_tiles(const Windows& x, const Filter& filter, const Results& results,
                         const Tiles& tiles, const float* zeros) {
  const int64_t inputs = x.channels, outputs = filter.columns();
  const int64_t panels = ceil_div(outputs, kPanel), parts = ceil_div(inputs, kWeightRows);
  const PointBuffer weights(panels * inputs, kPanel);
  parallel_for(panels * parts, tiles.work, [&](int64_t task) {
    const int64_t panel = task % panels, k = task / panels * kWeightRows;
    transform_weights(filter, inputs, k, std::min(kWeightRows, inputs - k), panel * kPanel,
                      std::min(kPanel, outputs - panel * kPanel),
                      weights.points.from(0, panel * inputs + k));
  });

  const int64_t blocks = round_up(ceil_div(tiles.count, kBlockTiles), threads_for(tiles.work));
  const int64_t size = round_up(ceil_div(tiles.count, blocks), kStrip);
  parallel_for(ceil_div(tiles.count, size), tiles.work, [&](int64_t block) {
    const int64_t first = block * size, count = std::min(size, tiles.count - first);
    // Each point's product overwrites the previous point's input, which is still in the cache.
    const PointBuffer buffer(size, std::max(inputs, outputs), kPoints + 1);
    const Points in{buffer.points.at(1), inputs, buffer.points.step};
    const Points out{buffer.points.at(0), outputs, buffer.points.step};
    for (int64_t t = 0; t < count; ++t) {
      transform_cells<Input>(x, tiles.corner(first + t), zeros, in.from(0, t));
    }
    for (int p = 0; p < kPoints; ++p) {
      multiply_tiles(in.at(p), inputs, count, {weights.points.at(p), inputs * kPanel}, inputs,
                     outputs, out.at(p), outputs, false,
                     {weights.points.at((p + 1) % kPoints), panels * inputs * kPanel});
    }
    for (int64_t t = 0; t < count; ++t) {
      finish_tile(out.from(0, t), x, tiles.corner(first + t), results, 0, outputs);
    }
  });
}

struct Zeros {
  explicit Zeros(int64_t count) : memory(count) { std::fill_n(memory.data(), count, 0.0f); }
  Buffer<float> memory;
};

}  // namespace

bool suits_winograd(const Windows& x, int64_t outputs) {
  const auto same = [](const Axis& a) {
    return a.size == 3 && a.stride == 1 && a.padding == 1 && a.count == a.extent;
  };
  const auto whole = [](int64_t channels) { return channels > 0 && channels % kLine == 0; };
  return same(x.y) && same(x.x) && !x.items && whole(x.channels) && whole(outputs) &&
         x.rows() >= 64;
}

void convolve_winograd(const Windows& x, const Filter& filter, const Results& results) {
  const Tiles tiles(x, filter.columns());
  const Zeros zeros(x.channels);
  const auto method = tiles.count <= kFewTiles ? convolve_few_tiles : convolve_many_tiles;
  method(x, filter, results, tiles, zeros.memory.data());
}

void weight_gradient_winograd(const Windows& x, const Windows& grad, float* out) {
  const Tiles tiles(x, grad.channels);
  const int64_t inputs = x.channels, outputs = grad.channels;
  const Zeros zeros(std::max(inputs, outputs));
  const int64_t size = ceil_div(tiles.count, ceil_div(tiles.count, kGradientTiles));
  const PointBuffer left(size, Points::step_for(inputs)), right(size, Points::step_for(outputs));
  const auto transform_tiles = [&](int64_t first, int64_t count) {
    parallel_ranges(count, 8, tiles.work, [&](int64_t begin, int64_t end) {
      for (int64_t t = begin; t < end; ++t) {
        const Position at = tiles.corner(first + t);
        transform_cells<Input>(x, at, zeros.memory.data(), left.points.from(0, t));
        transform_cells<OutputGradient>(grad, at, zeros.memory.data(), right.points.from(0, t));
      }
    });
  };

  if (tiles.count <= kFewTiles) {
    transform_tiles(0, tiles.count);
    constexpr int64_t kRows = 24;
    const int64_t down = ceil_div(inputs, kRows);
    return parallel_for(down * ceil_div(outputs, kPanel), tiles.work, [&](int64_t task) {
      const int64_t k = task % down * kRows, j = task / down * kPanel;
      const int64_t rows = std::min(kRows, inputs - k), width = std::min(kPanel, outputs - j);
      const PointBuffer sums(kRows, kPanel);
      for (int p = 0; p < kPoints; ++p) {
        multiply_transposed(left.points.at(p) + k, left.points.row_step, right.points.at(p) + j,
                            right.points.row_step, tiles.count, rows, width, sums.points.at(p),
                            kPanel, false);
      }
      finish_weights(sums.points, rows, width, out + k * outputs + j, outputs, inputs * outputs);
    });
  }

  const PointBuffer sums(inputs, outputs);
  for (int64_t first = 0; first < tiles.count; first += size) {
    const int64_t count = std::min(size, tiles.count - first);
    transform_tiles(first, count);
    parallel_for(kPoints, tiles.work, [&](int64_t p) {
      multiply_transposed(left.points.at(p), left.points.row_step, right.points.at(p),
                          right.points.row_step, count, inputs, outputs, sums.points.at(p), outputs,
                          first > 0);
    });
  }
  parallel_for(inputs / kLine, tiles.work, [&](int64_t task) {
    finish_weights(sums.points.from(0, task * kLine), kLine, outputs, out + task * kLine * outputs,
                   outputs, inputs * outputs);
  });
}

}  // namespace frcnn::cpu
