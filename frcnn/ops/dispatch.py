"""Sends a call to the implementation that `backend` picks.

An implementation other than the native one is a function `name(inputs, *options)` in the chosen
module, with the tuples of `frcnn.kernels`.
"""

from importlib import import_module
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from frcnn.ops import backend
from frcnn.ops.custom import Options, call, check, compiling
from frcnn.ops.gradient import Pooling
from frcnn.ops.graph_gradient import call_with


@ms.jit_class
class _Substitute:
    """Graph mode takes a function from compile-time code only inside an object."""

    def __init__(self, module: str, name: str) -> None:
        self.function = getattr(import_module(f"frcnn.ops.{module}"), name)


@ops.constexpr(reuse_result=False)
def _substitute(name: str) -> _Substitute | None:
    module = backend.choose(name).implementation
    return None if module == "native" else _Substitute(module, name)


def run(name: str, inputs: tuple[Tensor, ...], options: Options) -> Any:
    substitute = _substitute(name)
    if substitute is not None:
        check(name, tuple([x.shape for x in inputs]), tuple([x.dtype for x in inputs]), options)
        return substitute.function(inputs, *options)
    if name in ("roi_align", "pyramid_roi_align") and compiling():
        return call_with(Pooling, name, inputs, options)
    return call(name, inputs, options)


def frozen(value: Any) -> Any:
    """An option that may be a list, in hashable form."""
    return tuple(value) if isinstance(value, list) else value
