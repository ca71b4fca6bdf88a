"""Max pooling on channels-last maps. CPU only."""

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run


def max_pool_nhwc(x: ArrayLike, size: int, *, stride: int = 1, padding: int = 0) -> Array:
    """(B, H, W, C) to (B, ceil(H / stride), ceil(W / stride), C), in float32.

    Windows start `padding` cells before the map and are cut at its edges. NaN is kept.
    """
    return run("max_pool_nhwc", (x,), (size, stride, padding))


def max_pool_nhwc_backward(
    grad: ArrayLike, x: ArrayLike, size: int, *, stride: int = 1, padding: int = 0
) -> Array:
    """The gradient of x. Each window's goes to the first cell that holds its maximum."""
    return run("max_pool_nhwc_backward", (x, grad), (size, stride, padding))
