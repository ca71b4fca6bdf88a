"""SSD's default boxes, and its training targets in one kernel."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array, Four
from frcnn.kernels.dispatch import run

_FEW, _MANY = (1, 2, 1 / 2), (1, 2, 1 / 2, 3, 1 / 3)


def ssd_default_boxes(
    feature_shapes: Sequence[int | tuple[int, int]] = (38, 19, 10, 5, 3, 1),
    sizes: Sequence[float] = (30, 60, 111, 162, 213, 264, 315),
    ratios: Sequence[Sequence[float]] = (_FEW, _MANY, _MANY, _MANY, _FEW, _FEW),
    steps: Sequence[float] = (8, 16, 32, 64, 100, 300),
) -> Array:
    """Anchors (N, 4) as cx, cy, w, h, by level, y, x and shape. The defaults give SSD300's 8,732.

    Level i has cells `steps[i]` apart on a map of `feature_shapes[i]`, a side or (height, width).
    Each cell has squares of side sizes[i] and sqrt(sizes[i] * sizes[i + 1]), then a box with the
    first one's area for each of `ratios[i]` (width over height) other than 1.
    """
    levels = len(feature_shapes)
    if not levels or (len(sizes), len(ratios), len(steps)) != (levels + 1, levels, levels):
        raise ValueError(
            f"{levels} feature_shapes need {levels + 1} sizes, {levels} ratios and {levels} steps, "
            f"and there must be a level; got {len(sizes)}, {len(ratios)} and {len(steps)}"
        )
    if any(np.ndim(own) != 1 for own in ratios):
        raise ValueError(f"ratios must hold a sequence for each level, got {ratios}")
    for name, values in (("sizes", sizes), ("ratios", np.hstack(ratios)), ("steps", steps)):
        if not all(0 < value < np.inf for value in values):
            raise ValueError(f"{name} must be positive and finite, got {values}")
    grids = []
    for shape, size, larger, own, step in zip(feature_shapes, sizes, sizes[1:], ratios, steps):
        # As corners, boxes of no size at the first cell's centre; the grid moves them to each cell.
        centres = run("grid_anchors", ([[step / 2] * 4],), (shape, step))[:, None, :2]
        sides = [(size, size), (np.sqrt(size * larger),) * 2]
        sides += [(size * np.sqrt(ratio), size / np.sqrt(ratio)) for ratio in own if ratio != 1]
        grids.append(np.dstack(np.broadcast_arrays(centres, np.array(sides))).reshape(-1, 4))
    return np.vstack(grids, dtype=np.float32)


def ssd_targets(
    anchors: ArrayLike,
    cls_preds: ArrayLike | None,
    gt_boxes: ArrayLike,
    gt_ids: ArrayLike,
    *,
    iou_thresh: float = 0.5,
    neg_thresh: float = 0.5,
    negative_mining_ratio: float = 3,
    stds: Four = (0.1, 0.1, 0.2, 0.2),
) -> tuple[Array, Array, Array]:
    """Class targets (B, N) as int32, box targets (B, N, 4) and box masks (B, N, 4).

    `anchors` (N, 4) or (1, N, 4) are cx, cy, w, h, and `gt_boxes` (B, M, 4) are corners. In
    `gt_ids` (B, M) or (B, M, 1), classes start at 0, -1 is padding and -2 a crowd region.

    Each box gets an anchor of its own. Any other anchor goes to its best box if their IoU is at
    least `iou_thresh`, or is the best that the box has. Its class target is the box's id + 1.

    Of the anchors left with every IoU below `neg_thresh`, those with the highest background loss
    under `cls_preds` (B, N, C + 1) get 0, `negative_mining_ratio` of them for each positive. The
    rest get -1. With a ratio of 0 or less all that are left get 0, and `cls_preds` may be None.
    An anchor more than half inside a crowd region never gets 0.
    """
    preds = () if cls_preds is None else (cls_preds,)
    options = ((0, 0, 0, 0), stds, 0, iou_thresh, neg_thresh, negative_mining_ratio, len(preds))
    return run("ssd_targets", (anchors, gt_boxes, gt_ids, *preds), options)
