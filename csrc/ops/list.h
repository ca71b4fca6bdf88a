// Every native op, as X(name, argument struct). From one line here an op gets its array binding,
// its MindSpore entry point `frcnn_<name>` and its slot in each instruction set's kernel table.
// It needs bind::<name> in this folder and cpu::<name> in csrc/cpu.
#pragma once

#include "common/anchors.h"
#include "common/assign.h"
#include "common/box_coder.h"
#include "common/check_valid.h"
#include "common/conv.h"
#include "common/detections.h"
#include "common/iou.h"
#include "common/max_pool.h"
#include "common/nms.h"
#include "common/normalize.h"
#include "common/proposals.h"
#include "common/random_choice.h"
#include "common/roi_align.h"
#include "common/sgd.h"
#include "common/soft_nms.h"
#include "common/ssd.h"
#include "common/ssd_parts.h"

// clang-format off
#define FRCNN_OPS(X) \
  X(box_iou, IouArgs) \
  X(encode_boxes, EncodeArgs) \
  X(decode_boxes, DecodeArgs) \
  X(nms, NmsArgs) \
  X(nms_with_mask, NmsWithMaskArgs) \
  X(base_anchors, BaseAnchorsArgs) \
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
  X(sum_of_squares, SumOfSquaresArgs) \
  X(sgd_update, SgdUpdateArgs) \
  X(ssd_targets, SsdTargetsArgs) \
  X(center_to_corner, BoxFormArgs) \
  X(corner_to_center, BoxFormArgs) \
  X(bipartite_matching, BipartiteMatchingArgs) \
  X(match_bipartite, MatchArgs) \
  X(match_maximum, MatchArgs) \
  X(sample_hard_negatives, HardNegativesArgs) \
  X(encode_classes, EncodeClassesArgs) \
  X(encode_matches, EncodeMatchesArgs) \
  X(soft_nms, SoftNmsArgs) \
  X(convolve, ConvArgs) \
  X(convolve_backward, ConvArgs) \
  X(max_pool_nhwc, MaxPoolArgs) \
  X(max_pool_nhwc_backward, MaxPoolArgs) \
  X(normalize_images, NormalizeArgs) \
  /* end of the list */
// clang-format on

namespace frcnn {

enum class OpId : int {
#define FRCNN_ID(name, Args) name,
  FRCNN_OPS(FRCNN_ID)
#undef FRCNN_ID
};

}  // namespace frcnn
