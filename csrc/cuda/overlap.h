// iou() to the bit, for the common case that most pairs lie apart. A correctly rounded division is
// a dozen instructions, and more when it divides zero, so only the pairs that need one get it.
#pragma once

#include "common/box.h"
#include "cuda/launcher.h"

namespace frcnn::cuda {

// intersection() with the hardware's one-instruction minimum and maximum. They differ only for a
// box with a NaN, whose NaN area makes its IoU zero anyway.
FRCNN_DEVICE float quick_intersection(const Box& a, const Box& b, float offset) {
  return fmaxf(fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1) + offset, 0.0f) *
         fmaxf(fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1) + offset, 0.0f);
}

FRCNN_DEVICE float sparse_iou(const Box& a, float area_a, const Box& b, float area_b,
                              float offset) {
  const float shared = quick_intersection(a, b, offset);
  return shared > 0 ? iou_of(shared, area_a, area_b) : 0.0f;
}

// True for every pair whose IoU is above the threshold, since rounding is monotonic, and for hardly
// any other. It has no division and no branch.
FRCNN_DEVICE bool may_exceed(const Box& a, float area_a, const Box& b, float area_b, float offset,
                             float threshold) {
  const float shared = quick_intersection(a, b, offset);
  return (shared > 0) & (shared >= threshold * (area_a + area_b - shared));
}

}  // namespace frcnn::cuda
