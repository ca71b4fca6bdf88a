// Winograd's method with packed products. A tile's points are transformed in float32, and each is
// then rounded at a scale of its own. In int16 that keeps about as many bits of the result as a
// direct product in bfloat16 does.
#include "cpu/layers/packed_gemm.h"
#include "cpu/layers/winograd_tiles.h"

namespace frcnn::cpu {
namespace {

template <class F, class In, class Out>
void convolve_tiles(const WindowsOf<In>& x, const PackedWeights& weights, int64_t outputs,
                    const ResultsOf<Out>& results) {
  constexpr int kPoints = F::kPoints;
  const winograd::Tiles<F> tiles(x, outputs);
  tiles.for_each_block(kPackedStrip, [&](int64_t first, int64_t end) {
    const int64_t count = end - first, strips = ceil_div(count, kPackedStrip);
    // Each point's products overwrite the rows of the point before, which are still in the cache.
    const int64_t step = round_up(std::max(weights.depth, outputs), kLine), spacing = count | 1;
    const Buffer<int32_t> words((kPoints + 1) * spacing * step);
    const Buffer<RowTerms> terms(kPoints * spacing);
    const PackedRows left{words + spacing * step, terms, step};
    const winograd::Points sums{reinterpret_cast<float*>(words.data()), step, spacing * step};

    const winograd::PointBuffer tile(kPoints, 1, x.channels);
    const float* points[kPoints];
    for (int p = 0; p < kPoints; ++p) points[p] = tile.points.at(p);
    for (int64_t t = 0; t < count; ++t) {
      tiles.template transform_cells<typename F::Input>(x, first + t, tile.points);
      for (int p = 0; p < kPoints; p += F::kSpan) {
        pack_rows(weights.number, points + p, F::kSpan, x.channels, weights.depth,
                  left.from(p * spacing + t), spacing);
      }
    }
    for (int p = 0; p < kPoints; ++p) {
      for (int64_t s = 0; s < strips; ++s) {
        const Range rows = part(s, kPackedStrip, count);
        PackedTarget target;
        Upcoming upcoming;
        for (int i = 0; i < kPackedStrip; ++i) {
          const int64_t t = rows.first + std::min<int64_t>(i, rows.count - 1);
          target.out.set(i, sums.at(p, t));
          if (p + 1 < kPoints) upcoming.add(left.from((p + 1) * spacing + t).words, weights.depth);
          upcoming.add(sums.at(p + 1, t) + weights.depth,
                       std::max<int64_t>(0, outputs - weights.depth));
        }
        add_weights(upcoming, weights, (p + 1) % kPoints, {0, outputs}, s, strips);
        multiply_packed(left.from(p * spacing + rows.first), rows.count, weights, p, {0, outputs},
                        target, upcoming);
      }
    }
    for (int64_t t = 0; t < count; ++t)
      tiles.finish_tile(first + t, sums.from(t), results, 0, outputs);
  });
}

// For int16 columns as long as the rows, from the sums of `count` squares.
FRCNN_INLINE V column_scales(V squares, int64_t count) {
  V scales = squares + count * kTiny;
  for (int i = 0; i < kLanes; ++i) scales[i] = std::sqrt(scales[i]) / kRowLength;
  return scales;
}

FRCNN_INLINE VI two_rows(V low, V high, V factors) {
  const auto rounded = [&](V value) { return VU(fma(value, factors, splat<V>(kRounder))); };
  return VI((rounded(low) & 0xffff) | rounded(high) << 16);
}

// Packs one vector of the columns of a matrix as int16, into out[k * out_step]. Gives their scales.
FRCNN_INLINE V pack_columns(const float* in, int64_t step, int64_t rows, int32_t* out,
                            int64_t out_step) {
  const auto next = [&](int64_t k) { return k + 1 < rows ? load(in + (k + 1) * step) : V{}; };
  V even{}, odd{};
  for (int64_t k = 0; k < rows; k += 2) {
    even = fma(load(in + k * step), load(in + k * step), even), odd = fma(next(k), next(k), odd);
  }
  const V scales = column_scales(even + odd, rows), factors = 1 / scales;
  for (int64_t k = 0; k < rows; k += 2, out += out_step) {
    store(out, two_rows(load(in + k * step), next(k), factors));
  }
  return scales;
}

// One panel of a filter that may change, packed as int16.
template <class F>
void pack_panel(const Filter& filter, int64_t inputs, int64_t first, const PackedWeights& out) {
  constexpr int kPoints = F::kPoints;
  const int64_t width = std::min(kPanel, filter.columns() - first),
                tap = odd_lines(inputs * kPanel);
  const Buffer<float> taps(9 * tap);
  for (int t = 0; t < 9; ++t) filter.pack(t * inputs, inputs, first, width, taps + t * tap);
  const int64_t padded = out.panels * kPackedPanel;
  for (int64_t j = 0, column = first; j < width; j += kLanes, column += kLanes) {
    // Transforming twice costs less than keeping the points until their scales are known.
    const auto points_of = [&](int64_t k, const auto& use) {
      winograd::transform<typename F::Weight>(
          [&](int y, int x) { return load(taps + (y * 3 + x) * tap + k * kPanel + j); },
          [&](int y, int x, V value) { use(y * F::kSpan + x, value); });
    };
    V factors[kPoints] = {};
    for (int64_t k = 0; k < inputs; ++k) {
      points_of(k, [&](int p, V value) { factors[p] = fma(value, value, factors[p]); });
    }
    for (int p = 0; p < kPoints; ++p) {
      const V scale = column_scales(factors[p], inputs);
      store(const_cast<float*>(out.terms) + p * 2 * padded + column, scale);
      factors[p] = 1 / scale;
    }
    const int64_t within = column % kPackedPanel;
    int32_t* words = const_cast<int32_t*>(panel_words(out, 0, column - within)) + within;
    for (int64_t k = 0; k < inputs; k += 2, words += kPackedPanel) {
      V low[kPoints];
      points_of(k, [&](int p, V value) { low[p] = value; });
      points_of(k + 1, [&](int p, V value) {
        prefetch(words + p * out.part_step, 2 * kPackedPanel);
        store(words + p * out.part_step, two_rows(low[p], value, factors[p]));
      });
    }
  }
}

template <class F>
void pack_and_convolve(const Windows& x, const Filter& filter, const Results& results) {
  const int64_t outputs = filter.columns(), panels = ceil_div(outputs, kPackedPanel);
  const int64_t depth = x.channels / 2, step = odd_lines(panels * depth * kPackedPanel);
  const Buffer<int32_t> words(F::kPoints * step);
  const Buffer<float> terms(F::kPoints * 2 * panels * kPackedPanel);
  const PackedWeights weights{Number::kInt16, words, terms, F::kPoints, panels, depth, step};
  parallel_ranges(outputs, kPanel, 4.0 * x.channels * outputs, [&](int64_t first, int64_t) {
    pack_panel<F>(filter, x.channels, first, weights);
  });
  convolve_tiles<F>(x, weights, outputs, results);
}

}  // namespace

template <class In, class Out>
void convolve_packed_tiles(const WindowsOf<In>& x, const PackedWeights& weights, int64_t tile,
                           int64_t outputs, const ResultsOf<Out>& results) {
  if (tile == 4) return convolve_tiles<winograd::F<4>>(x, weights, outputs, results);
  convolve_tiles<winograd::F<6>>(x, weights, outputs, results);
}

#define FRCNN_TILES(In, Out)                                                               \
  template void convolve_packed_tiles(const WindowsOf<In>&, const PackedWeights&, int64_t, \
                                      int64_t, const ResultsOf<Out>&);
FRCNN_TILES(float, float)
FRCNN_TILES(float, BFloat16)
FRCNN_TILES(BFloat16, float)
FRCNN_TILES(BFloat16, BFloat16)

void multiply_tiles_int16(winograd::Points x, winograd::Points grad, Sizes sizes, Sums out,
                          bool look_ahead) {
  const int64_t depth = ceil_div(sizes.depth, 2), panels = ceil_div(sizes.columns, kPackedPanel);
  const Buffer<int32_t> right(panels * depth * kPackedPanel);
  const Buffer<float> terms(2 * panels * kPackedPanel);
  for (int64_t j = 0; j < sizes.columns; j += kLanes) {
    int32_t* words = right + (j - j % kPackedPanel) * depth + j % kPackedPanel;
    store(terms + j, pack_columns(grad.data + j, grad.row_step, sizes.depth, words, kPackedPanel));
  }
  const PackedWeights weights{Number::kInt16, right, terms, 1, panels, depth, 0};

  // The input's columns become the rows of the left factor, a cache line of them at a time.
  const int64_t step = round_up(depth, kLanes), strips = sizes.rows / kPackedStrip;
  const Buffer<int32_t> columns(step * kLanes), words(kLine * step);
  std::fill_n(columns.data(), step * kLanes, 0);
  RowTerms row_terms[kLine];
  for (int64_t s = 0; s < strips; ++s) {
    const int64_t first = s * kPackedStrip;
    for (int64_t j = 0; first % kLine == 0 && j < kLine; j += kLanes) {
      const V scales = pack_columns(x.data + first + j, x.row_step, sizes.depth, columns, kLanes);
      for (int i = 0; i < kLanes; ++i) row_terms[j + i] = {scales[i], 0};
      for (int64_t k = 0; k < step; k += kLanes) {
        V block[kLanes];
        for (int i = 0; i < kLanes; ++i) block[i] = V(load(columns + (k + i) * kLanes));
        transpose(block);
        for (int i = 0; i < kLanes; ++i) store(words + (j + i) * step + k, VI(block[i]));
      }
    }
    PackedTarget target;
    Upcoming upcoming;
    for (int i = 0; i < kPackedStrip; ++i) {
      float* row = out.data + (first + i) * out.row_step;
      target.out.set(i, row);
      if (out.add) target.addend.set(i, row);
      if (s + 1 < strips) upcoming.add(row + kPackedStrip * out.row_step, sizes.columns);
    }
    for (const winograd::Points& points : {x, grad}) {
      const int64_t share = sizes.depth * points.row_step / strips;
      if (look_ahead) upcoming.add(points.at(1) + s * share, share);
    }
    multiply_packed(PackedRows{words, row_terms, step}.from(first % kLine), kPackedStrip, weights,
                    0, {0, sizes.columns}, target, upcoming);
  }
}

void convolve_winograd_int16(const Windows& x, const Filter& filter, const Results& results) {
  if (large_tiles_pay(x, filter.columns()))
    return pack_and_convolve<winograd::F<6>>(x, filter, results);
  pack_and_convolve<winograd::F<4>>(x, filter, results);
}

}  // namespace frcnn::cpu
