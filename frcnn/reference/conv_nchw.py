"""`convolve`, on arrays that are rearranged for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from frcnn.reference import conv
from frcnn.reference.arrays import as_floats, defines
from frcnn.spec.kinds import Array


def _to_last(maps: ArrayLike, last: bool) -> Array:
    return as_floats(maps) if last else np.moveaxis(as_floats(maps), 1, -1)


def _from_last(maps: Array, last: bool) -> Array:
    return np.ascontiguousarray(maps if last else np.moveaxis(maps, -1, 1))


def _spread_cells(stride: int) -> Any:
    return np.s_[:, stride - 1 :: stride, stride - 1 :: stride]


def _layer(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `convolve`."""
    x, weight = _to_last(given["x"], given["x_last"]), as_floats(given["weight"]).T
    stride = given["stride"]
    if given["transposed"]:  # A convolution of x with zeros between and around its cells.
        batch, height, width, channels = x.shape
        spread = np.zeros((batch, (height + 1) * stride - 1, (width + 1) * stride - 1, channels))
        spread[_spread_cells(stride)] = x
        x, weight, stride = spread, weight.transpose(1, 0, 3, 2)[::-1, ::-1], 1
    elif x.ndim == 4:
        x = np.pad(x, [(0, 0), given["padding"][:2], given["padding"][2:], (0, 0)])
        weight = weight.swapaxes(0, 1)
    bias = np.zeros(weight.shape[-1]) if given["bias"] is None else as_floats(given["bias"])
    layer = {name: given[name] for name in ("epsilon", "relu")}
    layer |= {"x": x, "weight": weight, "bias": bias, "stride": stride}
    if given["norm"] is not None:
        gamma, beta, mean, variance = map(as_floats, given["norm"])
        layer |= {"bias": beta, "norm": (gamma, mean - bias, variance)}
    if given["residual"] is not None:
        layer["residual"] = _to_last(given["residual"], given["residual_last"])
    return layer


@defines
def convolve_nchw(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    norm: Sequence[ArrayLike] | None,
    epsilon: float,
    residual: ArrayLike | None,
    stride: int,
    padding: tuple[int, int, int, int],
    relu: bool,
    transposed: bool,
    x_last: bool,
    out_last: bool,
    residual_last: bool,
) -> Array:
    return _from_last(conv.convolve(**_layer(locals())), out_last)


@defines
def convolve_nchw_backward(
    grad: ArrayLike,
    out: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    norm: Sequence[ArrayLike] | None,
    epsilon: float,
    residual: ArrayLike | None,
    stride: int,
    padding: tuple[int, int, int, int],
    relu: bool,
    transposed: bool,
    x_last: bool,
    out_last: bool,
    residual_last: bool,
    input_gradient: bool,
) -> tuple[Array, ...]:
    layer = _layer(locals())
    of_x, of_weight, sums, *others = conv.convolve_backward(
        _to_last(grad, out_last), _to_last(out, out_last), **layer
    )
    if transposed:
        of_x, of_weight = of_x[_spread_cells(stride)], of_weight[::-1, ::-1].transpose(1, 0, 3, 2)
    elif of_x.ndim == 4:
        top, bottom, left, right = padding
        of_x = of_x[:, top : of_x.shape[1] - bottom, left : of_x.shape[2] - right]
        of_weight = of_weight.swapaxes(0, 1)
    grads = [_from_last(of_x, x_last)] if input_gradient else []
    grads.append(np.ascontiguousarray(of_weight.T))
    if bias is not None:
        scale = 1 if norm is None else as_floats(norm[0]) / np.sqrt(as_floats(norm[3]) + epsilon)
        grads.append(sums * scale)
    if norm is not None:
        grads += [others[0], sums]
    if residual is not None:
        grads.append(_from_last(others[-1], residual_last))
    return tuple(map(as_floats, grads))
