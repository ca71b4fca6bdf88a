"""The primitives over MindSpore's own operators: the benchmark baseline and last resort.

Plain tensor arithmetic stands in where a stock operator lacks a convention, such as `offset=0`.
"""

from math import inf, log
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from frcnn.kernels.convert import Four

Inputs = tuple[Tensor, ...]


def wide(x: Tensor) -> Tensor:
    return ops.cast(x, ms.float32)


def stored(result: Tensor, inputs: Inputs) -> Tensor:
    half = inputs[0].dtype == ms.float16 and inputs[-1].dtype == ms.float16
    return ops.cast(result, ms.float16) if half else result


def _area(near: Tensor, far: Tensor, offset: int) -> Tensor:
    sides = ops.relu(far - near + offset)
    return sides[..., 0] * sides[..., 1]


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    ratio = part / whole
    return ops.select(ratio > 0, ratio, ops.zeros_like(ratio))


def _floats(values: Four) -> Four:
    return float(values[0]), float(values[1]), float(values[2]), float(values[3])


def pair(value: Any) -> Any:
    return value if isinstance(value, tuple) else (value, value)


def box_iou(inputs: Inputs, mode: str, offset: int) -> Tensor:
    if offset == 1 and mode != "giou":
        return stored(ops.IOU(mode)(wide(inputs[1]), wide(inputs[0])), inputs)
    return iou_by_arithmetic(inputs, mode, offset)


def iou_by_arithmetic(inputs: Inputs, mode: str, offset: int) -> Tensor:
    a, b = wide(inputs[0]), wide(inputs[1])
    a_near, a_far, b_near, b_far = a[:, None, :2], a[:, None, 2:], b[None, :, :2], b[None, :, 2:]
    shared = _area(ops.maximum(a_near, b_near), ops.minimum(a_far, b_far), offset)
    own = _area(a_near, a_far, offset)
    joined = own + _area(b_near, b_far, offset) - shared
    result = _ratio(shared, own if mode == "iof" else joined)
    if mode == "giou":
        hull = _area(ops.minimum(a_near, b_near), ops.maximum(a_far, b_far), offset)
        result = result - _ratio(hull - joined, hull)
    return stored(result, inputs)


def _centres_and_sides(boxes: Tensor, offset: int) -> tuple[Tensor, Tensor]:
    return (boxes[:, :2] + boxes[:, 2:]) * 0.5, boxes[:, 2:] - boxes[:, :2] + offset


def encode_boxes(inputs: Inputs, means: Four, stds: Four, offset: int) -> Tensor:
    anchors, boxes = wide(inputs[0]), wide(inputs[1])
    if offset == 1:
        return stored(ops.BoundingBoxEncode(_floats(means), _floats(stds))(anchors, boxes), inputs)
    anchor_centres, anchor_sides = _centres_and_sides(anchors, offset)
    centres, sides = _centres_and_sides(boxes, offset)
    deltas = ops.concat(
        ((centres - anchor_centres) / anchor_sides, ops.log(sides / anchor_sides)), 1
    )
    return stored((deltas - Tensor(means, ms.float32)) / Tensor(stds, ms.float32), inputs)


@ops.constexpr
def _log_limit(wh_ratio_clip: float) -> float:
    return abs(log(wh_ratio_clip))


def decode_boxes(
    inputs: Inputs, means: Four, stds: Four, offset: int, wh_ratio_clip: float, max_shape: Any
) -> Tensor:
    height, width = pair(max_shape)
    if offset == 1 and height != inf:
        size = (int(height) - 1, int(width) - 1)
        decode = ops.BoundingBoxDecode(size, _floats(means), _floats(stds), float(wh_ratio_clip))
        return stored(decode(wide(inputs[0]), wide(inputs[1])), inputs)
    return decode_by_arithmetic(inputs, means, stds, offset, wh_ratio_clip, max_shape)


def decode_by_arithmetic(
    inputs: Inputs, means: Four, stds: Four, offset: int, wh_ratio_clip: float, max_shape: Any
) -> Tensor:
    anchors, deltas = wide(inputs[0]), wide(inputs[1])
    height, width = pair(max_shape)
    deltas = deltas * Tensor(stds, ms.float32) + Tensor(means, ms.float32)
    centres, sides = _centres_and_sides(anchors, offset)
    centres = centres + sides * deltas[:, :2]
    limit = _log_limit(wh_ratio_clip)
    halves = (sides * ops.exp(ops.clamp(deltas[:, 2:], -limit, limit)) - offset) * 0.5
    boxes = ops.concat((centres - halves, centres + halves), 1)
    if height != inf:
        boxes = ops.minimum(
            ops.relu(boxes), Tensor((width, height, width, height), ms.float32) - offset
        )
    return stored(boxes, inputs)


def nms_with_mask(inputs: Inputs, iou_threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    rows, index, mask = ops.NMSWithMask(float(iou_threshold))(wide(inputs[0]))
    return stored(rows, inputs), index, mask


def grid_anchors(inputs: Inputs, feature_shape: Any, stride: Any) -> Tensor:
    height, width = pair(feature_shape)
    stride_y, stride_x = pair(stride)
    down = wide(ops.arange(height)).reshape(-1, 1, 1, 1) * Tensor((0, stride_y) * 2, ms.float32)
    across = wide(ops.arange(width)).reshape(-1, 1, 1) * Tensor((stride_x, 0) * 2, ms.float32)
    return stored((down + across + wide(inputs[0])).reshape(-1, 4), inputs)


_CHECK_VALID = ops.Primitive("CheckValid")  # The class of that name warns that it is deprecated.


def check_valid(inputs: Inputs) -> Tensor:
    return _CHECK_VALID(wide(inputs[0]), wide(inputs[1]))


def random_choice(inputs: Inputs, count: int, batched: bool) -> tuple[Tensor, Tensor]:
    """Stock sampling has its own generator, and takes no seed from a tensor."""
    mask = ops.cast(inputs[0], ms.bool_)
    if not batched:
        return ops.RandomChoiceWithMask(count)(mask)
    rows = [ops.RandomChoiceWithMask(count)(mask[row]) for row in range(mask.shape[0])]
    return ops.stack([row[0] for row in rows]), ops.stack([row[1] for row in rows])


def roi_align(
    inputs: Inputs, spatial_scale: float, sampling_ratio: int, mode: str, output_size: Any
) -> Tensor:
    rois = wide(inputs[1])
    # Every mode is expressed as the inclusive one, because the stock gradient knows no other.
    image, near, far = rois[:, :1], rois[:, 1:3], rois[:, 3:]
    if mode == "aligned":
        rois = ops.concat((image, near - 0.5 / spatial_scale, far - (0.5 / spatial_scale + 1)), 1)
    if mode == "legacy":
        rois = ops.concat((image, near, ops.maximum(far, near + 1 / spatial_scale) - 1), 1)
    height, width = pair(output_size)
    pool = ops.ROIAlign(height, width, float(spatial_scale), max(sampling_ratio, 0), 1)
    return stored(pool(wide(inputs[0]), ops.stop_gradient(rois)), inputs[:1])
