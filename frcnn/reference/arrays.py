"""The number types that the references share with the kernels."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from frcnn.kernels.convert import Array

P = ParamSpec("P")
R = TypeVar("R")


def as_floats(values: ArrayLike) -> Array:
    return np.asarray(values, np.float32)


def as_rows(values: ArrayLike, length: int = 4) -> Array:
    return as_floats(values).reshape(-1, length)


def storage(*inputs: ArrayLike) -> DTypeLike:
    """The type of a result: float16 if all the inputs have it."""
    return np.float16 if all(np.asarray(x).dtype == np.float16 for x in inputs) else np.float32


def padded(values: ArrayLike, count: int, fill: int = 0) -> Array:
    """`values` with rows of `fill` added, up to `count`."""
    array = np.asarray(values)
    widths = [(0, count - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=fill)


def quiet(function: Callable[P, R]) -> Callable[P, R]:
    """NaN and infinity are ordinary input, so arithmetic on them warns of nothing."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return wrapper
