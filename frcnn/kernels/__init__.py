"""The ops on arrays, as native kernels. Nothing here imports MindSpore."""

from frcnn._native import cpu_target, cpu_targets, num_threads, set_cpu_target, set_num_threads
from frcnn.kernels.anchors import base_anchors, grid_anchors
from frcnn.kernels.assign import assign_boxes
from frcnn.kernels.box_coder import decode_boxes, encode_boxes
from frcnn.kernels.check_valid import check_valid
from frcnn.kernels.detections import detections
from frcnn.kernels.iou import box_iou
from frcnn.kernels.nms import nms, nms_with_mask
from frcnn.kernels.proposals import proposals
from frcnn.kernels.random_choice import random_choice
from frcnn.kernels.roi_align import (
    pyramid_roi_align,
    pyramid_roi_align_backward,
    roi_align,
    roi_align_backward,
)
from frcnn.kernels.sampling import rpn_targets, sample_rois

__all__ = [
    "assign_boxes",
    "base_anchors",
    "box_iou",
    "check_valid",
    "cpu_target",
    "cpu_targets",
    "decode_boxes",
    "detections",
    "encode_boxes",
    "grid_anchors",
    "nms",
    "nms_with_mask",
    "num_threads",
    "proposals",
    "pyramid_roi_align",
    "pyramid_roi_align_backward",
    "random_choice",
    "roi_align",
    "roi_align_backward",
    "rpn_targets",
    "sample_rois",
    "set_cpu_target",
    "set_num_threads",
]
