"""Max pooling on channels-last maps. CPU only."""

from __future__ import annotations

from frcnn.spec.declaration import declare
from frcnn.spec.kinds import Array, Input


@declare(gradient=("x",))
def max_pool_nhwc(x: Input, size: int, *, stride: int = 1, padding: int = 0) -> Array:
    """(B, H, W, C) to (B, ceil(H / stride), ceil(W / stride), C), in float32 unless x is bfloat16.

    Windows start `padding` cells before the map and are cut at its edges. NaN is kept.
    """
    return locals()


@declare()
def max_pool_nhwc_backward(
    grad: Input, x: Input, size: int, *, stride: int = 1, padding: int = 0
) -> Array:
    """The gradient of x. Each window's goes to the first cell that holds its maximum."""
    return locals()
