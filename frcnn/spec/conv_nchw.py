"""`convolve` for layers that keep MindSpore's layouts. CPU only."""

from __future__ import annotations

from frcnn.spec.declaration import Tolerance, declare
from frcnn.spec.kinds import Array, Input, Inputs

_WINOGRAD = Tolerance(absolute=1e-5, sums=True)


@declare(
    gradient=("x", "weight", "bias", ("norm", 0), ("norm", 1), "residual"), tolerance=_WINOGRAD
)
def convolve_nchw(
    x: Input,
    weight: Input,
    *,
    bias: Input | None = None,
    norm: Inputs | None = None,
    epsilon: float = 1e-5,
    residual: Input | None = None,
    stride: int = 1,
    padding: tuple[int, int, int, int] = (0, 0, 0, 0),
    relu: bool = False,
    transposed: bool = False,
    x_last: bool = False,
    out_last: bool = False,
    residual_last: bool = False,
) -> Array:
    """`relu(norm(correlation(x, weight) + bias) + residual)`, with the arithmetic of `convolve`.

    Args:
        x: maps (B, in, H, W). Or rows (B, in), which make a dense layer.
        weight: (out, in, height, width), or (out, in) for rows.
        bias: (out,).
        norm: gamma, beta, mean and variance, each (out,), of batch norm with fixed statistics.
        residual: like the result, or half its height and width (rounded up), to be enlarged.
        padding: zeros at the top, bottom, left and right of the maps.
        transposed: makes each cell of x a square of `stride` cells, by a weight (in, out, stride,
            stride). It goes with no norm, residual or padding.
        x_last: whether the maps of x are channels-last, which saves moving them.
        out_last: the same for the result.
        residual_last: the same for the residual.
    """
    return locals()


@declare(tolerance=_WINOGRAD)
def convolve_nchw_backward(
    grad: Input,
    out: Input,
    x: Input,
    weight: Input,
    *,
    bias: Input | None = None,
    norm: Inputs | None = None,
    epsilon: float = 1e-5,
    residual: Input | None = None,
    stride: int = 1,
    padding: tuple[int, int, int, int] = (0, 0, 0, 0),
    relu: bool = False,
    transposed: bool = False,
    x_last: bool = False,
    out_last: bool = False,
    residual_last: bool = False,
    input_gradient: bool = True,
) -> tuple[Array, ...]:
    """The gradients of `out = convolve_nchw(...)`, given that of `out`.

    They are those of x (if `input_gradient`) and weight, and any bias, gamma, beta and residual.
    """
    return locals()
