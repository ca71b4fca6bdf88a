"""Options as small float32 tensors, which is how the Ascend and AKG kernels take them.

These run at compile time in graph mode, and once for each set of options in PyNative mode.
"""

from collections.abc import Callable
from functools import lru_cache
from math import inf, log
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from frcnn.kernels.convert import Four
from frcnn.ops.stock import pair

IOU_MODES = ("iou", "iof", "giou")
_ROI_MODES = ("aligned", "legacy", "inclusive")


def _packed(values: Callable[..., Any]) -> Callable[..., Tensor]:
    @lru_cache(1024)
    def tensor(*options: Any) -> Tensor:
        return Tensor(np.array(values(*options), np.float32))

    return ops.constexpr(
        lambda *options: tensor(*options), name=values.__name__, reuse_result=False
    )


@_packed
def numbers(*values: float) -> Any:
    return values


@_packed
def shaped(*sizes: int) -> Any:
    """For sizes that a kernel's compiler or tiling needs, since they see only shapes."""
    return np.zeros(sizes)


@_packed
def iou(mode: str, offset: int) -> Any:
    return IOU_MODES.index(mode), offset


@_packed
def encoder(means: Four, stds: Four, offset: int) -> Any:
    return *np.broadcast_to(means, 4), *np.broadcast_to(stds, 4), offset


@_packed
def decoder(means: Four, stds: Four, offset: int, wh_ratio_clip: float, max_shape: Any) -> Any:
    sizes = np.array(pair(max_shape)[::-1], np.float32)
    bounds = *np.where(sizes < inf, 0, -inf), *(sizes - offset)
    coder = *np.broadcast_to(means, 4), *np.broadcast_to(stds, 4), offset
    return *coder, abs(log(wh_ratio_clip)), *bounds


@_packed
def grid_axis(feature_shape: Any, stride: Any, axis: int) -> Any:
    """The coordinates of a grid's rows (axis 0) or columns."""
    return np.arange(pair(feature_shape)[axis], dtype=np.float32) * np.float32(pair(stride)[axis])


@_packed
def sampling(spatial_scale: float, sampling_ratio: int, mode: str) -> Any:
    return spatial_scale, sampling_ratio, _ROI_MODES.index(mode)
