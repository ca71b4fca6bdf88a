"""Soft-NMS, which lowers the scores of overlapping boxes instead of removing them."""

import numpy as np
from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.soft_nms import Decay
from frcnn.reference.arrays import as_floats, as_rows, quiet
from frcnn.reference.iou import box_iou


@quiet
def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.3,
    *,
    method: Decay = "linear",
    sigma: float = 0.5,
    min_score: float = 1e-3,
    classes: ArrayLike | None = None,
    max_output: int | None = None,
    offset: int = 0,
) -> tuple[Array, Array]:
    boxes, scores = as_rows(boxes), as_floats(scores).copy()
    classes = np.zeros(len(boxes)) if classes is None else np.asarray(classes)
    left = np.flatnonzero(~np.isnan(boxes).any(axis=1))
    keep: list[int] = []
    while len(left := left[scores[left] >= np.float32(min_score)]) and len(keep) != max_output:
        best = left[scores[left].argmax()]
        keep.append(best)
        left = left[left != best]
        rivals = left[classes[left] == classes[best]]
        ious = box_iou(boxes[best], boxes[rivals], offset=offset)[0]
        if method == "gaussian":
            scores[rivals] *= np.exp(-ious * ious / np.float32(sigma))
        else:
            scores[rivals] *= np.where(ious > np.float32(iou_threshold), 1 - ious, 1)
    return np.array(keep, np.int64), scores[keep]
