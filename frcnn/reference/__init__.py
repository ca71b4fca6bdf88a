"""The ops of `frcnn.kernels` in plain NumPy: the definition that every kernel is checked against.

Names, arguments and results are the same, and are described there. Arguments are not checked.
"""

from frcnn.kernels.ssd import ssd_default_boxes
from frcnn.reference.anchors import base_anchors, grid_anchors
from frcnn.reference.assign import assign_boxes
from frcnn.reference.box_coder import decode_boxes, encode_boxes
from frcnn.reference.check_valid import check_valid
from frcnn.reference.conv import convolve, convolve_backward
from frcnn.reference.detections import detections
from frcnn.reference.iou import box_iou
from frcnn.reference.max_pool import max_pool_nhwc, max_pool_nhwc_backward
from frcnn.reference.nms import nms, nms_with_mask
from frcnn.reference.normalize import normalize_images
from frcnn.reference.proposals import proposals
from frcnn.reference.random_choice import random_choice
from frcnn.reference.roi_align import (
    pyramid_roi_align,
    pyramid_roi_align_backward,
    roi_align,
    roi_align_backward,
)
from frcnn.reference.sampling import rpn_targets, sample_rois
from frcnn.reference.soft_nms import soft_nms
from frcnn.reference.ssd import ssd_targets
from frcnn.reference.ssd_parts import (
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
    "soft_nms",
    "ssd_default_boxes",
    "ssd_targets",
]
