"""The steps of `ssd_targets`, for building other rules.

A match is the index of an anchor's box, or -1. A sample is 1 for a positive, -1 for a negative and
0 for an anchor to ignore. Both are int32.
"""

import numpy as np
from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array, Four, convert
from frcnn.kernels.dispatch import run


def center_to_corner(boxes: ArrayLike) -> Array:
    """Boxes (..., 4) of cx, cy, w, h as x1, y1, x2, y2."""
    return run("center_to_corner", (boxes,), ())


def corner_to_center(boxes: ArrayLike) -> Array:
    """Boxes (..., 4) of x1, y1, x2, y2 as cx, cy, w, h."""
    return run("corner_to_center", (boxes,), ())


def bipartite_matching(
    scores: ArrayLike, *, threshold: float = 1e-12, is_ascend: bool = False
) -> tuple[Array, Array]:
    """Each row's column and each column's row, or -1, for `scores` (N, M) or (B, N, M).

    Pairs that score strictly above `threshold` are taken greedily, the highest first; with
    `is_ascend`, those below it, the lowest first. The lower row wins a tie, then the lower column.
    """
    return run("bipartite_matching", (scores,), (threshold, is_ascend))


def match_bipartite(ious: ArrayLike, *, threshold: float = 1e-12, share_max: bool = True) -> Array:
    """`bipartite_matching` of anchors to boxes, with ties let in. `ious` is (N, M) or (B, N, M).

    An anchor left over goes to its best box if no anchor overlaps that box more; with `share_max`,
    if that holds for any box. Only IoUs strictly above `threshold` count.
    """
    return run("match_bipartite", (ious,), (share_max, threshold))


def match_maximum(ious: ArrayLike, threshold: float) -> Array:
    """Each anchor's first best box, if their IoU is above 0 and at least `threshold`."""
    return run("match_maximum", (ious,), (threshold,))


def match_composite(first: ArrayLike, *others: ArrayLike) -> Array:
    """For each anchor, the match from the first of several matchers that found one."""
    matches = convert("matches", first, np.dtype(np.int32))
    for other in (convert("matches", given, np.dtype(np.int32)) for given in others):
        if other.shape != matches.shape:
            raise ValueError(f"matches must all have shape {matches.shape}, got {other.shape}")
        matches = np.where(matches >= 0, matches, other)
    return matches


def sample_naive(matches: ArrayLike) -> Array:
    """Every matched anchor as a positive, and every other as a negative."""
    matched = convert("matches", matches, np.dtype(np.int32)) >= 0
    return np.where(matched, np.int32(1), np.int32(-1))


def sample_hard_negatives(
    matches: ArrayLike,
    cls_preds: ArrayLike,
    ious: ArrayLike,
    *,
    ratio: float = 3,
    thresh: float = 0.5,
    min_samples: int = 0,
) -> Array:
    """Samples (B, N): every matched anchor, and the unmatched with the highest background loss.

    An image takes `ratio` negatives for each positive and at least `min_samples`, as far as it has
    unmatched anchors whose `ious` (B, N, M), or best IoUs (B, N), are below `thresh`. `cls_preds`
    (B, N, C + 1) are logits, background first. The lower index wins a tie, and NaN comes last.
    """
    return run("sample_hard_negatives", (matches, cls_preds, ious), (ratio, thresh, min_samples))


def encode_classes(
    samples: ArrayLike, matches: ArrayLike, gt_ids: ArrayLike, *, ignore_label: int = -1
) -> Array:
    """Targets (B, N): a positive's id in `gt_ids` (B, M) plus 1, 0 for a negative, or the label."""
    return run("encode_classes", (samples, matches, gt_ids), (ignore_label,))


def encode_matches(
    samples: ArrayLike,
    matches: ArrayLike,
    anchors: ArrayLike,
    gt_boxes: ArrayLike,
    *,
    means: Four = (0, 0, 0, 0),
    stds: Four = (0.1, 0.1, 0.2, 0.2),
) -> tuple[Array, Array]:
    """Targets and masks (B, N, 4): `encode_boxes` and ones for a positive, zeros elsewhere.

    `anchors` (N, 4) and `gt_boxes` (B, M, 4) are both corners.
    """
    return run("encode_matches", (samples, matches, anchors, gt_boxes), (means, stds, 0))
