"""Sums are in float64, and `bfloat16`, which only allows rounding, changes nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from frcnn.reference.arrays import as_floats, defines
from frcnn.spec.conv import WINOGRAD_POINTS, Number
from frcnn.spec.kinds import Array


class _Correlation:
    """The sum over taps of shifted maps times a matrix. Rows are maps of one cell."""

    def __init__(self, x: ArrayLike, weight: ArrayLike, stride: int, padding: int) -> None:
        x, weight = as_floats(x).astype(float), as_floats(weight).astype(float)
        self.rows = x.ndim == 2
        if self.rows:
            x, weight, padding = x[:, None, None], weight.reshape(1, 1, x.shape[1], -1), 0
        self.weight, self.stride = weight, stride
        self.padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
        self.inside = np.s_[:, padding : padding + x.shape[1], padding : padding + x.shape[2]]
        self.value = np.sum(
            [np.tensordot(self.padded[at], weight[tap], 1) for tap, at in self.taps()], 0
        )

    def taps(self) -> Iterator[tuple[tuple[int, ...], Any]]:
        """Each tap, with the index of the padded cells that it meets."""
        rows, columns = np.subtract(self.padded.shape[1:3], self.weight.shape[:2]) + 1
        for y, x in np.ndindex(self.weight.shape[:2]):
            yield (y, x), np.s_[:, y : y + rows : self.stride, x : x + columns : self.stride]

    def residual_cells(self, residual: Array) -> Any:
        """The index of the residual's cell for each cell of the output."""
        _, height, width, _ = self.value.shape
        y, x = np.indices((height, width)) // (1 if residual.shape == self.value.shape else 2)
        return np.s_[:, y, x]

    def as_maps(self, values: ArrayLike) -> Array:
        return as_floats(values)[:, None, None] if self.rows else as_floats(values)


def _norm_terms(norm: Sequence[ArrayLike] | None, epsilon: float) -> tuple[Any, Any, Any]:
    """Gamma, the mean and the standard deviation."""
    if norm is None:
        return 1, 0, 1
    gamma, mean, variance = map(as_floats, norm)
    return gamma, mean, np.sqrt(variance.astype(float) + epsilon)


def _only(valid: ArrayLike | None, maps: Array) -> Array:
    return maps if valid is None else np.where(np.reshape(valid, (-1, 1, 1, 1)), maps, 0)


@defines
def convolve(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    norm: Sequence[ArrayLike] | None,
    epsilon: float,
    residual: ArrayLike | None,
    valid: ArrayLike | None,
    stride: int,
    padding: int,
    relu: bool,
    bfloat16: bool,
) -> Array:
    layer = _Correlation(x, weight, stride, padding)
    gamma, mean, deviation = _norm_terms(norm, epsilon)
    out = (layer.value - mean) * gamma / deviation + as_floats(bias)
    if residual is not None:
        residual = layer.as_maps(residual)
        out += residual[layer.residual_cells(residual)]
    out = _only(valid, np.maximum(out, 0) if relu else out)
    return as_floats(out[:, 0, 0] if layer.rows else out)


@defines
def convolve_backward(
    grad: ArrayLike,
    out: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    norm: Sequence[ArrayLike] | None,
    epsilon: float,
    residual: ArrayLike | None,
    valid: ArrayLike | None,
    stride: int,
    padding: int,
    relu: bool,
    bfloat16: bool,
    input_gradient: bool,
) -> tuple[Array, ...]:
    layer = _Correlation(x, weight, stride, padding)
    grad = layer.as_maps(grad).astype(float)
    grad = _only(valid, np.where(layer.as_maps(out) <= 0, 0, grad) if relu else grad)
    gamma, mean, deviation = _norm_terms(norm, epsilon)
    scaled = grad * gamma / deviation
    grad_padded, grad_weight = np.zeros_like(layer.padded), np.zeros_like(layer.weight)
    for tap, cells in layer.taps():
        grad_padded[cells] += np.tensordot(scaled, layer.weight[tap].T, 1)
        grad_weight[tap] = np.tensordot(layer.padded[cells], scaled, ((0, 1, 2), (0, 1, 2)))

    grads = [grad_padded[layer.inside].reshape(np.shape(x))] if input_gradient else []
    grads += [grad_weight.reshape(np.shape(weight)), grad.sum((0, 1, 2))]
    if norm is not None:
        grads.append((grad * (layer.value - mean) / deviation).sum((0, 1, 2)))
    if residual is not None:
        grad_residual = np.zeros(layer.as_maps(residual).shape)
        np.add.at(grad_residual, layer.residual_cells(grad_residual), grad)
        grads.append(grad_residual.reshape(np.shape(residual)))
    return tuple(map(as_floats, grads))


def _unpacked(words: ArrayLike, terms: ArrayLike, number: Number) -> Array:
    """The matrix of each part, with its padding."""
    words = np.ascontiguousarray(words, np.int32)
    parts, panels, _, width = words.shape
    values = words[..., None].view(number).transpose(0, 2, 4, 1, 3)
    return values.reshape(parts, -1, panels * width) * as_floats(terms)[:, :1].astype(float)


def _taps(matrices: Array, tile: int) -> Array:
    """The 3×3 filter whose polynomial has these values over Lagrange's denominators."""
    points = WINOGRAD_POINTS[tile]
    rows = [np.divide([1, p, p * p], np.prod([p - q for q in points if q != p])) for p in points]
    back = np.linalg.pinv(np.array([*rows, [0, 0, 1]]))
    return np.tensordot(np.kron(back, back), matrices, 1)


@defines
def convolve_packed(
    x: ArrayLike,
    words: ArrayLike,
    terms: ArrayLike,
    bias: ArrayLike,
    number: Number,
    size: int,
    window: int,
    tile: int,
    **rest: Any,
) -> Array:
    """Only the weights are rounded here."""
    matrices, inputs, outputs = _unpacked(words, terms, number), np.shape(x)[-1], np.size(bias)
    shape = (size, size, inputs) if np.ndim(x) == 4 else (inputs,)
    if tile:
        matrices = _taps(matrices[:, :inputs], tile)
    weight = matrices[..., :outputs].reshape(-1, outputs)[:window]
    return convolve(x, weight.reshape(*shape, outputs), bias, **rest)
