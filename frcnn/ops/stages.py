"""The stages of `frcnn.kernels` on tensors. Only `pyramid_roi_align` has a gradient."""

from collections.abc import Sequence

from mindspore import Tensor

from frcnn.kernels.assign import Claim
from frcnn.kernels.convert import Four
from frcnn.kernels.roi_align import RoiMode
from frcnn.ops.dispatch import frozen, run


def assign_boxes(
    anchors: Tensor,
    gt_boxes: Tensor,
    *,
    pos_iou: float,
    neg_iou: float,
    min_pos_iou: float,
    valid: Tensor | None = None,
    gt_labels: Tensor | None = None,
    claim: Claim = "last",
    offset: int = 0,
) -> Tensor:
    """See `frcnn.kernels.assign_boxes`."""
    given = [array for array in (gt_labels, valid) if array is not None]
    rule = (offset, pos_iou, neg_iou, min_pos_iou, claim)
    options = (*rule, gt_labels is not None, valid is not None)
    return run("assign_boxes", (anchors, gt_boxes, *given), options)


def rpn_targets(
    anchors: Tensor,
    gt_boxes: Tensor,
    gt_labels: Tensor,
    image_sizes: Tensor,
    seed: Tensor,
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
) -> tuple[Tensor, Tensor, Tensor]:
    """See `frcnn.kernels.rpn_targets`. `seed` is int32 of shape (2,)."""
    rule = (pos_iou, neg_iou, min_pos_iou, claim)
    options = (
        frozen(means),
        frozen(stds),
        offset,
        *rule,
        num_samples,
        max_positive,
        allowed_border,
    )
    return run("rpn_targets", (anchors, gt_boxes, gt_labels, image_sizes, seed), options)


def proposals(
    scores: Sequence[Tensor],
    deltas: Sequence[Tensor],
    anchors: Tensor,
    image_sizes: Tensor,
    *,
    pre_nms: int = 2000,
    max_output: int = 2000,
    iou_threshold: float = 0.7,
    min_size: float = 0.0,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    wh_ratio_clip: float = 0.016,
    offset: int = 0,
    channels_last: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """See `frcnn.kernels.proposals`."""
    coder, selection = (
        (frozen(means), frozen(stds), offset, wh_ratio_clip),
        (min_size, iou_threshold, max_output),
    )
    options = (*coder, *selection, pre_nms, channels_last, len(scores), len(deltas))
    return run("proposals", (*scores, *deltas, anchors, image_sizes), options)


def sample_rois(
    proposals: Tensor,
    valid: Tensor,
    gt_boxes: Tensor,
    gt_labels: Tensor,
    seed: Tensor,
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
) -> tuple[Tensor, Tensor, Tensor]:
    """See `frcnn.kernels.sample_rois`. `seed` is int32 of shape (2,)."""
    rule = (pos_iou, neg_iou, min_pos_iou, claim)
    options = (frozen(means), frozen(stds), offset, *rule, num_samples, max_positive)
    return run("sample_rois", (proposals, valid, gt_boxes, gt_labels, seed), options)


def pyramid_roi_align(
    features: Sequence[Tensor],
    rois: Tensor,
    output_size: int | tuple[int, int],
    *,
    spatial_scales: Sequence[float],
    finest_scale: float = 56.0,
    sampling_ratio: int = 2,
    mode: RoiMode = "aligned",
    offset: int = 0,
    channels_last: bool = False,
) -> Tensor:
    """See `frcnn.kernels.pyramid_roi_align`."""
    pyramid = (len(features), frozen(spatial_scales), finest_scale)
    options = (*pyramid, sampling_ratio, mode, offset, channels_last, frozen(output_size))
    return run("pyramid_roi_align", (*features, rois), options)


def detections(
    logits: Tensor,
    deltas: Tensor,
    proposals: Tensor,
    valid: Tensor,
    image_sizes: Tensor,
    *,
    score_threshold: float = 0.05,
    iou_threshold: float = 0.5,
    max_output: int = 100,
    min_size: float = 0.0,
    means: Four = (0, 0, 0, 0),
    stds: Four = (0.1, 0.1, 0.2, 0.2),
    wh_ratio_clip: float = 0.016,
    offset: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """See `frcnn.kernels.detections`."""
    coder, selection = (
        (frozen(means), frozen(stds), offset, wh_ratio_clip),
        (min_size, iou_threshold, max_output),
    )
    inputs = (logits, deltas, proposals, valid, image_sizes)
    return run("detections", inputs, (*coder, *selection, score_threshold))
