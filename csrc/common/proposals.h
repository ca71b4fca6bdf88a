#pragma once

#include "common/box_coder.h"

namespace frcnn {

// How decoded boxes are thinned out. Suppression never adds 1 to a side.
struct Selection {
  float min_size, iou_threshold;
  int64_t max_output;
};

struct ProposalLevel {
  const void* scores;  // (batch, per_cell, height, width), or channels last
  const void* deltas;  // (batch, 4 * per_cell, height, width), or channels last
  int64_t cells, per_cell;
  int64_t first_anchor;
};

// Equal scores rank by anchor index. A NaN score takes no place among the pre_nms best.
struct ProposalsArgs {
  DType type;
  ProposalLevel levels[kMaxLevels];
  const float* anchors;      // (all levels, 4), each level in the order y, x, anchor
  const float* image_sizes;  // (batch, 2)
  float* boxes;              // (batch, max_output, 4): zero for padding
  float* scores;             // (batch, max_output): zero for padding
  uint8_t* valid;            // (batch, max_output)
  int64_t batch, pre_nms;
  int32_t num_levels;
  bool channels_last;
  Coder coder;
  Selection selection;
};

}  // namespace frcnn
