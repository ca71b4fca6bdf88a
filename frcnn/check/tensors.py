"""Turns calls on arrays into calls on tensors, and their results back."""

from typing import Any

import numpy as np
from mindspore import Tensor

from frcnn.kernels.convert import seed_words
from frcnn.workloads import Call

_SEED_POSITION = {"random_choice": 2, "rpn_targets": 4, "sample_rois": 4}


def to_tensors(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return tuple(map(to_tensors, value))
    return Tensor(value) if isinstance(value, np.ndarray) else value


def to_arrays(value: Any) -> Any:
    return tuple(map(to_arrays, value)) if isinstance(value, tuple | list) else value.asnumpy()


def on_tensors(call: Call) -> Call:
    seed = _SEED_POSITION.get(call.op)
    args = [seed_words(value) if i == seed else value for i, value in enumerate(call.args)]
    kwargs = {name: to_tensors(value) for name, value in call.kwargs.items()}
    return Call(call.op, tuple(map(to_tensors, args)), kwargs)
