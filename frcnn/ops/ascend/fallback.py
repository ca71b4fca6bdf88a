"""The primitives over Ascend's stock operators, with the meaning that they have on the CPU.

Ascend's IOU computes in float16, and its BoundingBoxDecode may ignore `wh_ratio_clip`, so tensor
arithmetic stands in for both.
"""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from frcnn.ops import plain, stock
from frcnn.ops.ascend import ranking
from frcnn.ops.ascend.sampling import random_choice
from frcnn.ops.stock import Inputs, encode_boxes, grid_anchors, pair, stored, wide
from frcnn.ops.stock import decode_by_arithmetic as decode_boxes

__all__ = [
    "box_iou",
    "check_valid",
    "decode_boxes",
    "encode_boxes",
    "grid_anchors",
    "nms_with_mask",
    "random_choice",
    "roi_align",
]

_MAX_STOCK_BOXES = 2864


def box_iou(inputs: Inputs, mode: str, offset: int) -> Tensor:
    shape = inputs[0].shape[0], inputs[1].shape[0]
    if plain.sizes_known(inputs) and 0 in shape:
        return stored(ops.zeros(shape, ms.float32), inputs)
    return stock.iou_by_arithmetic(inputs, mode, offset)


def _stock_nms(boxes: Tensor, valid: Tensor, iou_threshold: float) -> Tensor:
    # Boxes with no area suppress nothing. The scores are ignored, but agree with the order.
    boxes = ops.masked_fill(boxes, ops.logical_not(valid)[:, None], 0.0)
    ranks = wide(ops.arange(boxes.shape[0], 0, -1))[:, None]
    kept = ops.NMSWithMask(float(iou_threshold))(ops.concat((boxes, ranks), 1))[2]
    return ops.logical_and(kept, valid)


def _keep_sorted(boxes: Tensor, valid: Tensor, iou_threshold: float) -> Tensor:
    """Takes long lists a block at a time, after the boxes kept from earlier blocks have acted."""
    if not plain.sizes_known((boxes,)):
        return _stock_nms(boxes, valid, iou_threshold)
    blocks: Inputs = ()
    masks: Inputs = ()
    for first in range(0, boxes.shape[0], _MAX_STOCK_BOXES):
        block = boxes[first : first + _MAX_STOCK_BOXES]
        alive = valid[first : first + _MAX_STOCK_BOXES]
        for earlier, kept in zip(blocks, masks):
            hit = ops.logical_and(box_iou((block, earlier), "iou", 0) > iou_threshold, kept[None])
            alive = ops.logical_and(alive, ops.logical_not(hit.any(axis=1)))
        blocks, masks = (*blocks, block), (*masks, _stock_nms(block, alive, iou_threshold))
    return ops.concat(masks)


def nms_with_mask(inputs: Inputs, iou_threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    return ranking.nms_with_mask(inputs, iou_threshold, _keep_sorted)


def roi_align(inputs: Inputs, spatial_scale: float, *options: Any) -> Tensor:
    """Rows that name no image, or reach too far, pool to zeros without the operator seeing them."""
    features, rois = inputs[0], wide(inputs[1])
    if plain.sizes_known(inputs) and 0 in (*features.shape, rois.shape[0]):
        shape = (rois.shape[0], features.shape[1], *pair(options[-1]))
        return stored(ops.zeros(shape, ms.float32), inputs[:1])
    image = rois[:, 0]
    named = ops.logical_and(image >= 0, image < features.shape[0])
    near = (ops.abs(rois[:, 1:]) * spatial_scale <= 2.0**22).all(axis=1)
    unusable = ops.logical_not(ops.logical_and(named, near))
    rois = ops.masked_fill(rois, unusable[:, None], 0.0)
    pooled = stock.roi_align((features, rois), spatial_scale, *options)
    return ops.masked_fill(pooled, unusable.reshape(-1, 1, 1, 1), 0.0)


def check_valid(inputs: Inputs) -> Tensor:
    boxes, metas = wide(inputs[0]), wide(inputs[1])
    limits = ops.stack((metas[1], metas[0])) * metas[2] - 1
    return ops.logical_and(boxes[:, :2] >= 0, boxes[:, 2:] <= limits).all(axis=1)
