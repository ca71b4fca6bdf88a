"""The primitives through frcnn's Ascend operators.

What an operator cannot take goes to the fallback: sizes that are unknown when a graph is compiled,
and sizes past the limits below, which come from the size of a core's buffer.
"""

from math import nan
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from frcnn.kernels.convert import Four
from frcnn.ops import parameters, plain
from frcnn.ops.ascend import fallback, ranking
from frcnn.ops.ascend.operators import operator
from frcnn.ops.stock import Inputs, pair, wide

MAX_BASE_ANCHORS = 1024
MAX_MAP_SIDES = 8192  # height + width
MAX_POOLED = 128


def box_iou(inputs: Inputs, mode: str, offset: int) -> Tensor:
    if not plain.sizes_known(inputs):
        return fallback.box_iou(inputs, mode, offset)
    shape = inputs[0].shape[0], inputs[1].shape[0]
    return plain.run(operator("DetIou"), inputs, (parameters.iou(mode, offset),), shape)


def encode_boxes(inputs: Inputs, means: Four, stds: Four, offset: int) -> Tensor:
    if not plain.sizes_known(inputs):
        return fallback.encode_boxes(inputs, means, stds, offset)
    options = parameters.encoder(means, stds, offset)
    return plain.run(operator("DetEncode"), inputs, (options,), (inputs[0].shape[0], 4))


def decode_boxes(inputs: Inputs, *coder: Any) -> Tensor:
    if not plain.sizes_known(inputs):
        return fallback.decode_boxes(inputs, *coder)
    options = parameters.decoder(*coder)
    return plain.run(operator("DetDecode"), inputs, (options,), (inputs[0].shape[0], 4))


def grid_anchors(inputs: Inputs, feature_shape: Any, stride: Any) -> Tensor:
    count = inputs[0].shape[0]
    if not plain.sizes_known(inputs) or count > MAX_BASE_ANCHORS:
        return fallback.grid_anchors(inputs, feature_shape, stride)
    height, width = pair(feature_shape)
    axes = tuple([parameters.grid_axis(feature_shape, stride, axis) for axis in (0, 1)])
    return plain.run(operator("DetGridAnchors"), inputs, axes, (height * width * count, 4))


@ops.constexpr(reuse_result=False)
def _group_numbers(sizes: tuple[int, ...]) -> Tensor:
    return Tensor(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))


def keep_in_lists(
    boxes: Tensor, valid: Tensor, iou_threshold: float, sizes: tuple[int, ...]
) -> Tensor:
    """The NMS mask of consecutive lists of these sizes, each best first, in one launch."""
    boxes = ops.masked_fill(boxes, ops.logical_not(valid)[:, None], nan)
    options = parameters.numbers(iou_threshold)
    keep = operator("DetNmsMask")(ops.stop_gradient(boxes), _group_numbers(sizes), options)
    return ops.stop_gradient(keep) > 0


def _keep_sorted(boxes: Tensor, valid: Tensor, iou_threshold: float) -> Tensor:
    return keep_in_lists(boxes, valid, iou_threshold, (boxes.shape[0],))


def nms_with_mask(inputs: Inputs, iou_threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    if not plain.sizes_known(inputs):
        return fallback.nms_with_mask(inputs, iou_threshold)
    return ranking.nms_with_mask(inputs, iou_threshold, _keep_sorted)


@ops.constexpr(check=False)
def _fits(features: tuple[int, ...], rois: tuple[int, ...], output_size: Any) -> bool:
    sides, bins = features[1] + features[2], max(pair(output_size))
    return 0 not in features + rois and sides <= MAX_MAP_SIDES and bins <= MAX_POOLED


def roi_align_channels_last(features: Tensor, rois: Tensor, *options: Any) -> Tensor:
    """(R, h, w, C) from (B, H, W, C). A row with image -1 gives zeros, and reads nothing."""
    if not (plain.sizes_known((features, rois)) and _fits(features.shape, rois.shape, options[-1])):
        pooled = fallback.roi_align((features.transpose(0, 3, 1, 2), rois), *options)
        return pooled.transpose(0, 2, 3, 1)
    bins, sampling = parameters.shaped(*pair(options[-1])), parameters.sampling(*options[:-1])
    stored = features if features.dtype == ms.float16 else wide(features)
    pooled = operator("DetRoiAlign")(stored, ops.stop_gradient(wide(rois)), bins, sampling)
    return ops.cast(pooled, ms.bfloat16) if features.dtype == ms.bfloat16 else pooled


def roi_align(inputs: Inputs, *options: Any) -> Tensor:
    pooled = roi_align_channels_last(inputs[0].transpose(0, 2, 3, 1), inputs[1], *options)
    return pooled.transpose(0, 3, 1, 2)
