"""Every op as a node of PyTorch's autograd, made from its declaration.

A gradient is never dropped in silence. The results of an op that selects (one that returns indices,
labels or a mask) are constants. Any other result is recorded, and the backward pass either runs the
declared backward op or raises an error. Backward ops are ops too, so second derivatives raise one.
"""

import sys
from copy import deepcopy
from functools import cache
from typing import Any

from frcnn.kernels import torch_tensors
from frcnn.kernels.backward import backward_of, differentiable_positions
from frcnn.kernels.plan import Layout, flatten, pick
from frcnn.kernels.torch_tensors import Tensors, tensors_in
from frcnn.spec.declaration import Arguments, Op


def call(op: Op, arguments: Arguments, tensors: Tensors) -> Any:
    """`tensors` are those among the arguments."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(call)(op, arguments, tensors)
    if op.gradient and not op.keeps_narrow:
        tensors = _autocast(torch, op, arguments, tensors)
    if not _is_followed(torch, tensors):
        return torch_tensors.run(op, arguments, tensors)
    inputs, layout = flatten(op, arguments)
    return _node(op).apply(layout, *inputs)


def _autocast(torch: Any, op: Op, arguments: Arguments, tensors: Tensors) -> Tensors:
    """Losses and boxes are float32 under autocast, as PyTorch's are: a float16 sum can overflow."""
    narrow = {
        name: x.float()
        for name, x in tensors
        if x.dtype is torch.float16
        and x is arguments[name]
        and torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")
    }
    arguments.update(narrow)
    return tensors_in(op, arguments) if narrow else tensors


def _is_followed(torch: Any, tensors: Tensors) -> bool:
    """Whether PyTorch would take a result that it had not seen made for a constant, wrongly."""
    recording, unpack = torch.is_grad_enabled(), torch.autograd.forward_ad.unpack_dual
    for _, x in tensors:
        if (recording and x.requires_grad) or unpack(x).tangent is not None:
            return True
    return torch.jit.is_tracing()


@cache
def _node(op: Op) -> Any:
    """A class for each op, since errors and profiles show its name."""
    methods = {
        "forward": staticmethod(lambda ctx, layout, *inputs: _forward(op, ctx, layout, inputs)),
        "backward": staticmethod(lambda ctx, *grads: (None, *_backward(op, ctx, grads))),
    }
    name = f"Frcnn{op.name.title().replace('_', '')}"
    return type(name, (sys.modules["torch"].autograd.Function,), methods)


def _positions(position: int | tuple[int, ...] | None) -> tuple[int, ...]:
    return () if position is None else position if isinstance(position, tuple) else (position,)


def _forward(op: Op, ctx: Any, layout: Layout, inputs: tuple[Any, ...]) -> Any:
    places = tuple(pair for pair in layout if pair[0] in op.inputs)
    arguments = dict(layout) | {name: pick(position, inputs) for name, position in places}
    result = torch_tensors.run(op, arguments, tensors_in(op, arguments))
    outputs = result if op.returns_tuple else (result,)
    if not op.gradient and not all(x.is_floating_point() for x in outputs):
        ctx.mark_non_differentiable(*outputs)
        return result
    ctx.set_materialize_grads(False)
    wanted, passing = ctx.needs_input_grad[1:], differentiable_positions(op, layout)
    ctx.lacking = [
        name
        for name, position in places
        if name not in op.constant
        and any(wanted[i] and i not in passing for i in _positions(position))
    ]
    ctx.shapes = [x.shape if want else None for x, want in zip(inputs, wanted)]
    ctx.call = None
    if any(wanted[i] for i in passing):
        ctx.call = backward_of(op, layout, len(inputs), wanted[passing[0]])
        _save(ctx, (*inputs, result))
    return result


def _save(ctx: Any, values: tuple[Any, ...]) -> None:
    """Keeps just what the backward op reads: RoIAlign's features, say, may be changed or freed."""
    torch, tensors = sys.modules["torch"], {}
    ctx.others = {}
    for name, position in ctx.call.inputs.items():
        for i in _positions(None if name == "grad" else position):
            value = values[i]
            if ctx.call.op.kinds[name].startswith("Shape"):
                ctx.others[i] = (
                    value.shape if hasattr(value, "shape") else torch.tensor(value).shape
                )
            elif isinstance(value, torch.Tensor):
                tensors[i] = value
            else:  # Nothing would notice a change to an array or a list.
                ctx.others[i] = deepcopy(value)
    ctx.saved_positions = tuple(tensors)
    ctx.save_for_backward(*tensors.values())


def _backward(op: Op, ctx: Any, grads: tuple[Any, ...]) -> list[Any]:
    count = len(ctx.shapes)
    reached = any(grad is not None for grad in grads)
    if reached and ctx.lacking:
        raise NotImplementedError(_no_gradient(op, ctx.lacking[0]))
    if not reached or ctx.call is None:
        return [None] * count
    values = ctx.others | dict(zip(ctx.saved_positions, ctx.saved_tensors)) | {count + 1: grads[0]}
    found = ctx.call.gradients(values, lambda op, given: call(op, given, tensors_in(op, given)))
    return [
        None if shape is None or part is None else part.reshape(shape)
        for shape, part in zip(ctx.shapes, found)
    ]


def _no_gradient(op: Op, name: str) -> str:
    if op.name.endswith("_backward"):
        forward = op.name.removesuffix("_backward")
        return f"frcnn's {forward} has no second derivative, and this backward pass needs one"
    return (
        f"frcnn's {op.name} has no gradient for its input `{name}`, and this backward pass needs "
        "one. If it is meant as a constant, detach() that input or the result."
        + " To train on the overlap of boxes, use box_loss."
        * (op.name == "box_iou")
    )
