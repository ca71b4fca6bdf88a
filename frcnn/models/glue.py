"""The arithmetic between the ops, written once for NumPy arrays and for tensors.

On the CPU it runs on arrays, because MindSpore's operators are unsafe in threads and after a fork,
and keep some memory for each call and each shape. Elsewhere, and in a graph, it runs on tensors.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from mindspore import Tensor

from frcnn import ops
from frcnn.models import on_arrays
from frcnn.ops.runtime.internals import compiling

#: A NumPy array, which may be traced or symbolic, or a Tensor.
Values = Any


class Symbolic:
    """Stands for an array while the model is exported. Lengths in its shape may be symbolic too."""

    #: The module that has the ops for it.
    ops: Any


def is_symbolic(x: Any) -> bool:
    return not compiling() and isinstance(x, Symbolic)


def is_array(x: Values) -> bool:
    return not compiling() and isinstance(x, np.ndarray | on_arrays.Traced | Symbolic)


def detached(x: Values, like: Values) -> Values:
    """`x` without its gradient, as an array if `like` is one."""
    if not is_array(like):
        return ops.stop_gradient(x)
    return x if isinstance(x, np.ndarray | Symbolic) else x.asnumpy()


def table(make: Callable[..., np.ndarray]) -> Callable[..., Values]:
    """Turns `make(*args)` into `f(as_array, *args)`, whose tensors are uploaded only once."""
    uploaded = lru_cache(64)(lambda *args: Tensor(make(*args)))

    @ops.constexpr(check=False, reuse_result=False)
    def lookup(as_array: bool, *args: Any) -> Values:
        return make(*args) if as_array else uploaded(*args)

    return lookup


_constant = table(lambda values, dtype: np.array(values, dtype))
_counting = table(lambda count, dtype: np.arange(count, dtype=dtype))


def constant(values: Any, like: Values, dtype: str = "float32") -> Values:
    """A number or a tuple, of the same kind as `like`. A plain number is uploaded at each use."""
    return _constant(is_array(like), values, dtype)


def counting(count: Any, like: Values, dtype: str = "float32") -> Values:
    """0, 1, ... `count` - 1, of the same kind as `like`."""
    if is_symbolic(count):
        return count.ops.arange(count, dtype)
    return _counting(is_array(like), count, dtype)


def at_least(labels: Values, lowest: int) -> Values:
    return labels >= constant((lowest,), labels, "int32")
