"""Each op's public function, which sends a call on by the kind of its arrays."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from frcnn import _native
from frcnn.kernels import autograd
from frcnn.kernels.convert import convert
from frcnn.kernels.dispatch import KERNELS, run
from frcnn.kernels.torch_tensors import tensors_in
from frcnn.spec.declaration import Arguments, Op


def on_arrays(op: Op, arguments: Arguments) -> Any:
    """The op's result for arrays of any kind that `frcnn.kernels` takes."""
    tensors = tensors_in(op, arguments)
    return autograd.call(op, arguments, tensors) if tensors else run(op, arguments)


def public_function(op: Op) -> Callable[..., Any]:
    bind, first = op.bind, next(iter(op.signature.parameters))
    listed = op.inputs.get(first, False)
    direct = op.name in KERNELS and "seed" not in op.inputs
    shortcut = _native.shortcut(op, convert) if direct else None

    def function(*args: Any, **kwargs: Any) -> Any:
        lead = args[0] if args else kwargs.get(first)
        if shortcut and (type(lead) is ndarray or (listed and _starts_with_array(lead))):
            result = shortcut(args, kwargs)
            if result is not NotImplemented:
                return result
        arguments = bind(*args, **kwargs)
        return on_arrays(op, arguments)

    return op.publish(function, "frcnn.kernels")


def _starts_with_array(levels: Any) -> bool:
    return type(levels) in (list, tuple) and len(levels) > 0 and type(levels[0]) is ndarray
