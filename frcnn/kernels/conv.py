"""Convolution and dense layers on channels-last maps, fused with what follows them. CPU only."""

from typing import Any

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run


def given(scale: Any, residual: Any, valid: Any) -> tuple[tuple[Any, ...], tuple[bool, ...]]:
    """The optional inputs that are present, and a flag for each of the three."""
    optional = (scale, residual, valid)
    return tuple([x for x in optional if x is not None]), tuple([x is not None for x in optional])


def convolve(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    *,
    scale: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
) -> Array:
    """`relu(correlation(x, weight) * scale + bias + residual)`, in float32.

    The bits do not depend on the number of threads. Large 3×3 layers use Winograd's method: its
    error is about 1e-6 of the largest output, and a NaN or infinity spoils whole 4×4 tiles.

    Args:
        x: maps (B, H, W, in). Or rows (B, K), each a flattened window, which makes a dense layer.
        weight: (height, width, in, out). For rows it may also be (K, out).
        bias, scale: (out,).
        residual: like the result, or half its height and width (rounded up), to be enlarged.
        valid: (B,). Other items give zeros and cost nothing.
        padding: zeros on every side of the maps.
        bfloat16: allows rounding the factors of products to bfloat16, where that is faster.
    """
    optional, flags = given(scale, residual, valid)
    return run("convolve", (x, weight, bias, *optional), (stride, padding, relu, bfloat16, *flags))


def convolve_backward(
    grad: ArrayLike,
    out: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    *,
    scale: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
    input_gradient: bool = True,
) -> tuple[Array, ...]:
    """The gradients of `out = convolve(...)`, given that of `out`.

    They are those of x (if `input_gradient`), weight, bias, scale (if any) and residual (if any).
    """
    optional, flags = given(scale, residual, valid)
    options = (stride, padding, relu, bfloat16, *flags, input_gradient)
    return run("convolve_backward", (x, weight, bias, *optional, out, grad), options)
