"""Boxes as deltas from anchors, and back."""

from math import inf

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array, Four
from frcnn.kernels.dispatch import run


def encode_boxes(
    anchors: ArrayLike,
    boxes: ArrayLike,
    *,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    offset: int = 0,
) -> Array:
    """The (N, 4) deltas dx, dy, dw, dh that take each anchor to its box, less `means`, over `stds`.

    dx and dy are the shift of the centre in anchor sides, and dw and dh the logs of side ratios.
    """
    return run("encode_boxes", (anchors, boxes), (means, stds, offset))


def decode_boxes(
    anchors: ArrayLike,
    deltas: ArrayLike,
    *,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    max_shape: tuple[float, float] | None = None,
    wh_ratio_clip: float = 0.016,
    offset: int = 0,
) -> Array:
    """The inverse of `encode_boxes`, with dw and dh clamped to ±|ln wh_ratio_clip|.

    With `max_shape` (height, width), corners are clipped to [0, size - offset]. NaN stays NaN.
    """
    size = inf if max_shape is None else max_shape
    return run("decode_boxes", (anchors, deltas), (means, stds, offset, wh_ratio_clip, size))
