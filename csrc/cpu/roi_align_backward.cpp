// Each task owns a part of the gradient and adds the RoIs to it in one fixed order. So there are no
// atomics, and the bits do not depend on the number of threads.
#include "common/roi_align.h"
#include "cpu/roi_lines.h"

namespace frcnn::cpu {
namespace {

// The next RoI's gradient lies where no hardware prefetcher looks. Asking for it a line at a time,
// between other work, hides the wait; all at once, the requests would only queue.
struct Prefetcher {
  const char *next, *end;

  FRCNN_INLINE void step() {
    if (next < end) __builtin_prefetch(next), next += 64;
  }
};

constexpr int kWidestShared = 32;

// `rows` is scratch for the RoI's height times min(pooled_w, kWidestShared) cells.
template <int kTaps>
FRCNN_INLINE void spread(const V* bins, int pooled_w, const RoiTaps& roi, V* const* slab, V* rows,
                         Prefetcher ahead) {
  const AxisTaps y = roi.y, x = roi.x;
  const int columns = kTaps ? kTaps : x.count;
  // Where bins share rows of the map, summing them first touches each row only once.
  const bool shared =
      y.end - y.first < (y.end_bin - y.first_bin) * y.count && pooled_w <= kWidestShared;
  for (int by = y.first_bin, filled = y.first; shared && by < y.end_bin; ++by) {
    const V* grad = bins + by * pooled_w;
    for (const Tap *down = y.of(by), *end = down + y.count; down < end; ++down) {
      for (; filled < down->at; ++filled)
        std::fill_n(rows + (filled - y.first) * pooled_w, pooled_w, V{});
      V* row = rows + (down->at - y.first) * pooled_w;
      const V weight = splat<V>(down->weight);
      if (filled == down->at) {
        for (int bx = 0; bx < pooled_w; ++bx) row[bx] = grad[bx] * weight;
        ++filled;
      } else {
        for (int bx = 0; bx < pooled_w; ++bx) row[bx] = fma(grad[bx], weight, row[bx]);
      }
      ahead.step();
    }
  }
  for (int bx = x.first_bin; bx < x.end_bin; ++bx) {
    Tap fixed[kTaps + 1];  // Local, so that they stay in registers.
    std::copy_n(x.of(bx), kTaps, fixed);
    const Tap* across = kTaps ? fixed : x.of(bx);
    const auto add = [&](int64_t at, V value) {
      V* row = slab[at];
      for (int i = 0; i < columns; ++i) {
        row[across[i].at] = fma(value, splat<V>(across[i].weight), row[across[i].at]);
      }
      ahead.step();
    };
    for (int32_t at = y.first; shared && at < y.end; ++at)
      add(at, rows[(at - y.first) * pooled_w + bx]);
    for (int by = y.first_bin; !shared && by < y.end_bin; ++by) {
      for (const Tap *down = y.of(by), *end = down + y.count; down < end; ++down) {
        add(down->at, bins[by * pooled_w + bx] * down->weight);
      }
    }
  }
}

// A task is one slab of one map. Rows are cleared just before their first use, and written out once
// the RoIs have moved past them.
template <class T>
void channels_first(const RoiAlignArgs& x, const RoiPlan& plan, double work, bool stream) {
  const int64_t area = int64_t(x.pooled_h) * x.pooled_w, slabs = ceil_div(x.channels, kLanes);
  parallel_for(x.batch * x.num_levels * slabs, work, [&](int64_t task) {
    const int64_t group = task / slabs, channel = task % slabs * kLanes;
    const Map<T> map(x, group);
    const int64_t channels = std::min<int64_t>(kLanes, x.channels - channel);
    const int64_t plane = map.height * map.width,
                  held = tallest(plan.begin(group), plan.end(group));
    if (plane == 0) return;
    const Slab slab(map.height, map.width, std::max<int64_t>(held, 1));
    const Buffer<V> bins(area + kLanes), rows(held * std::min(x.pooled_w, kWidestShared));
    const Buffer<float> planes(map.width * kLanes + kLanes);
    int64_t written = 0, cleared = 0;
    const auto write_rows = [&](int64_t end) {
      for (bool blank = false; written < end; ++written) {
        if (written < cleared) {
          to_planes(slab.rows()[written], map.width, planes);
        } else if (!std::exchange(blank, true)) {
          std::fill_n(planes.data(), map.width * kLanes, 0.0f);
        }
        for (int64_t c = 0; c < channels; ++c) {
          write_out(map.data + (channel + c) * plane + written * map.width, planes + c * map.width,
                    map.width, stream);
        }
      }
    };
    for (const RoiTaps* roi = plan.begin(group); roi < plan.end(group); ++roi) {
      write_rows(roi->y.first);
      for (cleared = std::max(cleared, written); cleared < roi->y.end; ++cleared) {
        std::fill_n(slab.rows()[cleared], slab.stride, V{});
      }
      const auto grad = [&](const RoiTaps* of) {
        return static_cast<const T*>(x.pooled) + (of->row * x.channels + channel) * area;
      };
      const T* next = grad(std::min(roi + 1, plan.end(group) - 1));
      const Prefetcher ahead{reinterpret_cast<const char*>(next),
                             reinterpret_cast<const char*>(next + channels * area)};
      to_cells(grad(roi), area, channels, area, bins.data());
      with_tap_count(roi->x.count, [&](auto taps) {
        spread<taps.value>(bins.data(), x.pooled_w, *roi, slab.rows(), rows.data(), ahead);
      });
    }
    write_rows(map.height);
    finish_streaming();
  });
}

// Adds one row tap of one row of bins to a row of the map.
template <class T>
FRCNN_INLINE void spread_row(const T* grad, const AxisTaps& x, float weight, int64_t channels,
                             float* row) {
  for (int bx = x.first_bin; bx < x.end_bin; ++bx) {
    const T* from = grad + bx * channels;
    for (const Tap *across = x.of(bx), *end = across + x.count; across < end; ++across) {
      if (across->weight == 0) break;
      add_scaled(from, splat<V>(weight * across->weight), channels, row + across->at * channels);
    }
  }
}

// A task is a band of rows of one map, small enough for the cache.
template <class T>
void channels_last(const RoiAlignArgs& x, const RoiPlan& plan, double work, bool stream) {
  struct Band {
    int64_t group, first, end;
  };
  std::vector<Band> bands;
  for (int64_t group = 0; group < x.batch * x.num_levels; ++group) {
    const Map<T> map(x, group);
    const int64_t rows = ceil_div(kBandFloats, map.width * x.channels + 1);
    for (int64_t y = 0; y < map.height; y += rows) {
      bands.push_back({group, y, std::min(y + rows, map.height)});
    }
  }
  parallel_for(int64_t(bands.size()), work, [&](int64_t task) {
    const Band band = bands[task];
    const Map<T> map(x, band.group);
    const int64_t length = map.width * x.channels, size = (band.end - band.first) * length;
    const Buffer<float> sums(size);
    std::fill_n(sums.data(), size, 0.0f);
    for (const RoiTaps* roi = plan.begin(band.group);
         roi < plan.end(band.group) && roi->y.first < band.end; ++roi) {
      for (int by = roi->y.first_bin; roi->y.end > band.first && by < roi->y.end_bin; ++by) {
        const T* grad = static_cast<const T*>(x.pooled) +
                        (roi->row * x.pooled_h + by) * x.pooled_w * x.channels;
        for (const Tap *down = roi->y.of(by), *end = down + roi->y.count; down < end; ++down) {
          if (down->at < band.first || down->at >= band.end || down->weight == 0) continue;
          spread_row(grad, roi->x, down->weight, x.channels,
                     sums + (down->at - band.first) * length);
        }
      }
    }
    write_out(map.data + band.first * length, sums, size, stream);
    finish_streaming();
  });
}

}  // namespace

void roi_align_backward(const RoiAlignArgs& x) {
  if (x.channels == 0) return;
  const RoiPlan plan(x);
  int64_t size = 0;
  for (int i = 0; i < x.num_levels; ++i) {
    size += x.batch * x.channels * x.levels[i].height * x.levels[i].width;
  }
  const double work = plan.work + 0.2 * double(size);
  with_features(x.type, [&](auto stored) {
    using T = decltype(stored);
    const bool stream = size * int64_t(sizeof(T)) >= kStreamBytes;
    if (plan.by_lines) return spread_by_lines(x, plan, work, stream);
    x.channels_last ? channels_last<T>(x, plan, work, stream)
                    : channels_first<T>(x, plan, work, stream);
  });
}

void pyramid_roi_align_backward(const RoiAlignArgs& x) { roi_align_backward(x); }

FRCNN_CPU_KERNEL(roi_align_backward)
FRCNN_CPU_KERNEL(pyramid_roi_align_backward)

}  // namespace frcnn::cpu
