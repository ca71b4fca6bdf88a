// The ops that have CUDA kernels, as X(name, argument struct). Each only puts work on a stream: it
// allocates nothing, never waits for the device, and launches the same grids whatever the data.
#pragma once

#include "cuda/launcher.h"
#include "ops/list.h"

// clang-format off
#define FRCNN_CUDA_OPS(X) \
  X(box_iou, IouArgs) \
  X(encode_boxes, EncodeArgs) \
  X(decode_boxes, DecodeArgs) \
  X(nms, NmsArgs) \
  X(nms_with_mask, NmsWithMaskArgs) \
  X(grid_anchors, GridAnchorsArgs) \
  X(check_valid, CheckValidArgs) \
  X(random_choice, RandomChoiceArgs) \
  X(roi_align, RoiAlignArgs) \
  X(roi_align_backward, RoiAlignArgs) \
  X(pyramid_roi_align, RoiAlignArgs) \
  X(pyramid_roi_align_backward, RoiAlignArgs) \
  X(assign_boxes, AssignArgs) \
  X(rpn_targets, RpnTargetsArgs) \
  X(sample_rois, SampleRoisArgs) \
  X(proposals, ProposalsArgs) \
  X(detections, DetectionsArgs) \
  X(ssd_targets, SsdTargetsArgs) \
  /* end of the list */
// clang-format on

namespace frcnn::cuda {

#define FRCNN_DECLARE(name, Args) void name(const Args& x, Launcher& gpu);
FRCNN_CUDA_OPS(FRCNN_DECLARE)
#undef FRCNN_DECLARE

}  // namespace frcnn::cuda
