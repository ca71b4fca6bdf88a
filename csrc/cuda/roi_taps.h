// ROIAlign is separable: a bin is a sum over row taps and column taps of weight products. Both
// passes work on pieces of a RoI, which are squares of up to 8 by 8 bins.
#pragma once

#include "common/roi_align.h"
#include "cuda/storage.h"

namespace frcnn::cuda {

constexpr int kPieceBins = 8;

struct Piece {
  int64_t row;        // Of the rois.
  int32_t top, left;  // Its first bin.
  int32_t level, image;
  RoiAxis y, x;  // With no samples for a RoI that pools to zeros.

  static FRCNN_INLINE uint32_t across(const RoiAlignArgs& a) {
    return (a.pooled_w + kPieceBins - 1) / kPieceBins;
  }

  static FRCNN_INLINE uint32_t per_roi(const RoiAlignArgs& a) {
    return (a.pooled_h + kPieceBins - 1) / kPieceBins * across(a);
  }

  // An image index outside the batch gives zeros, since an error would mean waiting for the device.
  static FRCNN_DEVICE Piece of(const RoiAlignArgs& a, uint32_t index) {
    Piece p{};
    const uint32_t within = index % per_roi(a);
    p.row = index / per_roi(a);
    p.top = within / across(a) * kPieceBins, p.left = within % across(a) * kPieceBins;
    const float* roi = a.rois + 5 * p.row;
    const float image = roi[0];
    const Box b = read_box(roi + 1);
    if (!(image >= 0 && image < float(a.batch) && image == floorf(image))) return p;
    p.image = int32_t(image), p.level = roi_level(b, a.finest_scale, a.offset, a.num_levels);
    const RoiLevel map = a.levels[p.level];
    p.y = roi_axis(b.y1, b.y2, map.scale, a.pooled_h, a.sampling_ratio, a.mode, map.height);
    p.x = roi_axis(b.x1, b.x2, map.scale, a.pooled_w, a.sampling_ratio, a.mode, map.width);
    if (p.y.samples == 0 || p.x.samples == 0) p.y.samples = p.x.samples = 0;
    return p;
  }
};

// Also checks that offsets within a map or a RoI fit 32 bits, which halves the work of a load.
inline int64_t count_pieces(const RoiAlignArgs& x) {
  const auto check_size = [](const char* what, double size, int64_t limit) {
    if (size <= double(limit)) return;
    throw std::invalid_argument(std::string("on a GPU the limit is ") + std::to_string(limit) +
                                what);
  };
  for (int l = 0; l < x.num_levels; ++l) {
    const double pixels = double(x.levels[l].height * x.levels[l].width);
    check_size(" values a map", pixels * double(x.channels_last ? x.channels : 1), UINT32_MAX);
  }
  check_size(" values a RoI", double(x.channels) * x.pooled_h * x.pooled_w, UINT32_MAX);
  check_size(" squares of 8 by 8 bins", double(x.count) * Piece::per_roi(x), INT32_MAX);
  return x.count * Piece::per_roi(x);
}

// How much a pixel adds to a bin.
FRCNN_DEVICE float weight_of(const RoiAxis& axis, int bin, int pixel) {
  int first = 0, last = axis.samples;
  if (axis.samples > 16 && axis.bin > 0.5f * float(axis.samples)) {
    axis.within(bin, float(pixel - 1), float(pixel + 1), first, last);
  }
  float weight = 0;
#pragma unroll 1
  for (int sample = first; sample < last; ++sample) {
    Neighbours n;
    if (!neighbours(axis.position(bin, sample), axis.size, n)) continue;
    weight += n.low == pixel ? 1 - n.fraction : n.high == pixel ? n.fraction : 0.0f;
  }
  return weight * (1.0f / float(maximum(axis.samples, 1)));
}

// The pixels [first, end) that samples at positions from `low` to `high` can touch.
struct Span {
  int32_t first = 0, end = 0;

  Span() = default;
  FRCNN_DEVICE Span(float low, float high, int32_t size) {
    if (high < -1.0f || low > float(size)) return;
    first = int32_t(clamp(low, 0.0f, float(size - 1)));
    end = minimum(int32_t(maximum(high, 0.0f)) + 2, size);
  }
};

struct Tap {
  int32_t at;
  float weight;  // A tap with no weight is not read.
};

// A bin's taps along one axis: one for each pixel that it covers, or two for each sample if that
// is fewer.
class BinTaps {
 public:
  FRCNN_DEVICE BinTaps(const RoiAxis& axis, int bin, int bins) : axis_(axis), bin_(bin) {
    int last;
    axis.on_map(bin, first_, last);
    if (bin >= bins || first_ >= last) return;
    const float from = axis.position(bin, first_), to = axis.position(bin, last - 1);
    const Span span(minimum(from, to), maximum(from, to), axis.size);
    by_pixel_ = span.end - span.first < 2 * (last - first_);
    count = by_pixel_ ? span.end - span.first : 2 * (last - first_);
    if (by_pixel_) first_ = span.first;
  }

  FRCNN_DEVICE Tap operator[](int i) const {
    if (i >= count) return {0, 0};
    if (by_pixel_) return {first_ + i, weight_of(axis_, bin_, first_ + i)};
    Neighbours n;
    if (!neighbours(axis_.position(bin_, first_ + i / 2), axis_.size, n)) return {0, 0};
    const float share = 1.0f / float(axis_.samples);
    return i % 2 ? Tap{n.high, n.fraction * share} : Tap{n.low, (1 - n.fraction) * share};
  }

  int count = 0;

 private:
  RoiAxis axis_;
  int bin_, first_;
  bool by_pixel_ = false;
};

}  // namespace frcnn::cuda
