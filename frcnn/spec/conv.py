"""Convolution and dense layers on channels-last maps, fused with what follows them. CPU only."""

from __future__ import annotations

from typing import Literal

from frcnn.spec.declaration import Tolerance, declare
from frcnn.spec.kinds import Array, Input, Inputs

_WINOGRAD = Tolerance(absolute=1e-5, sums=True)

Number = Literal["int8", "int16", "float32"]
#: The columns of a packed weight that lie together.
PANEL = 32
#: For each size of tile, where Winograd's method evaluates its polynomials, besides infinity.
WINOGRAD_POINTS = {4: (0, 0.625, -0.625, 1.5, -1.5), 6: (0, 0.5, -0.5, 1, -1, 2, -2)}


@declare(gradient=("x", "weight", "bias", ("norm", 0), "residual"), tolerance=_WINOGRAD)
def convolve(
    x: Input,
    weight: Input,
    bias: Input,
    *,
    norm: Inputs | None = None,
    epsilon: float = 1e-5,
    residual: Input | None = None,
    valid: Input | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
) -> Array:
    """`relu(norm(correlation(x, weight)) + bias + residual)`, in float32.

    The bits do not depend on the number of threads. Large 3×3 layers use Winograd's method. Its
    error follows the inputs, so it shows where they cancel: about 1e-6 of `max|x| * sum|weight|`,
    and under 1e-4 of that for the worst filters. A NaN or infinity spoils whole tiles.

    Args:
        x: maps (B, H, W, in). Or rows (B, K), each a flattened window, which makes a dense layer.
        weight: (height, width, in, out). For rows it may also be (K, out).
        bias: (out,).
        norm: gamma, mean and variance, each (out,), for `(y - mean) * gamma / sqrt(variance +
            epsilon)`.
        residual: like the result, or half its height and width (rounded up), to be enlarged.
        valid: (B,). Other items give zeros and cost nothing.
        padding: zeros on every side of the maps.
        bfloat16: allows rounding the factors of products to 16 bits, where that is faster.
    """
    return locals()


@declare(tolerance=_WINOGRAD)
def convolve_backward(
    grad: Input,
    out: Input,
    x: Input,
    weight: Input,
    bias: Input,
    *,
    norm: Inputs | None = None,
    epsilon: float = 1e-5,
    residual: Input | None = None,
    valid: Input | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
    input_gradient: bool = True,
) -> tuple[Array, ...]:
    """The gradients of `out = convolve(...)`, given that of `out`.

    They are those of x (if `input_gradient`), weight, bias, gamma (if any) and residual (if any).
    """
    return locals()


@declare(tolerance=Tolerance(absolute=2e-2, sums=True))
def convolve_packed(
    x: Input,
    words: Input,
    terms: Input,
    bias: Input,
    *,
    number: Number = "int8",
    size: int = 1,
    window: int = 1,
    tile: int = 0,
    residual: Input | None = None,
    valid: Input | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
) -> Array:
    """`convolve` for prediction, with a weight from `frcnn.kernels.packing.pack_weight`.

    That gives `words`, `terms`, `number`, `size`, `window` and `tile`. Each window of x, or each of
    Winograd's points, is rounded to `number` at a scale of its own. So the bits depend neither on
    the other items nor on the number of threads. Before any ReLU, a window with NaN or infinity
    gives no finite result, and except in int8 neither does one beyond 1e19.

    Args:
        window: how many numbers of x give one result.
        bfloat16: allows the result to be bfloat16, as arrays x and residual may be.
    """
    return locals()
