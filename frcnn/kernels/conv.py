"""Convolution and dense layers on channels-last maps, fused with what follows them. CPU only."""

from typing import Any

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run

Norm = tuple[ArrayLike, ArrayLike, ArrayLike]


def given(norm: Any, residual: Any, valid: Any) -> tuple[tuple[Any, ...], tuple[bool, ...]]:
    """The optional inputs that are present, those with gradients first, and a flag for each."""
    gamma, mean, variance = (None, None, None) if norm is None else norm
    present = tuple([x for x in (gamma, residual, mean, variance, valid) if x is not None])
    return present, (norm is not None, residual is not None, valid is not None)


def convolve(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    *,
    norm: Norm | None = None,
    epsilon: float = 1e-5,
    residual: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
) -> Array:
    """`relu(norm(correlation(x, weight)) + bias + residual)`, in float32.

    The bits do not depend on the number of threads. Large 3×3 layers use Winograd's method: its
    error is up to 1e-5 of the largest output, and a NaN or infinity spoils whole tiles.

    Args:
        x: maps (B, H, W, in). Or rows (B, K), each a flattened window, which makes a dense layer.
        weight: (height, width, in, out). For rows it may also be (K, out).
        bias: (out,).
        norm: gamma, mean and variance, each (out,), for `(y - mean) * gamma / sqrt(variance +
            epsilon)`.
        residual: like the result, or half its height and width (rounded up), to be enlarged.
        valid: (B,). Other items give zeros and cost nothing.
        padding: zeros on every side of the maps.
        bfloat16: allows rounding the factors of products to bfloat16, where that is faster.
    """
    optional, flags = given(norm, residual, valid)
    options = (stride, padding, epsilon, relu, bfloat16, *flags)
    return run("convolve", (x, weight, bias, *optional), options)


def convolve_backward(
    grad: ArrayLike,
    out: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    *,
    norm: Norm | None = None,
    epsilon: float = 1e-5,
    residual: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
    input_gradient: bool = True,
) -> tuple[Array, ...]:
    """The gradients of `out = convolve(...)`, given that of `out`.

    They are those of x (if `input_gradient`), weight, bias, gamma (if any) and residual (if any).
    """
    optional, flags = given(norm, residual, valid)
    options = (stride, padding, epsilon, relu, bfloat16, *flags, input_gradient)
    return run("convolve_backward", (x, weight, bias, *optional, out, grad), options)
