"""Calls to kernels that take only float32 tensors, with sizes that are known and not zero."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from frcnn.ops.stock import Inputs, stored, wide


def sizes_known(inputs: Inputs) -> bool:
    """False in a graph whose sizes vary from call to call."""
    return False not in [
        ops.isconstant(x.shape) for x in inputs
    ]  # `all` is no constant in a graph.


def run(kernel: Any, inputs: Inputs, parameters: Inputs, shape: tuple[int, ...]) -> Tensor:
    """The kernel's result, of that shape and the inputs' storage type, with no gradient."""
    if 0 in shape:
        return stored(ops.zeros(shape, ms.float32), inputs)
    given = [ops.stop_gradient(wide(x)) for x in inputs]
    return stored(ops.stop_gradient(kernel(*given, *parameters)).reshape(shape), inputs)
