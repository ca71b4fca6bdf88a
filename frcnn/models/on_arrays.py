"""The model's ops on NumPy arrays, with a backward pass of their own, for the CPU.

MindSpore's autodiff hands each op to another thread and spins until that has answered. With every
core busy it takes milliseconds an op, unless launches are made to block for the whole process.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from mindspore import Parameter

from frcnn import kernels
from frcnn.kernels.backward import backward_of, differentiable_positions
from frcnn.kernels.plan import flatten
from frcnn.spec import OPS
from frcnn.spec.declaration import Op

Backward = Callable[[np.ndarray], Sequence[Any]]

_numbers = count()


class Traced:
    """An array that remembers its `inputs`. The ops below give one when they are given one.

    It has no arithmetic, so nothing can lose its gradient unnoticed.

    Args:
        backward: gives each input's gradient, in memory that nothing else will read.
    """

    def __init__(
        self, value: np.ndarray, inputs: Sequence[Any] = (), backward: Backward | None = None
    ) -> None:
        self.value, self.shape, self.number = value, value.shape, next(_numbers)
        self.inputs, self.backward = (inputs, backward) if any(map(_learns, inputs)) else ((), None)

    def __len__(self) -> int:
        return len(self.value)

    def asnumpy(self) -> np.ndarray:
        return self.value

    def reshape(self, *shape: int) -> "Traced":
        before = self.shape
        return Traced(self.value.reshape(shape), (self,), lambda grad: (grad.reshape(before),))


def _learns(x: Any) -> bool:
    return bool(x.inputs) if isinstance(x, Traced) else isinstance(x, Parameter) and x.requires_grad


def _array(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return tuple(map(_array, x))
    return x.asnumpy() if isinstance(x, Traced | Parameter) else x


def _run(op: Op, given: dict[str, Any]) -> Any:
    arguments = {key: _array(value) for key, value in given.items()}
    if "feature_shapes" in arguments:  # A gradient's rule passes the maps themselves.
        arguments["feature_shapes"] = [level.shape for level in arguments["feature_shapes"]]
    return getattr(kernels, op.name)(**arguments)


def _call(name: str, *args: Any, **kwargs: Any) -> Any:
    op = OPS[name]
    arguments = op.bind(*args, **kwargs)
    out = _run(op, arguments)
    if not isinstance(args[0][0] if isinstance(args[0], list) else args[0], Traced):
        return out
    if not op.gradient:
        return Traced(out)
    inputs, layout = flatten(op, arguments)
    first = inputs[differentiable_positions(op, layout)[0]]
    rule = backward_of(op, layout, len(inputs), _learns(first))
    return Traced(out, inputs, lambda grad: rule.gradients((*inputs, out, grad), _run))


convolve, max_pool_nhwc, normalize_images, pyramid_roi_align = (
    partial(_call, name)
    for name in ("convolve", "max_pool_nhwc", "normalize_images", "pyramid_roi_align")
)


def gradients(losses: Sequence[Traced], factors: Sequence[float]) -> dict[str, np.ndarray]:
    """Of the losses' weighted sum, by the parameters' names. It can be asked only once."""
    found: dict[str, np.ndarray] = {}
    pending = {loss: np.array(factor, np.float32) for loss, factor in zip(losses, factors)}
    while pending:
        node = max(pending, key=lambda node: node.number)  # All that read it came later.
        inputs, backward, grad = node.inputs, node.backward, pending.pop(node)
        node.inputs, node.backward = (), None
        for x, part in zip(inputs, backward(grad) if backward else ()):
            if part is not None and _learns(x):
                sums: Any
                sums, key = (pending, x) if isinstance(x, Traced) else (found, x.name)
                sums[key] = np.add(sums[key], part, out=part) if key in sums else part
    return found
