"""Calls that Python makes.

On the CPU they run the array kernels on the tensors' own memory. That is quicker than a launch,
keeps nothing for each new shape, and works in threads and forked workers, where launches do not.
"""

import os
import threading
from functools import lru_cache
from typing import Any

import numpy as np
from mindspore import Tensor

from frcnn.kernels import dispatch
from frcnn.kernels.backward import differentiable_positions
from frcnn.kernels.functions import on_arrays
from frcnn.kernels.plan import flatten, inputs_of_type
from frcnn.ops import backend
from frcnn.ops.runtime import internals
from frcnn.ops.runtime.arguments import not_a_tensor, require_constant
from frcnn.ops.runtime.gradient import gradient_for, is_backward
from frcnn.ops.runtime.launch import Launch
from frcnn.ops.runtime.operator import TYPE_NAMES
from frcnn.spec import OPS
from frcnn.spec.declaration import Arguments, Op

_IMPORTED_BY = os.getpid()
_launching = threading.RLock()


def _array(x: Any, kind: str) -> Any:
    if not isinstance(x, Tensor):
        return x
    if kind.startswith("Shape"):
        return x.shape
    array = x.asnumpy()
    return array.astype(np.float32) if array.dtype.kind == "V" else array  # bfloat16


def _on_host(op: Op, arguments: Arguments) -> Any:
    arrays = dict(arguments)
    for name, kind in op.kinds.items():
        value = arguments[name]
        if op.inputs[name] and isinstance(value, list | tuple):
            arrays[name] = [_array(item, kind) for item in value]
        else:
            arrays[name] = _array(value, kind)
    result = dispatch.run(op, arrays)
    return tuple(map(Tensor.from_numpy, result)) if op.returns_tuple else Tensor.from_numpy(result)


@lru_cache(4096)
def _kept_launch(op: Op, layout: Any, specs: Any, device: str, preference: str) -> Launch:
    return Launch(op, layout, specs, False)


def _launched(op: Op, arguments: Arguments) -> tuple[Any, bool]:
    """The result, and whether MindSpore has already recorded its gradient."""
    inputs, layout = flatten(op, arguments)
    for x in inputs:
        if not isinstance(x, Tensor | np.ndarray):
            raise not_a_tensor(op, x)
    tensors = tuple([x if isinstance(x, Tensor) else Tensor(x) for x in inputs])
    specs = tuple([(x.shape, TYPE_NAMES.get(x.dtype, "other")) for x in tensors])
    with _launching:
        launch = _kept_launch(op, layout, specs, backend.device(), backend.preference())
        with internals.undisturbed(gradient=launch.traced):
            if launch.traced and internals.recording():
                tensors = launch.detached(tensors)
            result = launch.run(tensors)
            if op.counted:
                result = dispatch.filled_rows(op, result, Tensor.copy)
    return result, launch.traced


def _stays_on_host(op: Op, tensors: list[tuple[str, Tensor]]) -> bool:
    if internals.jit_context():  # Tracing sees only operators.
        return False
    if backend.device() == "CPU" and (
        backend.preference() == "auto" or backend.choose(op.name).implementation == "native"
    ):
        return True
    worker = (
        os.getpid() != _IMPORTED_BY or threading.current_thread() is not threading.main_thread()
    )
    return worker and all(x.device.startswith("CPU") for _, x in tensors)


def call_by_keywords(name: str, keywords: tuple[str, ...], *values: Any) -> Any:
    return call_now(name, (), dict(zip(keywords, values)))


def _recorded(op: Op, arguments: Arguments, result: Any) -> Any:
    inputs, layout = flatten(op, arguments)
    tensors = [x if isinstance(x, Tensor) else Tensor(x) for x in inputs]
    positions = differentiable_positions(op, layout) if op.gradient else range(len(tensors))
    wanted = [internals.wants_gradient(tensors[i]) for i in positions]
    if not any(wanted):
        return result
    bare = op.returns_tuple and len(result) == 1
    cell = gradient_for(
        op, layout, len(tensors), call_by_keywords, in_graph=False, of_first=wanted[0], bare=bare
    )
    return internals.record(cell, result, *tensors)


def call_now(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Tensors, or arrays if no input is a tensor."""
    op = OPS[name]
    arguments = op.bind(*args, **kwargs)
    require_constant(op, arguments)
    tensors = inputs_of_type(op, arguments, Tensor)
    if not tensors:
        return on_arrays(op, arguments)
    if _stays_on_host(op, tensors):
        result, traced = _on_host(op, arguments), False
    else:
        result, traced = _launched(op, arguments)
    if (op.gradient or is_backward(op)) and not traced and internals.recording():
        return _recorded(op, arguments, result)
    return result
