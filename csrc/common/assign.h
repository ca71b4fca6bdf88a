// Max-IoU assignment, and the sampling stages built on it.
#pragma once

#include "common/box_coder.h"
#include "common/random_choice.h"

namespace frcnn {

constexpr int32_t kBackground = -1;
constexpr int32_t kIgnored = -2;

// A background anchor is ignored when a crowd region covers more than this part of it.
constexpr float kCrowdCover = 0.5f;

// Where a box's best anchors go: to that box (the last box wins), or each to its own best box.
enum class Claim : int32_t { kLast, kBest };

struct AssignRule {
  float pos_iou, neg_iou, min_pos_iou, offset;
  Claim claim;

  // Pairs below this IoU affect no decision.
  FRCNN_INLINE float floor() const { return minimum(minimum(pos_iou, neg_iou), min_pos_iou); }

  // An anchor's assignment from its best IoU and the first box with it, before claims and crowds.
  template <class T>
  FRCNN_INLINE IntOf<T> decide(T best, IntOf<T> box) const {
    const IntOf<T> zero{};
    const IntOf<T> unmatched = best < neg_iou ? zero + kBackground : zero + kIgnored;
    return best > 0.0f ? (best >= pos_iou ? box : unmatched) : zero + kBackground;
  }
};

struct GroundTruth {
  const float* boxes;     // (batch, count, 4)
  const int32_t* labels;  // (batch, count): above 0 a class, 0 padding, below 0 a crowd region
  int64_t batch, count;
};

// Up to max_positive positives, then negatives up to `count` in all, then padding.
struct Quota {
  const int32_t* seed;  // (2,)
  int64_t count, max_positive;
};

struct AssignArgs {
  const float* anchors;  // (n, 4)
  GroundTruth truth;     // With null labels, every box has a class.
  const uint8_t* valid;  // (batch, n), or null
  int32_t* assigned;     // (batch, n)
  int64_t n;
  AssignRule rule;
};

struct RpnTargetsArgs {
  const float* anchors;  // (n, 4)
  GroundTruth truth;
  const float* image_sizes;  // (batch, 2)
  int32_t* indices;          // (batch, quota.count): anchors, 0 for padding
  int32_t* labels;           // (batch, quota.count): 1, 0, or -1 for padding
  float* deltas;             // (batch, quota.count, 4): zero unless positive
  int64_t n;
  AssignRule rule;
  Quota quota;
  Coder coder;
  float allowed_border;
};

// The candidates are the ground-truth rows followed by the proposals, and are sampled by that
// position. A ground-truth row with a class and an area is a positive for itself.
struct SampleRoisArgs {
  const float* proposals;  // (batch, n, 4)
  const uint8_t* valid;    // (batch, n)
  GroundTruth truth;
  float* boxes;     // (batch, quota.count, 4): zero for padding
  int32_t* labels;  // (batch, quota.count): the class, 0, or -1 for padding
  float* deltas;    // (batch, quota.count, 4): zero unless positive
  int64_t n;
  AssignRule rule;
  Quota quota;
  Coder coder;
};

}  // namespace frcnn
