"""ROIAlign on one feature map or a pyramid of them, and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from frcnn.spec.declaration import SUMS, declare
from frcnn.spec.kinds import Array, Input, Inputs, Shape, Shapes

RoiMode = Literal["aligned", "legacy", "inclusive"]

ROUND_DOWN = -2


@declare(gradient=("features",), constant=("rois",), tolerance=SUMS, keeps_narrow=True)
def roi_align(
    features: Input,
    rois: Input,
    output_size: int | tuple[int, int],
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 2,
    mode: RoiMode = "aligned",
) -> Array:
    """Pools `features` (B, C, H, W) over `rois` (R, 5) of image, x1, y1, x2, y2: (R, C, h, w).

    A bin averages `sampling_ratio` squared bilinear samples. With 0 or -1 it takes one a pixel,
    rounded up, and with -2 rounded down, as MindSpore does. "aligned" shifts by half a pixel,
    "legacy" does not and widens a RoI to 1×1, and "inclusive" adds one to the far corner. A RoI
    with a NaN or an infinity gives zeros.
    """
    return locals()


@declare(tolerance=SUMS)
def roi_align_backward(
    grad: Input,
    rois: Input,
    feature_shape: Shape,
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 2,
    mode: RoiMode = "aligned",
) -> Array:
    """The gradient of `roi_align` for its features, the same to the bit at any thread count."""
    return locals()


@declare(gradient=("features",), constant=("rois",), tolerance=SUMS, keeps_narrow=True)
def pyramid_roi_align(
    features: Inputs,
    rois: Input,
    output_size: int | tuple[int, int],
    *,
    spatial_scales: Sequence[float],
    finest_scale: float = 56.0,
    sampling_ratio: int = 2,
    mode: RoiMode = "aligned",
    offset: int = 0,
    channels_last: bool = False,
) -> Array:
    """`roi_align` with each RoI pooled from level floor(log2(sqrt(area) / finest_scale + 1e-6)).

    `features` go from the finest level to the coarsest, and `offset` applies to the area. A row
    with image -1 is padding and gives zeros. With `channels_last`, features are (B, H, W, C) and
    the result is (R, h, w, C).
    """
    return locals()


@declare(tolerance=SUMS)
def pyramid_roi_align_backward(
    grad: Input,
    rois: Input,
    feature_shapes: Shapes,
    *,
    spatial_scales: Sequence[float],
    finest_scale: float = 56.0,
    sampling_ratio: int = 2,
    mode: RoiMode = "aligned",
    offset: int = 0,
    channels_last: bool = False,
) -> tuple[Array, ...]:
    """The gradient of `pyramid_roi_align` for each level's features."""
    return locals()
