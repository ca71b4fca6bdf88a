"""Pyramid ROIAlign that pools every RoI on every level, and keeps its own level's result.

The Ascend operator is channels-last, and skips rows with image -1, so it pools each RoI once.
"""

from typing import Any

from mindspore import Tensor, ops

from frcnn.ops.ascend.primitives import roi_align_channels_last
from frcnn.ops.composed.tensors import Inputs, areas, floats, has_ascend_operator, ints, where
from frcnn.ops.primitives import roi_align


def _laid_out(x: Tensor, is_last: bool, last: bool) -> Tensor:
    """`x` with its channels last or first."""
    if is_last == last:
        return x
    return x.transpose(0, 2, 3, 1) if last else x.transpose(0, 3, 1, 2)


def pyramid_roi_align(inputs: Inputs, levels: int, spatial_scales: Any, *options: Any) -> Tensor:
    finest_scale, sampling_ratio, mode, offset, channels_last, output_size = options
    rois = floats(inputs[-1])
    real = ops.logical_and(rois[:, 0] != -1, ops.isfinite(rois).all(axis=1))
    rois = where(real, rois, 0.0)
    size = ops.sqrt(areas(rois[:, 1:], offset)) / finest_scale + 1e-6
    own_level = ints(ops.zeros_like(size))
    for level in range(1, levels):
        own_level = own_level + ints(size >= 2.0**level)
    ascend = has_ascend_operator("roi_align")
    result = None
    for level in range(levels):
        features = _laid_out(inputs[level], channels_last, ascend)
        scale, own = spatial_scales[level], ops.logical_and(real, own_level == level)
        if ascend:
            pooled = roi_align_channels_last(
                features, where(own, rois, -1.0), scale, sampling_ratio, mode, output_size
            )
        else:
            pooled = roi_align(
                features,
                rois,
                output_size,
                spatial_scale=scale,
                sampling_ratio=sampling_ratio,
                mode=mode,
            )
            pooled = where(own, pooled, 0.0)
        result = pooled if result is None else result + pooled
    return _laid_out(result, ascend, channels_last)
