// 3×3 convolution with a quarter or a fifth of the multiplications. The map is cut into tiles of
// 4×4 or 6×6 outputs. Transformed, a tile is 36 or 64 points, and the layer is one matrix product
// at each point.
#include "cpu/layers/winograd_tiles.h"

namespace frcnn::cpu {
namespace {

using winograd::PointBuffer, winograd::Points, winograd::transform;
using Small = winograd::F<4>;
using Large = winograd::F<6>;

// With few tiles the transformed weights cost more to store than to use, so they never leave the
// cache. With more, it is the transformed tiles that go through the cache in blocks.
constexpr int64_t kFewTiles = 96;
constexpr int64_t kGradientTiles = 144;
constexpr int64_t kWeightRows = 64;  // Input channels that are transformed at a time.

template <class F>
class Tiling {
 public:
  Tiling(const Windows& x, int64_t outputs)
      : x_(x),
        tiles_(x, outputs),
        inputs_(x.channels),
        outputs_(outputs),
        count_(tiles_.count()),
        work_(tiles_.work()) {}

  int64_t count() const { return count_; }

  void convolve_few(const Filter& filter, const Results& results) const {
    const PointBuffer in(kPoints, count_, odd_lines(inputs_));
    parallel_for(count_, work_, [&](int64_t t) { transform_input(t, in.points.from(t)); });
    parallel_ranges(outputs_, kPanel, work_, [&](int64_t first, int64_t end) {
      const PointBuffer weights(kPoints, kWeightRows, kPanel), sums(kPoints, count_, kPanel);
      for (int64_t k = 0; k < inputs_; k += kWeightRows) {
        transform_weights(filter, k, first, weights.points);
        for (int p = 0; p < kPoints; ++p) {
          multiply_matrices({in.points.at(p) + k, in.points.row_step, 1}, {weights.points.at(p), 0},
                            {count_, std::min(kWeightRows, inputs_ - k), end - first},
                            {sums.points.at(p), kPanel, k > 0});
        }
      }
      for (int64_t t = 0; t < count_; ++t) {
        tiles_.finish_tile(t, sums.points.from(t), results, first, end - first);
      }
    });
  }

  void convolve_many(const Filter& filter, const Results& results) const {
    const int64_t panels = ceil_div(outputs_, kPanel);
    const PointBuffer weights(kPoints, panels * inputs_, kPanel);
    parallel_for(panels * ceil_div(inputs_, kWeightRows), work_, [&](int64_t task) {
      const int64_t panel = task % panels, k = task / panels * kWeightRows;
      transform_weights(filter, k, panel * kPanel, weights.points.from(panel * inputs_ + k));
    });

    tiles_.for_each_block(kStrip, [&](int64_t first, int64_t end) {
      // Each point's product overwrites the previous point's input, which is still in the cache.
      const PointBuffer buffer(kPoints + 1, end - first, std::max(inputs_, outputs_));
      const Points in{buffer.points.at(1), inputs_, buffer.points.step};
      const Points out{buffer.points.at(0), outputs_, buffer.points.step};
      for (int64_t t = first; t < end; ++t) transform_input(t, in.from(t - first));
      for (int p = 0; p < kPoints; ++p) {
        const auto next_weights = [&](Upcoming& upcoming, int64_t part, int64_t parts) {
          const int64_t share = panels * inputs_ * kPanel / parts;
          upcoming.add(weights.points.at((p + 1) % kPoints) + part * share, share);
        };
        multiply_matrices({in.at(p), inputs_, 1}, {weights.points.at(p), inputs_ * kPanel},
                          {end - first, inputs_, outputs_}, {out.at(p), outputs_, false}, false,
                          next_weights);
      }
      for (int64_t t = first; t < end; ++t)
        tiles_.finish_tile(t, out.from(t - first), results, 0, outputs_);
    });
  }

  void weight_gradient_few(const Windows& grad, float* out) const {
    constexpr int64_t kRows = 4 * kStrip;
    const Factors factors(*this, count_);
    transform_factors(grad, 0, count_, factors);
    const int64_t down = ceil_div(inputs_, kRows);
    parallel_for(down * ceil_div(outputs_, kPanel), work_, [&](int64_t task) {
      const int64_t k = task % down * kRows, j = task / down * kPanel;
      const int64_t rows = std::min(kRows, inputs_ - k), width = std::min(kPanel, outputs_ - j);
      const PointBuffer sums(kPoints, kRows, kPanel);
      for (int p = 0; p < kPoints; ++p) {
        multiply_matrices(factors.left(p, k), factors.right(p, j), {rows, count_, width},
                          {sums.points.at(p), kPanel, false});
      }
      finish_weights(sums.points, rows, width, out + k * outputs_ + j);
    });
  }

  void weight_gradient_many(const Windows& grad, float* out, bool int16) const {
    const int64_t size = ceil_div(count_, ceil_div(count_, kGradientTiles));
    const Factors factors(*this, size);
    const PointBuffer sums(kPoints, inputs_, outputs_);
    for (int64_t first = 0; first < count_; first += size) {
      const int64_t count = std::min(size, count_ - first);
      transform_factors(grad, first, count, factors);
      const int64_t run = std::max(1, kPoints / (4 * threads_for(work_)));
      parallel_ranges(kPoints, run, work_, [&](int64_t begin, int64_t end) {
        for (int64_t p = begin; p < end; ++p) {
          const Sizes sizes{inputs_, count, outputs_};
          const Sums to{sums.points.at(p), outputs_, first > 0};
          if (int16) {
            multiply_tiles_int16(factors.x.points.from_point(p), factors.grad.points.from_point(p),
                                 sizes, to, p + 1 < end);
            continue;
          }
          const auto next_factors = [&](Upcoming& upcoming, int64_t part, int64_t parts) {
            for (const Points& points : {factors.x.points, factors.grad.points}) {
              const int64_t share = count * points.row_step / parts;
              if (p + 1 < end) upcoming.add(points.at(p + 1) + part * share, share);
            }
          };
          multiply_matrices(factors.left(p, 0), factors.right(p, 0), sizes, to, false,
                            next_factors);
        }
      });
    }
    parallel_ranges(inputs_, kLine, work_, [&](int64_t first, int64_t end) {
      finish_weights(sums.points.from(first), end - first, outputs_, out + first * outputs_);
    });
  }

 private:
  static constexpr int kSpan = F::kSpan, kPoints = F::kPoints;

  // Transformed tiles of the input and of the output's gradient. Their product sums over tiles.
  struct Factors {
    Factors(const Tiling& tiling, int64_t count)
        : x(kPoints, count, odd_lines(tiling.inputs_)),
          grad(kPoints, count, odd_lines(tiling.outputs_)) {}
    Matrix left(int64_t p, int64_t k) const { return {x.points.at(p) + k, 1, x.points.row_step}; }
    Panels right(int64_t p, int64_t j) const {
      return {grad.points.at(p) + j, kPanel, grad.points.row_step};
    }
    PointBuffer x, grad;
  };

  void transform_input(int64_t tile, Points out) const {
    tiles_.template transform_cells<typename F::Input>(x_, tile, out);
  }

  void transform_factors(const Windows& grad, int64_t first, int64_t count,
                         const Factors& out) const {
    parallel_ranges(count, 8, work_, [&](int64_t begin, int64_t end) {
      for (int64_t t = begin; t < end; ++t) {
        transform_input(first + t, out.x.points.from(t));
        tiles_.template transform_cells<typename F::OutputGradient>(grad, first + t,
                                                                    out.grad.points.from(t));
      }
    });
  }

  // Transforms kWeightRows input channels of one panel of the filter, or as many as there are.
  void transform_weights(const Filter& filter, int64_t first_row, int64_t first_column,
                         Points out) const {
    constexpr int64_t kTap = odd_lines(kWeightRows * kPanel);
    const int64_t rows = std::min(kWeightRows, inputs_ - first_row);
    const int64_t width = std::min(kPanel, outputs_ - first_column);
    const Buffer<float> taps(9 * kTap);
    float* in = taps.data();
    for (int tap = 0; tap < 9; ++tap) {
      filter.pack(tap * inputs_ + first_row, rows, first_column, width, in + tap * kTap);
    }
    for (int64_t k = 0; k < rows; ++k) {
      for (int64_t j = k * kPanel; j < k * kPanel + width; j += kLanes) {
        transform<typename F::Weight>(
            [&](int y, int x) { return load(in + (y * 3 + x) * kTap + j); },
            [&](int y, int x, V value) { store(out.at(y * kSpan + x) + j, value); });
      }
    }
  }

  // Turns rows of `in` into the same rows of each tap of the weights' gradient.
  void finish_weights(Points in, int64_t rows, int64_t width, float* out) const {
    const int64_t tap = inputs_ * outputs_;
    for (int64_t k = 0; k < rows; ++k, out += outputs_) {
      for (int64_t j = 0; j < width; j += kLanes) {
        transform<typename F::WeightGradient>(
            [&](int y, int x) { return load(in.at(y * kSpan + x, k) + j); },
            [&](int y, int x, V value) { store(out + (y * 3 + x) * tap + j, value); });
      }
    }
  }

  const Windows& x_;
  const winograd::Tiles<F> tiles_;
  const int64_t inputs_, outputs_, count_;
  const double work_;
};

}  // namespace

// Large tiles save products, but their weights take longer to transform, and they waste more at the
// edges and round less well.
bool large_tiles_pay(const Windows& x, int64_t outputs) {
  const auto cost = [&](int64_t tile) {
    const int64_t tiles = x.batch * ceil_div(x.y.extent, tile) * ceil_div(x.x.extent, tile);
    return (tiles + 64) * (tile + 2) * (tile + 2);
  };
  return std::min(x.channels, outputs) >= 64 && 20 * cost(6) < 19 * cost(4);
}

bool suits_winograd(const Windows& x, int64_t outputs) {
  const auto same = [](const Axis& a) {
    return a.size == 3 && a.stride == 1 && a.padding == 1 && a.count == a.extent;
  };
  return same(x.y) && same(x.x) && !x.items && x.channels % kLine == 0 && outputs % kLine == 0 &&
         x.rows() >= 64;
}

void convolve_winograd(const Windows& x, const Filter& filter, const Results& results) {
  const int64_t outputs = filter.columns();
  if (large_tiles_pay(x, outputs)) return Tiling<Large>(x, outputs).convolve_many(filter, results);
  const Tiling<Small> tiling(x, outputs);
  if (tiling.count() <= kFewTiles) return tiling.convolve_few(filter, results);
  tiling.convolve_many(filter, results);
}

void weight_gradient_winograd(const Windows& x, const Windows& grad, float* out, bool int16) {
  const int64_t outputs = grad.channels;
  if (large_tiles_pay(x, outputs))
    return Tiling<Large>(x, outputs).weight_gradient_many(grad, out, int16);
  const Tiling<Small> tiling(x, outputs);
  if (tiling.count() <= kFewTiles / 2) return tiling.weight_gradient_few(grad, out);
  tiling.weight_gradient_many(grad, out, int16);
}

}  // namespace frcnn::cpu
