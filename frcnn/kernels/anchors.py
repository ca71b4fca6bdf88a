"""Anchor boxes."""

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run


def base_anchors(
    base_size: float,
    scales: ArrayLike,
    ratios: ArrayLike,
    *,
    offset: int = 0,
    center: tuple[float, float] | None = None,
    rounded: bool = False,
) -> Array:
    """One cell's anchors, in the order ratio, scale. A ratio is height over width.

    `center` is (x, y). It defaults to the origin, or with `offset=1` to the middle of the first
    `base_size` pixels. `rounded` rounds the corners to whole numbers, halves to even.
    """
    options = (base_size, offset, center is not None, 0 if center is None else center, rounded)
    return run("base_anchors", (scales, ratios), options)


def grid_anchors(
    base_anchors: ArrayLike, feature_shape: tuple[int, int], stride: float | tuple[float, float]
) -> Array:
    """`base_anchors` (A, 4) moved to every cell of an (H, W) map: (H*W*A, 4), by y, x, anchor.

    `stride` is one number, or (y, x) like the shape.
    """
    return run("grid_anchors", (base_anchors,), (feature_shape, stride))
