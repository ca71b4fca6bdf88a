// ROIAlign is separable: a bin is a sum over row taps and column taps of weight products. This
// works out every RoI's taps once, for all channels, and groups the RoIs by the map they pool from.
#pragma once

#include <memory>
#include <vector>

#include "common/roi_align.h"
#include "cpu/kernels.h"

namespace frcnn::cpu {

struct Tap {
  int32_t at;
  float weight;
};

// Samples that share a pixel share a tap. Bins with fewer than `count` repeat one at weight zero.
struct AxisTaps {
  Tap* taps;
  int32_t stride, count;
  int32_t first_bin, end_bin;  // The other bins lie off the map.
  int32_t first, end;          // The pixels that are touched lie in this range.

  const Tap* of(int bin) const { return taps + int64_t(bin) * stride; }
};

struct RoiTaps {
  int64_t row;    // In the rois and in the pooled tensor.
  int64_t group;  // level * batch + image, or -1 for a RoI that pools to zeros
  AxisTaps y, x;
};

class RoiPlan {
 public:
  // Throws for an image index that is out of range.
  explicit RoiPlan(const RoiAlignArgs& x);

  // The RoIs of a group, from the top of the map down.
  const RoiTaps* begin(int64_t group) const { return rois_.data() + starts_[group + 1]; }
  const RoiTaps* end(int64_t group) const { return begin(group + 1); }

  bool by_lines = false;  // Whether the method of roi_lines.h is the better one
  double work = 0;        // Nanoseconds, roughly.

 private:
  void choose_method(const RoiAlignArgs& x);

  std::vector<RoiTaps> rois_;
  std::vector<int64_t> starts_;
  std::unique_ptr<Buffer<Tap>> taps_;
};

// One image's map on one level.
template <class T>
struct Map {
  T* data;
  int64_t height, width;

  Map(const RoiAlignArgs& x, int64_t group) {
    const RoiLevel& level = x.levels[group / x.batch];
    height = level.height, width = level.width;
    data = static_cast<T*>(level.map) + group % x.batch * x.channels * height * width;
  }
};

// The most rows that one of these RoIs spans.
inline int64_t tallest(const RoiTaps* begin, const RoiTaps* end) {
  int64_t rows = 0;
  for (; begin < end; ++begin) rows = std::max<int64_t>(rows, begin->y.end - begin->y.first);
  return rows;
}

// Channels-first maps are worked on in slabs: a copy of kLanes channels with one cell, a vector,
// for each pixel. RoIs move down the map, so a ring holds only as many rows as the tallest one
// spans.
class Slab {
 public:
  Slab(int64_t height, int64_t width, int64_t held)
      : stride(round_up(width, kLanes) + 1), cells_(held * stride), rows_(height) {
    for (int64_t y = 0; y < height; ++y)
      rows_[y] = y < held ? cells_ + y * stride : rows_[y - held];
  }

  V* const* rows() const { return rows_; }

  const int64_t stride;  // Odd, which spreads a column over the cache's sets.

 private:
  const Buffer<V> cells_;
  const Buffer<V*> rows_;
};

// The sums of a band of rows in the backward pass, which stay in the cache.
constexpr int64_t kBandFloats = 160 << 10;

// to[i] += from[i] * factor
template <class T>
FRCNN_INLINE void add_scaled(const T* from, V factor, int64_t count, float* to) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) store(to + i, fma(load(from + i), factor, load(to + i)));
  if (const int64_t rest = count - i) {
    store(to + i, fma(load(from + i, rest), factor, load(to + i, rest)), rest);
  }
}

// Calls body with the number of taps as a constant where it is a usual one, or else 0.
template <class Body>
FRCNN_INLINE void with_tap_count(int count, const Body& body) {
  switch (count) {
    case 2:
      return body(std::integral_constant<int, 2>{});
    case 3:
      return body(std::integral_constant<int, 3>{});
    case 4:
      return body(std::integral_constant<int, 4>{});
    default:
      return body(std::integral_constant<int, 0>{});
  }
}

// planes[c * stride + i] to cells[i][c] for i < count. Cells are written in whole blocks.
template <class T>
FRCNN_INLINE void to_cells(const T* planes, int64_t stride, int64_t channels, int64_t count,
                           V* cells) {
  for (int64_t i = 0; i < count; i += kLanes) {
    V block[kLanes];
    if (channels == kLanes && i + kLanes <= count) {
#pragma GCC unroll 16
      for (int c = 0; c < kLanes; ++c) block[c] = load(planes + c * stride + i);
    } else {
#pragma GCC unroll 16
      for (int c = 0; c < kLanes; ++c) {
        block[c] = c < channels ? load(planes + c * stride + i, count - i) : V{};
      }
    }
    transpose(block);
#pragma GCC unroll 16
    for (int c = 0; c < kLanes; ++c) cells[i + c] = block[c];
  }
}

// cells[i][c] to planes[c * count + i]. Both need kLanes spare elements at the end.
FRCNN_INLINE void to_planes(const V* cells, int64_t count, float* planes) {
  if (count % kLanes == 1) {  // As for 7x7: not worth a transposition.
    for (int c = 0; c < kLanes; ++c) planes[c * count + count - 1] = cells[count - 1][c];
  }
  // The last block goes first: it spills into the next plane, which earlier blocks then overwrite.
  for (int64_t i = round_up(count - 1, kLanes) - kLanes; i >= 0; i -= kLanes) {
    V block[kLanes];
#pragma GCC unroll 16
    for (int c = 0; c < kLanes; ++c) block[c] = cells[i + c];
    transpose(block);
#pragma GCC unroll 16
    for (int c = 0; c < kLanes; ++c) store(planes + c * count + i, block[c]);
  }
}

}  // namespace frcnn::cpu
