"""The two training stages: assign, draw a sample, and encode its positives."""

from numpy.typing import ArrayLike

from frcnn.kernels.assign import Claim
from frcnn.kernels.convert import Array, Four, Seed, seed_words
from frcnn.kernels.dispatch import run


def rpn_targets(
    anchors: ArrayLike,
    gt_boxes: ArrayLike,
    gt_labels: ArrayLike,
    image_sizes: ArrayLike,
    seed: Seed,
    *,
    pos_iou: float = 0.7,
    neg_iou: float = 0.3,
    min_pos_iou: float = 0.3,
    claim: Claim = "last",
    num_samples: int = 256,
    max_positive: int = 128,
    allowed_border: float = 0.0,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    offset: int = 0,
) -> tuple[Array, Array, Array]:
    """A sample of each image's anchors: indices (B, S), labels (B, S) and deltas (B, S, 4).

    Anchors (N, 4) that reach more than `allowed_border` out of the picture, whose (height, width)
    is in `image_sizes` (B, 2), are ignored. The rest go through `assign_boxes` with `gt_boxes`
    (B, G, 4) and `gt_labels` (B, G). Up to `max_positive` positives come first (label 1), then
    negatives (0), then padding (-1). Deltas are zero unless the anchor is positive.
    """
    rule = (pos_iou, neg_iou, min_pos_iou, claim)
    options = (means, stds, offset, *rule, num_samples, max_positive, allowed_border)
    return run(
        "rpn_targets", (anchors, gt_boxes, gt_labels, image_sizes, seed_words(seed)), options
    )


def sample_rois(
    proposals: ArrayLike,
    valid: ArrayLike,
    gt_boxes: ArrayLike,
    gt_labels: ArrayLike,
    seed: Seed,
    *,
    pos_iou: float = 0.5,
    neg_iou: float = 0.5,
    min_pos_iou: float = 0.5,
    claim: Claim = "last",
    num_samples: int = 512,
    max_positive: int = 128,
    means: Four = (0, 0, 0, 0),
    stds: Four = (0.1, 0.1, 0.2, 0.2),
    offset: int = 0,
) -> tuple[Array, Array, Array]:
    """A sample of each image's RoIs: boxes (B, S, 4), labels (B, S) and deltas (B, S, 4).

    The `valid` (B, P) `proposals` (B, P, 4) go through `assign_boxes`, and every ground-truth box
    joins them as a positive. Up to `max_positive` positives come first (labelled with their
    class), then negatives (0), then padding (-1).
    """
    rule = (pos_iou, neg_iou, min_pos_iou, claim)
    options = (means, stds, offset, *rule, num_samples, max_positive)
    return run("sample_rois", (proposals, valid, gt_boxes, gt_labels, seed_words(seed)), options)
