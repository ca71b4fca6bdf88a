"""Region proposals, one level of one image at a time."""

from typing import Any

from mindspore import Tensor, ops

from frcnn.ops.composed.selection import DROPPED, best_first, decode, finish, suppress
from frcnn.ops.composed.tensors import Inputs, floats, stacked, where


def _by_anchor(level: Tensor, channels_last: bool) -> Tensor:
    """One image's (A, H, W) or (H, W, A) values in the order y, x, anchor."""
    return floats(level if channels_last else level.transpose(1, 2, 0)).reshape(-1)


def proposals(inputs: Inputs, *options: Any) -> tuple[Tensor, Tensor, Tensor]:
    coder = options[:4]
    min_size, iou_threshold, max_output, pre_nms, channels_last, levels, _ = options[4:]
    anchors, sizes = floats(inputs[-2]), floats(inputs[-1])
    images = []
    for image in range(sizes.shape[0]):
        all_boxes, all_scores, first = [], [], 0
        for level in range(levels):
            scores = _by_anchor(inputs[level][image], channels_last)
            deltas = _by_anchor(inputs[levels + level][image], channels_last).reshape(-1, 4)
            own = anchors[first : first + scores.shape[0]]
            first += scores.shape[0]
            scores = where(ops.logical_not(ops.isnan(scores)), scores, DROPPED)
            scores, top = best_first(scores, pre_nms)
            boxes, keep = decode(
                ops.gather(own, top, 0), ops.gather(deltas, top, 0), sizes[image], coder, min_size
            )
            all_boxes.append(boxes)
            all_scores.append(where(keep, scores, DROPPED))
        boxes, counts = ops.concat(all_boxes), tuple([own.shape[0] for own in all_boxes])
        scores = suppress(boxes, ops.concat(all_scores), counts, iou_threshold)
        images.append(finish(boxes, scores, max_output))
    boxes, scores, positions = stacked(images)
    return boxes, scores, positions > 0
