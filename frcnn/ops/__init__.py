"""A stand-in for `mindspore.ops` and `mindspore.ops.operations`, with frcnn's detection ops.

    from frcnn import ops           # in place of: from mindspore import ops
    from frcnn import ops as P      # in place of: from mindspore.ops import operations as P

Every name that is not imported from frcnn below is MindSpore's own.
"""

import sys as _sys
from typing import TYPE_CHECKING, Any

import mindspore as _ms

from frcnn.ops import backend
from frcnn.ops.dropin import (
    IOU,
    BoundingBoxDecode,
    BoundingBoxEncode,
    CheckValid,
    NMSWithMask,
    RandomChoiceWithMask,
    ROIAlign,
    bounding_box_decode,
    bounding_box_encode,
    check_valid,
    choice_with_mask,
    iou,
)
from frcnn.ops.layers import convolve, max_pool_nhwc, normalize_images
from frcnn.ops.primitives import (
    box_iou,
    decode_boxes,
    encode_boxes,
    grid_anchors,
    nms_with_mask,
    random_choice,
    roi_align,
)
from frcnn.ops.seeds import SeedStream
from frcnn.ops.ssd import SSDTargetGenerator, ssd_targets
from frcnn.ops.stages import (
    assign_boxes,
    detections,
    proposals,
    pyramid_roi_align,
    rpn_targets,
    sample_rois,
)

operations = _sys.modules[__name__]

# Graph mode does not see a module's __getattr__, so the other names must really be here.
for _module in (_ms.ops, _ms.ops.operations):
    for _name, _value in vars(_module).items():
        if not _name.startswith("__"):
            globals().setdefault(_name, _value)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
