// SSD's training targets. For each image:
//
//  1. Pairs of an anchor and a box with an IoU above kSsdMinIou are taken greedily, one to one: the
//     highest IoU first, then the lowest anchor, then the lowest box. As that order is strict,
//     taking pairs that are each other's best free partner, in any order, gives the same result.
//  2. An anchor left over goes to its best box (the first, in a tie) if joins_best_box().
//  3. The other anchors are candidates for the background, unless a crowd region covers more than
//     kCrowdCover of them. Without mining, all candidates are negatives.
//  4. With mining, a candidate also needs a best IoU below neg_thresh, and the negative_quota()
//     with the lowest descending_key(hardness()) are negatives. The lowest anchor wins a tie.
#pragma once

#include "common/assign.h"

namespace frcnn {

constexpr float kSsdMinIou = 1e-12f;
constexpr int32_t kUnmatched = -1;
constexpr int32_t kSsdPadding = -1;  // An id below this marks a crowd region.

// (cx, cy, w, h) to corners, and back.
template <class T>
FRCNN_INLINE BoxOf<T> corners_of(const BoxOf<T>& c) {
  return {c.x1 - c.x2 * 0.5f, c.y1 - c.y2 * 0.5f, c.x1 + c.x2 * 0.5f, c.y1 + c.y2 * 0.5f};
}

template <class T>
FRCNN_INLINE BoxOf<T> centre_form_of(const BoxOf<T>& b) {
  return {(b.x1 + b.x2) * 0.5f, (b.y1 + b.y2) * 0.5f, b.x2 - b.x1, b.y2 - b.y1};
}

// `best` is the anchor's IoU with its best box, and `peak` that box's IoU with its best anchor.
template <class T>
FRCNN_INLINE auto joins_best_box(T best, T peak, float iou_thresh) {
  return ((best > 0.0f) & (best >= iou_thresh)) | ((best > kSsdMinIou) & (best >= peak));
}

// The log odds against the background. They rank anchors as the softmax loss does, but do not round
// to zero when the background is nearly certain. each_class(visit) passes the logits of the classes
// to `visit` in order, which fixes the bits of the sum.
template <class T, class EachClass>
FRCNN_INLINE T hardness(T background, const EachClass& each_class) {
  T top = splat<T>(-INFINITY), sum{};
  each_class([&](T logit) { top = maximum(logit, top); });
  each_class([&](T logit) { sum += exponential(logit - top); });
  return (top - background) + logarithm(sum);
}

FRCNN_INLINE int64_t negative_quota(float ratio, int64_t positives, int64_t anchors) {
  const float wanted = ratio * float(positives);
  return wanted < float(anchors) ? int64_t(wanted) : anchors;
}

FRCNN_INLINE int32_t class_target(int32_t id) { return int32_t(uint32_t(id) + 1); }

struct SsdTargetsArgs {
  DType type;
  const float* anchors;   // (n, 4): cx, cy, w, h
  const float* gt_boxes;  // (batch, count, 4)
  const int32_t* gt_ids;  // (batch, count): from 0 a class, -1 padding, below that a crowd region
  const void* cls_preds;  // (batch, n, columns), background first. Read only with mining.
  int32_t* cls_targets;   // (batch, n): class_target(), 0 for a negative, -1 for the rest
  float* box_targets;     // (batch, n, 4): encode(corners_of(anchor), box), zero unless positive
  float* box_masks;       // (batch, n, 4): 1 for a positive, otherwise 0
  int64_t batch, n, count, columns;
  float iou_thresh, neg_thresh;
  float ratio;  // Negatives for each positive. There is mining if this is above 0.
  Coder coder;
};

}  // namespace frcnn
