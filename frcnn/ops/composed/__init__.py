"""The stages as MindSpore ops over the primitives, for any device without a fused kernel."""

from frcnn.ops.composed.assign import assign_boxes
from frcnn.ops.composed.detections import detections
from frcnn.ops.composed.proposals import proposals
from frcnn.ops.composed.roi_align import pyramid_roi_align
from frcnn.ops.composed.sampling import rpn_targets, sample_rois
from frcnn.ops.composed.ssd import ssd_targets

__all__ = [
    "assign_boxes",
    "detections",
    "proposals",
    "pyramid_roi_align",
    "rpn_targets",
    "sample_rois",
    "ssd_targets",
]
