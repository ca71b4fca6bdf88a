"""Exact greedy non-maximum suppression."""

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run

_ALL = 2**31 - 1


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    classes: ArrayLike | None = None,
    max_output: int | None = None,
    offset: int = 0,
) -> Array:
    """Indices (int64) of the kept boxes, best first.

    A kept box suppresses worse ones whose IoU with it is strictly above the threshold; with
    `classes`, only those of its own class. The lower index wins a tie. A box with a NaN in its
    corners or score is never kept and never suppresses.
    """
    inputs = (boxes, scores) if classes is None else (boxes, scores, classes)
    limit = _ALL if max_output is None else max_output
    keep, count = run("nms", inputs, (iou_threshold, limit, offset, classes is not None))
    return keep[: count.item()]


def nms_with_mask(bboxes: ArrayLike, iou_threshold: float = 0.5) -> tuple[Array, Array, Array]:
    """MindSpore's form of NMS, on (N, 5) rows of x1, y1, x2, y2, score.

    Returns the rows sorted best first, the numbers 0..N-1 (int32), and a mask of the kept rows.
    """
    return run("nms_with_mask", (bboxes,), (iou_threshold,))
