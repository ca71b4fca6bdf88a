// Convolution with packed weights, as a blocked matrix product.
#include "cpu/layers/packed_gemm.h"

namespace frcnn::cpu {
namespace {

constexpr int64_t kMaxRows = 512;

// The columns whose weights stay in the L2 cache. Rows of float32 cost the most to read again.
int64_t group_columns(const PackedWeights& w) {
  const int64_t words = (w.number == Number::kFloat32 ? 152 : 64) << 10;
  return std::max<int64_t>(1, words / w.depth / kPackedPanel) * kPackedPanel;
}

class RowBuffer {
 public:
  RowBuffer(int64_t count, int64_t depth)
      : step_(round_up(depth, kLine) | kLine), words_(count * step_), terms_(count) {}
  PackedRows from(int64_t row) const { return PackedRows{words_, terms_, step_}.from(row); }

 private:
  int64_t step_;
  Buffer<int32_t> words_;
  Buffer<RowTerms> terms_;
};

// Some rows by some columns of the direct product.
template <class In, class Out>
class Block {
 public:
  Block(const WindowsOf<In>& x, const PackedWeights& weights, const ResultsOf<Out>& results,
        bool stream, Range rows, Range columns)
      : x_(x),
        weights_(weights),
        results_(results),
        stream_(stream),
        count_(rows.count),
        columns_(columns),
        each_(weights.depth * per_word(weights.number)),
        group_(even_part(columns.count, group_columns(weights), kPackedPanel)),
        kept_(group_ < columns.count),
        left_(kept_ ? count_ : kPackedStrip, weights.depth),
        rows_(count_),
        copies_(kPackedStrip * odd_lines(each_)),
        partial_(weights.parts > 1 ? count_ * odd_lines(columns.count) : 0) {
    for (int64_t r = 0; r < count_; ++r) {
      const Position at = r ? x.after(rows_[r - 1].at, rows.first + r) : x.position(rows.first);
      rows_[r] = {at, nullptr, results.out(at), results.addend(at)};
    }
  }

  void run() const {
    const int64_t groups = ceil_div(columns_.count, group_),
                  strips = ceil_div(count_, kPackedStrip);
    for (int64_t p = 0; p < weights_.parts; ++p) {
      const Range elements = part(p, each_, x_.depth());
      for (int64_t r = 0; r < count_; ++r) {
        rows_[r].found = x_.find(rows_[r].at, elements.first, elements.count);
      }
      for (int64_t g = 0; g < groups; ++g) {
        for (int64_t s = 0; s < strips; ++s) {
          const Range rows = part(s, kPackedStrip, count_);
          const PackedRows left = left_.from(kept_ ? rows.first : 0);
          if (g == 0) pack(rows, elements, left);
          Upcoming upcoming;
          if (s + 1 < strips) add_rows(upcoming, part(s + 1, kPackedStrip, count_), p, g);
          if (const int64_t next = p * groups + g + 1; next < weights_.parts * groups) {
            add_weights(upcoming, weights_, next / groups, group(next % groups), s, strips);
          }
          multiply_packed(left, rows.count, weights_, p, group(g), target(rows, p, group(g)),
                          upcoming);
        }
      }
    }
    if (stream_) finish_streaming();
  }

 private:
  struct Row {
    Position at;
    const In* found;
    Out* out;
    const Out* addend;
  };

  Range group(int64_t index) const {
    const Range within = part(index, group_, columns_.count);
    return {columns_.first + within.first, within.count};
  }

  // Where the sums of the parts so far are.
  float* partial(int64_t row, int64_t column) const {
    return partial_ + row * odd_lines(columns_.count) + (column - columns_.first);
  }

  void pack(Range rows, Range elements, PackedRows out) const {
    const auto pack_all = [&](const auto* const* from) {
      pack_rows(weights_.number, from, int(rows.count), elements.count, weights_.depth, out);
    };
    const Row* row = rows_ + rows.first;
    const In* found[kPackedStrip];
    bool together = true;
    for (int64_t i = 0; i < rows.count; ++i) together &= bool(found[i] = row[i].found);
    if (together) return pack_all(found);
    float* copies[kPackedStrip];
    for (int64_t i = 0; i < rows.count; ++i) {
      copies[i] = copies_ + i * odd_lines(each_);
      x_.copy(row[i].at, elements.first, elements.count, copies[i]);
    }
    pack_all(copies);
  }

  PackedTarget target(Range rows, int64_t p, Range columns) const {
    const bool first = p == 0, last = p + 1 == weights_.parts;
    PackedTarget target;
    target.bias = first && results_.bias ? results_.bias + columns.first : nullptr;
    target.relu = last && results_.relu;
    target.stream = last && stream_;
    for (int i = 0; i < kPackedStrip; ++i) {
      const int64_t r = rows.first + std::min<int64_t>(i, rows.count - 1);
      if (!first) target.addend.set(i, partial(r, columns.first));
      if (first && results_.residual) target.addend.set(i, rows_[r].addend + columns.first);
      if (!last) target.out.set(i, partial(r, columns.first));
      if (last) target.out.set(i, rows_[r].out + columns.first);
    }
    return target;
  }

  // What some rows will read and write for a part and a group of columns.
  void add_rows(Upcoming& upcoming, Range rows, int64_t p, int64_t g) const {
    const Range columns = group(g);
    for (int64_t r = rows.first; r < rows.first + rows.count; ++r) {
      const Row& row = rows_[r];
      if (g > 0) upcoming.add(left_.from(r).words, weights_.depth);
      if (g == 0 && row.found) upcoming.add(row.found, part(p, each_, x_.depth()).count);
      if (p == 0 && row.addend) upcoming.add(row.addend + columns.first, columns.count);
      if (weights_.parts > 1) upcoming.add(partial(r, columns.first), columns.count);
      if (p + 1 == weights_.parts && !stream_) upcoming.add(row.out + columns.first, columns.count);
    }
  }

  const WindowsOf<In>& x_;
  const PackedWeights& weights_;
  const ResultsOf<Out>& results_;
  const bool stream_;
  const int64_t count_;
  const Range columns_;
  const int64_t each_, group_;  // elements in a part, and columns in a group
  const bool kept_;             // whether later groups need the packed rows
  const RowBuffer left_;
  const Buffer<Row> rows_;
  const Buffer<float> copies_, partial_;
};

template <class In, class Out>
void convolve_blocks(const WindowsOf<In>& x, const PackedWeights& weights, int64_t columns,
                     const ResultsOf<Out>& results) {
  const int64_t rows = x.rows();
  if (rows == 0) return;
  const bool stream = rows * columns * int64_t(sizeof(Out)) >= kStreamBytes &&
                      columns % kPackedPanel == 0 && uintptr_t(results.data) % 64 == 0;
  const double work =
      product_work(double(rows + 32) * (columns + 32) * (weights.parts * weights.depth + 16));
  // Each block packs its rows again, and reads its weights again. Few rows are split by columns.
  const int64_t threads = threads_for(work);
  int64_t down = ceil_div(rows, kMaxRows);
  if (threads > 1) down = std::max(down, std::min(2 * threads, rows / 128));
  const int64_t width =
      even_part(columns, ceil_div(columns, ceil_div(threads, down)), kPackedPanel);
  if (down > threads) down = round_up(down, threads);
  const int64_t height = round_up(ceil_div(rows, down), kPackedStrip);
  const int64_t across = ceil_div(columns, width);
  parallel_for(ceil_div(rows, height) * across, work, [&](int64_t task) {
    Block(x, weights, results, stream, part(task / across, height, rows),
          part(task % across, width, columns))
        .run();
  });
}

template <class In, class Out>
void convolve_typed(const PackedConvArgs& l) {
  Out* out = static_cast<Out*>(l.out);
  const Items items(l);
  items.clear_others(out, l.out_height() * l.out_width() * l.outputs);
  const auto x = items.input_windows(static_cast<const In*>(l.x));
  const auto results = layer_results(l, out, l.bias, static_cast<const Out*>(l.residual));
  if (l.tile == 0) return convolve_blocks(x, l.weights, l.outputs, results);
  convolve_packed_tiles(x, l.weights, l.tile, l.outputs, results);
}

}  // namespace

void convolve_packed(const PackedConvArgs& l) {
  const FloatMode mode(FloatMode::kFlushSubnormals);
  const auto with_type = [](DType type, const auto& use) {
    type == DType::kBFloat16 ? use(BFloat16{}) : use(float{});
  };
  with_type(l.x_type, [&](auto in) {
    with_type(l.out_type, [&](auto out) { convolve_typed<decltype(in), decltype(out)>(l); });
  });
}

FRCNN_CPU_KERNEL(convolve_packed)

}  // namespace frcnn::cpu
