"""Runs an op on PyTorch's tensors, in their own memory. PyTorch is never imported here."""

import sys
from typing import Any

from frcnn._native import BFLOAT16
from frcnn.kernels import dispatch
from frcnn.kernels.plan import inputs_of_type
from frcnn.spec.declaration import Arguments, Op
from frcnn.spec.kinds import Array

#: Tensors by the name of their input. Several share the name of a list.
Tensors = list[tuple[str, Any]]


def tensors_in(op: Op, arguments: Arguments) -> Tensors:
    """PyTorch's tensors among the inputs. Seeds and shapes do not count."""
    # It has no such attribute while another thread is still importing it.
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    found = inputs_of_type(op, arguments, tensor) if tensor else []
    return [pair for pair in found if op.kinds[pair[0]].startswith("Input")]


def _array(torch: Any, op: Op, name: str, x: Any) -> Array:
    if not x.is_cpu or x.layout is not torch.strided:
        raise TypeError(
            f"{name} must be a dense tensor on the CPU or a CUDA GPU, got {x.layout} on {x.device}"
        )
    if name not in op.updates:
        x = x.contiguous()  # Several times as fast as NumPy's copy.
    if x.dtype is torch.bfloat16:
        return x.view(torch.int16).numpy().view(BFLOAT16)
    return x.numpy(force=True)


def _tensor(torch: Any, array: Array) -> Any:
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def run(op: Op, arguments: Arguments, tensors: Tensors) -> Any:
    """The op's result as tensors, of which autograd knows nothing."""
    if any(x.is_cuda for _, x in tensors):
        return dispatch.run(op, arguments)
    torch, arrays = sys.modules["torch"], dict(arguments)
    for name, x in tensors:
        array, given = _array(torch, op, name, x), arrays[name]
        arrays[name] = array if given is x else [array if item is x else item for item in given]
    result = dispatch.run(op, arrays)
    for name, x in tensors:
        if name in op.updates:  # So that a graph which has saved it notices.
            torch.autograd.graph.increment_version(x)
    if op.returns_tuple:
        return tuple([_tensor(torch, array) for array in result])
    return _tensor(torch, result)
