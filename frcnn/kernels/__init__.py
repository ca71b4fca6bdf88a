"""The ops on arrays, as native kernels. Nothing here imports MindSpore."""

from frcnn._native import cpu_target, cpu_targets, num_threads, set_cpu_target, set_num_threads
from frcnn.kernels.anchors import base_anchors, grid_anchors
from frcnn.kernels.assign import assign_boxes
from frcnn.kernels.box_coder import decode_boxes, encode_boxes
from frcnn.kernels.check_valid import check_valid
from frcnn.kernels.conv import convolve, convolve_backward
from frcnn.kernels.detections import detections
from frcnn.kernels.iou import box_iou
from frcnn.kernels.max_pool import max_pool_nhwc, max_pool_nhwc_backward
from frcnn.kernels.nms import nms, nms_with_mask
from frcnn.kernels.normalize import normalize_images
from frcnn.kernels.proposals import proposals
from frcnn.kernels.random_choice import random_choice
from frcnn.kernels.roi_align import (
    pyramid_roi_align,
    pyramid_roi_align_backward,
    roi_align,
    roi_align_backward,
)
from frcnn.kernels.sampling import rpn_targets, sample_rois
from frcnn.kernels.soft_nms import soft_nms
from frcnn.kernels.ssd import ssd_default_boxes, ssd_targets
from frcnn.kernels.ssd_parts import (
    bipartite_matching,
    center_to_corner,
    corner_to_center,
    encode_classes,
    encode_matches,
    match_bipartite,
    match_composite,
    match_maximum,
    sample_hard_negatives,
    sample_naive,
)

__all__ = [
    "assign_boxes",
    "base_anchors",
    "bipartite_matching",
    "box_iou",
    "center_to_corner",
    "check_valid",
    "convolve",
    "convolve_backward",
    "corner_to_center",
    "cpu_target",
    "cpu_targets",
    "decode_boxes",
    "detections",
    "encode_boxes",
    "encode_classes",
    "encode_matches",
    "grid_anchors",
    "match_bipartite",
    "match_composite",
    "match_maximum",
    "max_pool_nhwc",
    "max_pool_nhwc_backward",
    "nms",
    "nms_with_mask",
    "normalize_images",
    "num_threads",
    "proposals",
    "pyramid_roi_align",
    "pyramid_roi_align_backward",
    "random_choice",
    "roi_align",
    "roi_align_backward",
    "rpn_targets",
    "sample_hard_negatives",
    "sample_naive",
    "sample_rois",
    "set_cpu_target",
    "set_num_threads",
    "soft_nms",
    "ssd_default_boxes",
    "ssd_targets",
]
