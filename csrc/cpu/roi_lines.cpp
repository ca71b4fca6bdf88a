#include "cpu/roi_lines.h"

namespace frcnn::cpu {
namespace {

// A channels-last map counts as one plane, with `step` columns and bins in place of each.
struct Planes {
  int64_t count, step, bins;

  explicit Planes(const RoiAlignArgs& x)
      : count(x.channels_last ? 1 : x.channels),
        step(x.channels_last ? x.channels : 1),
        bins(x.pooled_w * step) {}
};

// The columns that a RoI touches, packed together, and its column taps into those.
struct Columns {
  struct Run {
    int64_t first, count, packed;
  };
  std::vector<Run> runs;
  std::vector<Tap> taps;  // `count` for each bin in turn
  int64_t first_bin, end_bin, count, width;

  void assign(const AxisTaps& x, int64_t step) {
    first_bin = x.first_bin * step, end_bin = x.end_bin * step, count = x.count;
    taps.resize((end_bin - first_bin) * count);
    runs.clear();
    Run run{x.first * step, 0, 0};
    const bool inverted = x.of(x.first_bin)->at > x.of(x.end_bin - 1)->at;
    for (int i = x.first_bin; i < x.end_bin; ++i) {
      const int bin = inverted ? x.first_bin + x.end_bin - 1 - i : i;
      for (int k = 0; k < count; ++k) {
        const Tap tap = x.of(bin)[k];
        if (tap.at * step >= run.first + run.count + 16 * step) {
          runs.push_back(run);
          run = {tap.at * step, 0, run.packed + run.count};
        }
        const int64_t within = tap.at * step - run.first;
        run.count = std::max(run.count, within + step);
        for (int64_t c = 0; c < step; ++c) {
          taps[((bin - x.first_bin) * step + c) * count + k] = {int32_t(run.packed + within + c),
                                                                tap.weight};
        }
      }
    }
    runs.push_back(run);
    width = run.packed + run.count;
  }

  // Of a line's packed columns. It has room for a vector at any of them.
  int64_t stride() const { return round_up(width, kLanes) + kLanes; }
};

// Up to this many columns are not worth a vector, which would reach into a second cache line.
constexpr int64_t kShortRun = 3;

// Four of a line's row taps. A last one is repeated at weight zero.
template <class T>
struct Rows {
  const T* rows[4];
  float weights[4];

  FRCNN_INLINE Rows(const T* plane, int64_t width, const AxisTaps& y, int bin, int first) {
    for (int k = 0; k < 4; ++k) {
      const Tap tap = y.of(bin)[std::min(first + k, y.count - 1)];
      rows[k] = plane + tap.at * width, weights[k] = first + k < y.count ? tap.weight : 0;
    }
  }
};

// Adds the rows to a line, or starts it with them. The next rows lie where no hardware prefetcher
// looks, so they are asked for on the way.
template <bool kStart, class T>
FRCNN_INLINE void blend_rows(const Rows<T> own, const Rows<T> next, const Columns& columns,
                             float* line) {
  for (const Columns::Run run : columns.runs) {
    const auto blend = [&](int64_t i, auto sum, const auto& read) {
      for (int k = 0; k < 4; ++k) {
        __builtin_prefetch(next.rows[k] + run.first + i);
        sum = fma(read(own.rows[k] + run.first + i), splat<decltype(sum)>(own.weights[k]), sum);
      }
      return sum;
    };
    float* to = line + run.packed;
    if (run.count <= kShortRun) {
      for (int64_t i = 0; i < run.count; ++i) {
        to[i] = blend(i, kStart ? 0.0f : to[i], [](const T* p) { return to_float(*p); });
      }
      continue;
    }
    int64_t i = 0;
    for (; i + kLanes <= run.count; i += kLanes) {
      store(to + i, blend(i, kStart ? V{} : load(to + i), [](const T* p) { return load(p); }));
    }
    if (const int64_t rest = run.count - i) {
      store(to + i,
            blend(i, kStart ? V{} : load(to + i), [&](const T* p) { return load(p, rest); }));
    }
  }
}

template <class T>
void pool_lines(const RoiAlignArgs& x, const RoiTaps& roi, const Columns& columns, int64_t begin,
                int64_t end, bool stream) {
  const Planes planes(x);
  const Map<const T> map(x, roi.group);
  const AxisTaps y = roi.y;
  const int64_t width = map.width * planes.step, stride = columns.stride();
  const Buffer<float> lines(kLanes * stride), pooled(kLanes * planes.bins + kLanes);
  const Buffer<V> cells(stride), bins(planes.bins + kLanes);
  std::fill_n(lines.data(), kLanes * stride, 0.0f);
  std::fill_n(bins.data(), planes.bins + kLanes, V{});
  int64_t plane = begin / x.pooled_h;
  int bin = int(begin % x.pooled_h);
  const auto rows = [&](int64_t of_plane, int of_bin, int first) {
    return Rows<T>(map.data + of_plane * map.height * width, width, y, of_bin, first);
  };
  for (int64_t first = begin; first < end; first += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, end - first);
    for (float* line = lines; line < lines + lanes * stride; line += stride) {
      const bool on_map = bin >= y.first_bin && bin < y.end_bin;
      if (!on_map) std::fill_n(line, columns.width, 0.0f);
      for (int k = 0; on_map && k < y.count; k += 4) {
        const Rows<T> next = k + 4 < y.count ? rows(plane, bin, k + 4)
                             : bin + 1 < y.end_bin
                                 ? rows(plane, bin + 1, 0)
                                 : rows(std::min(plane + 1, planes.count - 1), y.first_bin, 0);
        k == 0 ? blend_rows<true>(rows(plane, bin, k), next, columns, line)
               : blend_rows<false>(rows(plane, bin, k), next, columns, line);
      }
      if (++bin == x.pooled_h) bin = 0, ++plane;
    }
    to_cells(lines.data(), stride, kLanes, round_up(columns.width, kLanes), cells.data());
    with_tap_count(int(columns.count), [&](auto fixed) {
      const int64_t count = fixed.value ? fixed.value : columns.count;
      const Tap* tap = columns.taps.data();
      for (V *to = bins + columns.first_bin, *last = bins + columns.end_bin; to < last; ++to) {
        V sum{};
        for (int64_t k = 0; k < count; ++k, ++tap) {
          sum = fma(cells[tap->at], splat<V>(tap->weight), sum);
        }
        *to = sum;
      }
    });
    to_planes(bins.data(), planes.bins, pooled);
    write_out(
        static_cast<T*>(x.pooled) + (roi.row * planes.count * x.pooled_h + first) * planes.bins,
        pooled, lanes * planes.bins, stream);
  }
}

FRCNN_INLINE void add_line(const float* line, float weight, const Columns& columns, float* row) {
  for (const Columns::Run run : columns.runs) {
    const float* from = line + run.packed;
    float* to = row + run.first;
    if (run.count <= kShortRun) {
      for (int64_t i = 0; i < run.count; ++i) to[i] = fma(from[i], weight, to[i]);
    } else {
      add_scaled(from, splat<V>(weight), run.count, to);
    }
  }
}

// Rows [first, end) of some planes of one map.
struct Band {
  int64_t group, first_plane, planes, first, end;
};

// Adds a RoI's gradient to the band's sums, whose rows have this width.
template <class T>
void spread_lines(const RoiAlignArgs& x, const RoiTaps& roi, const Columns& columns,
                  const Band& band, int64_t width, float* sums) {
  const Planes planes(x);
  const AxisTaps y = roi.y;
  int first_bin = y.first_bin, end_bin = y.end_bin;
  const auto misses = [&](int bin) {
    return y.of(bin)->at >= band.end || y.of(bin)[y.count - 1].at < band.first;
  };
  while (first_bin < end_bin && misses(first_bin)) ++first_bin;
  while (first_bin < end_bin && misses(end_bin - 1)) --end_bin;
  const int64_t height = end_bin - first_bin, total = band.planes * height;
  if (total == 0) return;
  const int64_t stride = round_up(columns.width, kLanes), room = round_up(planes.bins, kLanes);
  const Buffer<float> lines(kLanes * stride + kLanes), grads(kLanes * room);
  const Buffer<V> cells(stride + kLanes), bins(room);
  for (int64_t first = 0; first < total; first += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, total - first);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t plane = band.first_plane + (first + lane) / height;
      const int64_t line =
          (roi.row * planes.count + plane) * x.pooled_h + first_bin + (first + lane) % height;
      const T* grad = static_cast<const T*>(x.pooled) + line * planes.bins;
      for (int64_t i = 0; i < room; i += kLanes) {
        store(grads + lane * room + i, load(grad + i, planes.bins - i));
      }
    }
    to_cells(grads.data(), room, lanes, room, bins.data());
    std::fill_n(cells.data(), stride, V{});
    const Tap* tap = columns.taps.data();
    for (int64_t bin = columns.first_bin, last = columns.end_bin; bin < last; ++bin) {
      const V grad = bins[bin];
      for (const Tap* end = tap + columns.count; tap < end; ++tap) {
        cells[tap->at] = fma(grad, splat<V>(tap->weight), cells[tap->at]);
      }
    }
    to_planes(cells.data(), stride, lines);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      float* plane = sums + (first + lane) / height * (band.end - band.first) * width;
      const Tap* down = y.of(first_bin + int((first + lane) % height));
      for (const Tap* end = down + y.count; down < end && down->at < band.end; ++down) {
        if (down->at < band.first || down->weight == 0) continue;
        add_line(lines + lane * stride, down->weight, columns,
                 plane + (down->at - band.first) * width);
      }
    }
  }
}

// A band fits the cache if it can, and has enough lines of a RoI to fill vectors.
std::vector<Band> bands_of(const RoiAlignArgs& x) {
  constexpr int64_t kFewestRows = 16, kMostFloats = 4 * kBandFloats;
  const Planes planes(x);
  std::vector<Band> bands;
  for (int64_t group = 0; group < x.batch * x.num_levels; ++group) {
    const RoiLevel& level = x.levels[group / x.batch];
    const int64_t width = level.width * planes.step;
    if (width == 0) continue;
    const int64_t deep = std::clamp<int64_t>(kMostFloats / kFewestRows / width, 1,
                                             std::min<int64_t>(planes.count, kLanes));
    const int64_t rows = std::max(kBandFloats / (deep * width),
                                  std::min(kFewestRows, ceil_div(kMostFloats, deep * width)));
    for (int64_t plane = 0; plane < planes.count; plane += deep) {
      for (int64_t y = 0; y < level.height; y += rows) {
        bands.push_back({group, plane, std::min(deep, planes.count - plane), y,
                         std::min(y + rows, level.height)});
      }
    }
  }
  return bands;
}

}  // namespace

void pool_by_lines(const RoiAlignArgs& x, const RoiPlan& plan, bool stream) {
  const Planes planes(x);
  const RoiTaps* rois = plan.begin(0);
  const int64_t count = plan.begin(x.batch * x.num_levels) - rois;
  const int64_t lines = planes.count * x.pooled_h;
  const int64_t step = round_up(ceil_div(lines, ceil_div(threads_for(plan.work), count)), kLanes);
  const int64_t parts = ceil_div(lines, step), tasks = count * parts;
  parallel_ranges(tasks, tasks / 256 + 1, plan.work, [&](int64_t begin, int64_t end) {
    Columns columns;
    for (int64_t task = begin; task < end; ++task) {
      const RoiTaps& roi = rois[task / parts];
      const int64_t first = task % parts * step;
      columns.assign(roi.x, planes.step);
      with_features(x.type, [&](auto stored) {
        pool_lines<decltype(stored)>(x, roi, columns, first, std::min(first + step, lines), stream);
      });
    }
    finish_streaming();
  });
}

void spread_by_lines(const RoiAlignArgs& x, const RoiPlan& plan, double work, bool stream) {
  const Planes planes(x);
  const RoiTaps* rois = plan.begin(0);
  std::vector<Columns> columns(plan.begin(x.batch * x.num_levels) - rois);
  for (size_t i = 0; i < columns.size(); ++i) columns[i].assign(rois[i].x, planes.step);
  const std::vector<Band> bands = bands_of(x);
  parallel_for(int64_t(bands.size()), work, [&](int64_t task) {
    with_features(x.type, [&](auto stored) {
      using T = decltype(stored);
      const Band band = bands[task];
      const Map<T> map(x, band.group);
      const int64_t width = map.width * planes.step, size = (band.end - band.first) * width;
      const Buffer<float> sums(band.planes * size);
      std::fill_n(sums.data(), band.planes * size, 0.0f);
      for (const RoiTaps* roi = plan.begin(band.group);
           roi < plan.end(band.group) && roi->y.first < band.end; ++roi) {
        if (roi->y.end > band.first)
          spread_lines<T>(x, *roi, columns[roi - rois], band, width, sums);
      }
      for (int64_t i = 0; i < band.planes; ++i) {
        write_out(map.data + ((band.first_plane + i) * map.height + band.first) * width,
                  sums + i * size, size, stream);
      }
      finish_streaming();
    });
  });
}

}  // namespace frcnn::cpu
