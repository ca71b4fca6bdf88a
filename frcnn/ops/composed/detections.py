"""Final detections, with one NMS for each class of each image."""

from typing import Any

from mindspore import Tensor, ops

from frcnn.ops.composed.selection import DROPPED, best_first, decode, finish, suppress
from frcnn.ops.composed.tensors import Inputs, bools, floats, ints, padded, stacked, where


def detections(inputs: Inputs, *options: Any) -> tuple[Tensor, Tensor, Tensor]:
    coder = options[:4]
    min_size, iou_threshold, max_output, score_threshold = options[4:]
    logits, deltas, proposals, valid = [padded(floats(x), 1, 1) for x in inputs[:4]]
    sizes = floats(inputs[4])
    count, classes = logits.shape[1], logits.shape[2] - 1
    softmax = ops.softmax(logits, -1)[..., 1:]
    passed = ops.logical_and(softmax > score_threshold, bools(valid)[..., None])
    images = []
    for image in range(sizes.shape[0]):
        anchors = ops.tile(proposals[image], (1, classes)).reshape(-1, 4)
        own = deltas[image, :, -4 * classes :].reshape(-1, 4)
        boxes, keep = decode(anchors, own, sizes[image], coder, min_size)  # (count * classes, 4)
        keep = ops.logical_and(keep.reshape(count, classes), passed[image])
        ranked, order = best_first(
            where(keep, softmax[image], DROPPED).T, count
        )  # (classes, count)
        rows = order * classes + ints(ops.arange(classes))[:, None]
        by_class = ops.gather(boxes, rows.reshape(-1), 0)
        kept = suppress(by_class, ranked.reshape(-1), (count,) * classes, iou_threshold)
        # Back to the order proposal, class, which decides ties.
        scores = ops.gather_elements(
            kept.reshape(classes, count), 1, ops.sort(floats(order))[1]
        ).T.reshape(-1)
        images.append(finish(boxes, scores, max_output))
    boxes, scores, positions = stacked(images)
    return boxes, scores, where(positions > 0, ints((positions - 1) % classes + 1), 0)
