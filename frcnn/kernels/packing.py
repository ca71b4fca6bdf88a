"""Weights in the forms that `convolve_packed` reads."""

from typing import Any

import numpy as np

from frcnn.spec.conv import PANEL, WINOGRAD_POINTS, Number
from frcnn.spec.kinds import Array

#: The most elements of a window in one part. Each part of a row has a scale of its own.
_PART = {"int8": 2048, "int16": 1024, "float32": 1200}
#: Of an int16 column. With the kernels' rows of 32,000, no sum can leave 32 bits.
_COLUMN_LENGTH = 65_000


def pack_weight(weight: Array, number: Number, tile: int = 0) -> dict[str, Any]:
    """The arguments of `convolve_packed` that stand for a weight (h, w, in, out) or (in, out).

    Args:
        tile: 4 or 6 for Winograd's method, which takes 4 or 7 times the memory.
    """
    weight = np.asarray(weight, np.float32)
    outputs = weight.shape[-1]
    if tile:
        taps = weight.reshape(9, -1)
        matrices = [(row @ taps).reshape(-1, outputs) for row in _winograd_matrix(tile)]
    else:
        # A part within one line of a window is read where it lies.
        line = weight[0].size // outputs
        most = min(_PART[number], line) if line >= 384 else _PART[number]
        matrices = _parts(weight.reshape(-1, outputs), most)
    each = 4 // np.dtype(number).itemsize  # neighbours in depth that share a word
    depth, panels = -(-len(matrices[0]) // each), -(-outputs // PANEL)
    depth += -depth % 3 if number == "float32" else 0
    words = _aligned((len(matrices), panels, depth, PANEL), "int32")
    terms = np.empty((len(matrices), 2, panels * PANEL), np.float32)
    padded = np.empty((depth * each, panels * PANEL), np.float32)
    with np.errstate(all="ignore"):  # A column that is not finite gets such a scale.
        for matrix, out, its_terms in zip(matrices, words, terms):
            padded[len(matrix) :], padded[:, outputs:] = 0, 0
            padded[: len(matrix), :outputs] = matrix
            its_terms[0], its_terms[1] = _normalize(padded, number)
            narrow = padded.astype(number, copy=False).reshape(depth, each, panels, PANEL)
            for i in range(each):
                out.view(number)[..., i::each] = narrow[:, i].transpose(1, 0, 2)
    return {
        "words": words,
        "terms": terms,
        "number": number,
        "size": len(weight) if weight.ndim == 4 else 1,
        "window": weight.size // outputs,
        "tile": tile,
    }


def _parts(matrix: Array, most: int) -> list[Array]:
    """Runs of rows, all but the last of one length that fills whole words of any number."""
    count = -(-len(matrix) // most)
    length = -(-len(matrix) // (12 * count)) * 12
    return [matrix[start : start + length] for start in range(0, len(matrix), length)]


def _winograd_matrix(tile: int) -> Array:
    """Takes the nine taps to the points of a tile."""
    points = np.array(WINOGRAD_POINTS[tile])
    denominators = (points[:, None] - points + np.eye(len(points))).prod(1, keepdims=True)
    line = np.vstack([np.vander(points, 3, increasing=True) / denominators, [0, 0, 1]])
    return np.kron(line, line).astype(np.float32)


def _normalize(matrix: Array, number: Number) -> tuple[Array, Array | float]:
    """Scales and rounds the columns in place. Gives their scales, and their offsets."""
    scale = np.maximum(matrix.max(0), -matrix.min(0)).clip(min=1e-30)
    matrix /= scale
    if number == "int8":
        factor = np.float32(127)
    else:
        length = np.sqrt(np.einsum("ij,ij->j", matrix, matrix)).clip(min=1)
        factor = 1 / length if number == "float32" else np.minimum(_COLUMN_LENGTH / length, 32767)
    matrix *= factor
    if number == "float32":
        return scale / factor, -np.einsum("ij,ij->j", matrix[::3], matrix[1::3], dtype=float)
    matrix[...] = _rounded(matrix) if number == "int8" else np.rint(matrix)
    return scale / factor, -matrix.sum(0) if number == "int8" else 0


def _rounded(matrix: Array) -> Array:
    """Rounds so that each column nearly keeps its sum.

    Inputs are mostly positive, so errors of one sign would add up. A small shift of a column turns
    just those numbers the other way that lie nearest to halfway.
    """
    wanted, shift, rounded = matrix.sum(0), np.zeros_like(matrix[0]), np.rint(matrix)
    for _ in range(2):
        shift = (shift + (wanted - rounded.sum(0)) / len(matrix)).clip(-0.25, 0.25)
        np.rint(np.add(matrix, shift, out=rounded), out=rounded)
    return rounded


def _aligned(shape: tuple[int, ...], dtype: str) -> Array:
    """An empty array that starts a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
