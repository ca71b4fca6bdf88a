"""Conversions for arguments that native code cannot take as they are."""

import operator
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from frcnn.kernels.cuda_arrays import device_of

Array = NDArray[Any]
Four = tuple[float, float, float, float]
Seed = int | tuple[int, int]


def convert(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """An aligned, contiguous array of `dtype`. Native code calls this for any other input."""
    if device := device_of(value):
        raise ValueError(f"{name} is a {device}, but the first input is on the CPU")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers, got {array.dtype} in {type(value).__name__}"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        converted = np.require(array, dtype, ["C", "A", "E"])
    if dtype.kind == "i" and not np.can_cast(array.dtype, dtype):
        changed = array[converted != array]
        if changed.size:
            raise ValueError(f"{name} must hold whole numbers that fit {dtype}, got {changed[0]}")
    return converted


def seed_words(seed: Seed) -> Array:
    """A seed as two 32-bit words: a pair as it is, or the halves of a 64-bit integer.

    A CUDA array is left as it is, so that a captured graph can read a new seed at each replay.
    """
    if device_of(seed):
        return cast(Array, seed)
    try:
        words = (seed, seed >> 32) if isinstance(seed, int | np.integer) else seed
        low, high = (operator.index(word) & 0xFFFFFFFF for word in words)
    except (TypeError, ValueError):
        raise TypeError(f"seed must be an integer or a pair of integers, got {seed!r}") from None
    return np.array((low, high), np.uint32).view(np.int32)
