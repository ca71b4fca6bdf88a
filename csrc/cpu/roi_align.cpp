#include "common/roi_align.h"

#include "cpu/roi_lines.h"

namespace frcnn::cpu {
namespace {

// These two fill a RoI's bins from a slab's rows, and call between() now and then.

template <int kTaps, class Between>
FRCNN_INLINE void pool_directly(V* const* rows, const RoiTaps& roi, int pooled_w, V* bins,
                                const Between& between) {
  const AxisTaps y = roi.y, x = roi.x;
  const int columns = kTaps ? kTaps : x.count;
  for (int bx = x.first_bin; bx < x.end_bin; ++bx) {
    Tap fixed[kTaps + 1];  // Local, so that they stay in registers.
    std::copy_n(x.of(bx), kTaps, fixed);
    const Tap* across = kTaps ? fixed : x.of(bx);
    for (int by = y.first_bin; by < y.end_bin; ++by) {
      V total{};
      for (const Tap *down = y.of(by), *end = down + y.count; down < end; ++down) {
        const V* row = rows[down->at];
        V sum = row[across[0].at] * across[0].weight;
        for (int i = 1; i < columns; ++i) {
          sum = fma(row[across[i].at], splat<V>(across[i].weight), sum);
        }
        total = fma(sum, splat<V>(down->weight), total);
      }
      bins[by * pooled_w + bx] = total;
      if (by == y.first_bin) between();
    }
    between();
  }
}

// For each bin of the axis and each i below count, to[bin * bin_step + i * step] is the sum over
// the bin's taps of source(tap)[i].
template <class Source, class Between>
FRCNN_INLINE void blend(const AxisTaps axis, const Source& source, int count, V* to,
                        int64_t bin_step, int64_t step, const Between& between) {
  with_tap_count(axis.count, [&](auto fixed) {
    constexpr int kTaps = fixed.value;
    for (int bin = axis.first_bin; bin < axis.end_bin; ++bin) {
      const Tap* taps = axis.of(bin);
      const V* from[kTaps + 1];
      V weights[kTaps + 1];
      for (int k = 0; k < std::max(kTaps, 1); ++k) {
        from[k] = source(taps[k].at), weights[k] = splat<V>(taps[k].weight);
      }
      for (int i = 0; i < count; ++i) {
        V sum = from[0][i] * weights[0];
        for (int k = 1; k < kTaps; ++k) sum = fma(from[k][i], weights[k], sum);
        for (int k = 1; !kTaps && k < axis.count; ++k) {
          sum = fma(source(taps[k].at)[i], splat<V>(taps[k].weight), sum);
        }
        to[bin * bin_step + i * step] = sum;
      }
      between();
    }
  });
}

constexpr int kMostBlended = 1024, kRowsAhead = 8;

// Where bins share columns, blending the rows first reads each column only once.
template <class Between>
FRCNN_INLINE void pool(V* const* rows, const RoiTaps& roi, int pooled_h, int pooled_w, V* blended,
                       V* bins, const Between& between) {
  const int first = roi.x.first, span = roi.x.end - first, top = roi.y.first_bin;
  if (span > (roi.x.end_bin - roi.x.first_bin) * roi.x.count || span > kMostBlended / pooled_h) {
    return with_tap_count(roi.x.count, [&](auto taps) {
      pool_directly<taps.value>(rows, roi, pooled_w, bins, between);
    });
  }
  blend(roi.y, [=](int y) { return rows[y] + first; }, span, blended, 1, pooled_h, between);
  blend(
      roi.x, [=](int x) { return blended + (x - first) * pooled_h + top; }, roi.y.end_bin - top,
      bins + top * pooled_w, 1, pooled_w, between);
}

// The columns of each row that some RoI touches. Only those are copied to a slab.
struct Span {
  int32_t first, end;
};

void touched_spans(const RoiTaps* begin, const RoiTaps* end, int64_t height, Span* spans) {
  std::fill_n(spans, height, Span{INT32_MAX, 0});
  for (const RoiTaps* roi = begin; roi < end; ++roi) {
    const Span x{roi->x.first, roi->x.end};
    for (int32_t y = roi->y.first, last = roi->y.end; y < last; ++y) {
      spans[y] = {std::min(spans[y].first, x.first), std::max(spans[y].end, x.end)};
    }
  }
}

// A task pools one slab of one map. Rows enter the slab just before their first use, while the
// RoIs move down the map, so the rows in use stay in the cache.
template <class T>
void channels_first(const RoiAlignArgs& x, const RoiPlan& plan, bool stream) {
  const int64_t area = int64_t(x.pooled_h) * x.pooled_w, slabs = ceil_div(x.channels, kLanes);
  const int64_t groups = x.batch * x.num_levels;
  const int64_t parts = ceil_div(threads_for(plan.work), slabs * x.batch);
  parallel_for(groups * slabs * parts, plan.work, [&](int64_t task) {
    const int64_t group = task / (slabs * parts), channel = task / parts % slabs * kLanes;
    const int64_t count = plan.end(group) - plan.begin(group), part = task % parts;
    const RoiTaps* begin = plan.begin(group) + count * part / parts;
    const RoiTaps* end = plan.begin(group) + count * (part + 1) / parts;
    if (begin == end) return;
    const Map<const T> map(x, group);
    const int64_t channels = std::min<int64_t>(kLanes, x.channels - channel);
    const int64_t plane = map.height * map.width;
    const T* const features = map.data + channel * plane;
    const Buffer<Span> spans(map.height);
    touched_spans(begin, end, map.height, spans);
    const Slab slab(map.height, map.width, tallest(begin, end));
    const Buffer<V> bins(area + kLanes);
    const Buffer<V> blended(std::min<int64_t>(map.width * x.pooled_h, kMostBlended));
    const Buffer<float> planes(area * kLanes + kLanes);
    int64_t filled = 0, asked = 0, wanted = 0;
    const auto between = [&] {  // The next rows are asked for a little at a time.
      if (asked >= wanted) return;
      for (int64_t c = 0; c < channels; ++c) __builtin_prefetch(features + c * plane + asked, 0, 2);
      asked += 64 / sizeof(T);
    };
    for (const RoiTaps* roi = begin; roi < end; ++roi) {
      for (filled = std::max<int64_t>(filled, roi->y.first); filled < roi->y.end; ++filled) {
        const int64_t first = spans[filled].first / kLanes * kLanes;
        const int64_t last = std::min(round_up(spans[filled].end, kLanes), map.width);
        to_cells(features + filled * map.width + first, plane, channels, last - first,
                 slab.rows()[filled] + first);
      }
      asked = std::max(asked, filled * map.width);
      wanted = std::min(filled + kRowsAhead, map.height) * map.width;
      if ((roi->y.end_bin - roi->y.first_bin) * (roi->x.end_bin - roi->x.first_bin) < area) {
        std::fill_n(bins.data(), area, V{});
      }
      pool(slab.rows(), *roi, x.pooled_h, x.pooled_w, blended, bins, between);
      to_planes(bins.data(), area, planes);
      write_out(static_cast<T*>(x.pooled) + (roi->row * x.channels + channel) * area, planes,
                channels * area, stream);
    }
    finish_streaming();
  });
}

// One bin, for kVectors vectors of channels of which the last has `lanes`.
template <int kVectors, class T>
FRCNN_INLINE void pool_bin(const T* map, int64_t width, int64_t channels, const RoiTaps& roi,
                           int by, int bx, int64_t lanes, float* out) {
  V total[kVectors] = {};
  for (const Tap *down = roi.y.of(by), *end = down + roi.y.count; down < end; ++down) {
    for (const Tap *across = roi.x.of(bx), *last = across + roi.x.count; across < last; ++across) {
      const T* pixel = map + (down->at * width + across->at) * channels;
      const V weight = splat<V>(down->weight * across->weight);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        total[v] = fma(load(pixel + v * kLanes, lanes), weight, total[v]);
      }
    }
  }
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) store(out + v * kLanes, total[v], lanes);
}

template <class T>
void channels_last(const RoiAlignArgs& x, const RoiPlan& plan, bool stream) {
  constexpr int kVectors = 8;
  const RoiTaps* first = plan.begin(0);
  const int64_t count = plan.begin(x.batch * x.num_levels) - first, channels = x.channels;
  const int64_t length = x.pooled_w * channels;
  parallel_ranges(count, 8, plan.work, [&](int64_t begin, int64_t end) {
    const Buffer<float> row(length);
    for (const RoiTaps* roi = first + begin; roi < first + end; ++roi) {
      const Map<const T> map(x, roi->group);
      for (int by = 0; by < x.pooled_h; ++by) {
        const bool on_map = by >= roi->y.first_bin && by < roi->y.end_bin;
        if (!on_map || roi->x.end_bin - roi->x.first_bin < x.pooled_w) {
          std::fill_n(row.data(), length, 0.0f);
        }
        for (int bx = roi->x.first_bin; on_map && bx < roi->x.end_bin; ++bx) {
          float* out = row + bx * channels;
          int64_t c = 0;
          for (; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
            pool_bin<kVectors>(map.data + c, map.width, channels, *roi, by, bx, kLanes, out + c);
          }
          for (; c < channels; c += kLanes) {
            pool_bin<1>(map.data + c, map.width, channels, *roi, by, bx, channels - c, out + c);
          }
        }
        write_out(static_cast<T*>(x.pooled) + (roi->row * x.pooled_h + by) * length, row, length,
                  stream);
      }
    }
    finish_streaming();
  });
}

}  // namespace

void roi_align(const RoiAlignArgs& x) {
  if (x.count == 0 || x.channels == 0) return;
  const RoiPlan plan(x);
  with_features(x.type, [&](auto stored) {
    using T = decltype(stored);
    const int64_t bytes = x.channels * x.pooled_h * x.pooled_w * sizeof(T);
    const RoiTaps* blank = plan.begin(-1);
    const int64_t blanks = plan.end(-1) - blank;
    parallel_ranges(blanks, 16, 0.03 * double(blanks * bytes), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        memset(static_cast<char*>(x.pooled) + blank[i].row * bytes, 0, bytes);
      }
    });
    if (blanks == x.count) return;
    const bool stream = x.count * bytes >= kStreamBytes;
    if (plan.by_lines) return pool_by_lines(x, plan, stream);
    x.channels_last ? channels_last<T>(x, plan, stream) : channels_first<T>(x, plan, stream);
  });
}

void pyramid_roi_align(const RoiAlignArgs& x) { roi_align(x); }

FRCNN_CPU_KERNEL(roi_align)
FRCNN_CPU_KERNEL(pyramid_roi_align)

}  // namespace frcnn::cpu
