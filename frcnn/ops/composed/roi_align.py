"""Pyramid ROIAlign that pools every RoI on every level, and keeps its own level's result."""

from typing import Any

from mindspore import Tensor, ops

from frcnn.ops.composed.tensors import Inputs, areas, floats, ints, where
from frcnn.ops.primitives import roi_align


def pyramid_roi_align(inputs: Inputs, levels: int, spatial_scales: Any, *options: Any) -> Tensor:
    finest_scale, sampling_ratio, mode, offset, channels_last, output_size = options
    rois = floats(inputs[-1])
    real = ops.logical_and(rois[:, 0] != -1, ops.isfinite(rois).all(axis=1))
    rois = where(real, rois, 0.0)
    size = ops.sqrt(areas(rois[:, 1:], offset)) / finest_scale + 1e-6
    own_level = ints(ops.zeros_like(size))
    for level in range(1, levels):
        own_level = own_level + ints(size >= 2.0**level)
    result = None
    for level in range(levels):
        features = inputs[level].transpose(0, 3, 1, 2) if channels_last else inputs[level]
        pooled = roi_align(
            features,
            rois,
            output_size,
            spatial_scale=spatial_scales[level],
            sampling_ratio=sampling_ratio,
            mode=mode,
        )
        pooled = where(ops.logical_and(real, own_level == level), pooled, 0.0)
        result = pooled if result is None else result + pooled
    return ops.transpose(result, (0, 2, 3, 1)) if channels_last else result
