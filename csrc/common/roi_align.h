// RoI geometry, shared by ROIAlign on one level and on a pyramid, forward and backward.
#pragma once

#include "common/box.h"

namespace frcnn {

enum class RoiMode : int32_t { kAligned, kLegacy, kInclusive };

// Adaptive sampling that rounds the number of samples down, as MindSpore's CPU operator does.
constexpr int32_t kRoundDown = -2;

struct RoiLevel {
  // (batch, channels, height, width), or channels last. The forward pass reads the features here,
  // and the backward pass writes their gradient.
  void* map;
  int64_t height, width;
  float scale;
};

struct RoiAlignArgs {
  DType type;
  RoiLevel levels[kMaxLevels];
  const float* rois;  // (count, 5): image, x1, y1, x2, y2
  // (count, channels, pooled_h, pooled_w), or channels last. The forward pass writes the result
  // here, and the backward pass reads its gradient.
  void* pooled;
  int64_t batch, channels, count;
  int32_t num_levels, pooled_h, pooled_w;
  int32_t sampling_ratio;  // 0 and -1 are adaptive, and so is kRoundDown.
  RoiMode mode;
  float finest_scale, offset;  // For the choice of level.
  bool channels_last;
  bool padded;  // Whether image -1 marks a padding row.
};

// floor(log2(sqrt(area) / finest_scale + 1e-6)) within the levels, without an inexact logarithm.
FRCNN_INLINE int roi_level(const Box& roi, float finest_scale, float offset, int num_levels) {
  const float size = sqrtf(area(roi, offset)) / finest_scale + 1e-6f;
  int level = 0;
  while (level + 1 < num_levels && size >= float(2 << level)) ++level;
  return level;
}

// Floats stop resolving pixels beyond this. A RoI that reaches further pools to zeros.
constexpr float kMaxRoiCoordinate = 4194304.0f;

// The samples of a RoI along one axis of its map.
struct RoiAxis {
  float start, bin;
  int32_t samples;  // In each bin. Zero for a RoI that pools to zeros.
  int32_t size;     // Of the map.

  FRCNN_INLINE float position(int bin_index, int sample) const {
    return start + float(bin_index) * bin + (float(sample) + 0.5f) * bin / float(samples);
  }

  // The samples [first, last) of a bin include all that land on the map. Their number is bounded by
  // the map's size, however large the RoI.
  FRCNN_INLINE void on_map(int bin_index, int& first, int& last) const {
    first = 0, last = samples;
    if (samples <= 64) return;  // A fixed ratio is at most 64, so the rest have a step near 1.
    within(bin_index, -1.0f, float(size), first, last);
  }

  // The same for the positions from `low` to `high`, where samples are half a pixel or more apart.
  FRCNN_INLINE void within(int bin_index, float low, float high, int& first, int& last) const {
    const float step = bin / float(samples), origin = start + float(bin_index) * bin;
    first = int(clamp((low - origin) / step - 8.0f, 0.0f, float(samples)));
    last = int(clamp((high - origin) / step + 8.0f, 0.0f, float(samples)));
  }
};

FRCNN_INLINE RoiAxis roi_axis(float from, float to, float scale, int pooled, int sampling_ratio,
                              RoiMode mode, int64_t size) {
  const float shift = mode == RoiMode::kAligned ? 0.5f : 0.0f;
  const float start = from * scale - shift;
  const float end = (mode == RoiMode::kInclusive ? to + 1.0f : to) * scale - shift;
  if (!(fabsf(start) <= kMaxRoiCoordinate && fabsf(end) <= kMaxRoiCoordinate) || size == 0) {
    return {0, 0, 0, int32_t(size)};
  }
  const float length = mode == RoiMode::kLegacy ? maximum(end - start, 1.0f) : end - start;
  const float bin = length / float(pooled);
  const float adaptive =
      sampling_ratio == kRoundDown ? maximum(floorf(bin), 1.0f) : maximum(ceilf(bin), 0.0f);
  const int samples = sampling_ratio > 0 ? sampling_ratio : int(adaptive);
  return {start, bin, samples, int32_t(size)};
}

// The two pixels that a sample blends: `low` with weight 1 - fraction and `high` with `fraction`.
struct Neighbours {
  int32_t low, high;
  float fraction;
};

// False for a sample more than one pixel off the map, which counts as zero.
FRCNN_INLINE bool neighbours(float position, int32_t size, Neighbours& n) {
  if (position < -1.0f || position > float(size)) return false;
  const float p = maximum(position, 0.0f);
  n.low = int32_t(p);
  if (n.low >= size - 1) {
    n = {size - 1, size - 1, 0.0f};
  } else {
    n.high = n.low + 1, n.fraction = p - float(n.low);
  }
  return true;
}

}  // namespace frcnn
