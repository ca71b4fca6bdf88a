"""The primitives of `frcnn.kernels` on tensors. Only `roi_align` has a gradient."""

from math import inf

from mindspore import Tensor

from frcnn.kernels.convert import Four
from frcnn.kernels.iou import IouMode
from frcnn.kernels.roi_align import RoiMode
from frcnn.ops.dispatch import frozen, run


def box_iou(a: Tensor, b: Tensor, *, mode: IouMode = "iou", offset: int = 0) -> Tensor:
    """See `frcnn.kernels.box_iou`."""
    return run("box_iou", (a, b), (mode, offset))


def encode_boxes(
    anchors: Tensor,
    boxes: Tensor,
    *,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    offset: int = 0,
) -> Tensor:
    """See `frcnn.kernels.encode_boxes`."""
    return run("encode_boxes", (anchors, boxes), (frozen(means), frozen(stds), offset))


def decode_boxes(
    anchors: Tensor,
    deltas: Tensor,
    *,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    max_shape: tuple[float, float] | None = None,
    wh_ratio_clip: float = 0.016,
    offset: int = 0,
) -> Tensor:
    """See `frcnn.kernels.decode_boxes`."""
    size = inf if max_shape is None else frozen(max_shape)
    return run(
        "decode_boxes",
        (anchors, deltas),
        (frozen(means), frozen(stds), offset, wh_ratio_clip, size),
    )


def nms_with_mask(bboxes: Tensor, iou_threshold: float = 0.5) -> tuple[Tensor, Tensor, Tensor]:
    """See `frcnn.kernels.nms_with_mask`."""
    return run("nms_with_mask", (bboxes,), (iou_threshold,))


def grid_anchors(
    base_anchors: Tensor, feature_shape: tuple[int, int], stride: float | tuple[float, float]
) -> Tensor:
    """See `frcnn.kernels.grid_anchors`."""
    return run("grid_anchors", (base_anchors,), (frozen(feature_shape), frozen(stride)))


def check_valid(boxes: Tensor, img_metas: Tensor) -> Tensor:
    """See `frcnn.kernels.check_valid`."""
    return run("check_valid", (boxes, img_metas), ())


def random_choice(
    mask: Tensor, count: int, seed: Tensor, *, batched: bool = False
) -> tuple[Tensor, Tensor]:
    """See `frcnn.kernels.random_choice`. `seed` is int32 of shape (2,)."""
    return run("random_choice", (mask, seed), (count, batched))


def roi_align(
    features: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 2,
    mode: RoiMode = "aligned",
) -> Tensor:
    """See `frcnn.kernels.roi_align`."""
    return run(
        "roi_align", (features, rois), (spatial_scale, sampling_ratio, mode, frozen(output_size))
    )
