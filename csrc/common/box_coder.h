// Boxes as deltas from anchors, and back. A row of deltas (dx, dy, dw, dh) travels as a BoxOf.
#pragma once

#include "common/box.h"

namespace frcnn {

struct Coder {
  float means[4], stds[4];
  float offset;
  float max_log_ratio;  // Decoding only: dw and dh are clamped to plus or minus this.
};

struct EncodeArgs {
  DType type;
  const void *anchors, *boxes;  // (n, 4)
  void* deltas;                 // (n, 4)
  int64_t n;
  Coder coder;
};

struct DecodeArgs {
  DType type;
  const void *anchors, *deltas;  // (n, 4)
  void* boxes;                   // (n, 4)
  int64_t n;
  Coder coder;
  float height, width;  // Infinite for no clipping.
};

template <class T>
FRCNN_INLINE BoxOf<T> encode(const BoxOf<T>& anchor, const BoxOf<T>& box, const Coder& c) {
  const T w = anchor.x2 - anchor.x1 + c.offset, h = anchor.y2 - anchor.y1 + c.offset;
  const T dx = ((box.x1 + box.x2) * 0.5f - (anchor.x1 + anchor.x2) * 0.5f) / w;
  const T dy = ((box.y1 + box.y2) * 0.5f - (anchor.y1 + anchor.y2) * 0.5f) / h;
  const T dw = logarithm((box.x2 - box.x1 + c.offset) / w);
  const T dh = logarithm((box.y2 - box.y1 + c.offset) / h);
  return {(dx - c.means[0]) * (1 / c.stds[0]), (dy - c.means[1]) * (1 / c.stds[1]),
          (dw - c.means[2]) * (1 / c.stds[2]), (dh - c.means[3]) * (1 / c.stds[3])};
}

// Clips to [0, size - offset] where the size is finite. A NaN delta gives NaN corners.
template <class T>
FRCNN_INLINE BoxOf<T> decode(const BoxOf<T>& anchor, const BoxOf<T>& d, const Coder& c,
                             float height, float width) {
  const T w = anchor.x2 - anchor.x1 + c.offset, h = anchor.y2 - anchor.y1 + c.offset;
  const T x = (anchor.x1 + anchor.x2) * 0.5f + w * (d.x1 * c.stds[0] + c.means[0]);
  const T y = (anchor.y1 + anchor.y2) * 0.5f + h * (d.y1 * c.stds[1] + c.means[1]);
  const T dw = clamp(d.x2 * c.stds[2] + c.means[2], -c.max_log_ratio, c.max_log_ratio);
  const T dh = clamp(d.y2 * c.stds[3] + c.means[3], -c.max_log_ratio, c.max_log_ratio);
  const T half_w = (w * exponential(dw) - c.offset) * 0.5f;
  const T half_h = (h * exponential(dh) - c.offset) * 0.5f;
  const float min_x = width < INFINITY ? 0 : -INFINITY, max_x = width - c.offset;
  const float min_y = height < INFINITY ? 0 : -INFINITY, max_y = height - c.offset;
  return {clamp(x - half_w, min_x, max_x), clamp(y - half_h, min_y, max_y),
          clamp(x + half_w, min_x, max_x), clamp(y + half_h, min_y, max_y)};
}

// False for a box with a NaN.
FRCNN_INLINE bool large_enough(const Box& b, float min_size, float offset) {
  return b.x2 - b.x1 + offset >= min_size && b.y2 - b.y1 + offset >= min_size;
}

}  // namespace frcnn
