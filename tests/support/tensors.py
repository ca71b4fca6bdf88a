"""Running the shared cases through MindSpore."""

from contextlib import contextmanager

import mindspore as ms
import numpy as np
from mindspore import nn

from frcnn import ops
from frcnn.kernels.convert import seed_words

MODES = {"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}
_SEED_POSITION = {"random_choice": 2, "rpn_targets": 4, "sample_rois": 4}


@contextmanager
def in_mode(mode):
    before = ms.get_context("mode")
    ms.set_context(mode=MODES[mode])
    try:
        yield
    finally:
        ms.set_context(mode=before)


def to_tensors(value):
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return tuple(map(to_tensors, value))
    return ms.Tensor(value) if isinstance(value, np.ndarray) else value


def to_arrays(value):
    return tuple(map(to_arrays, value)) if isinstance(value, tuple | list) else value.asnumpy()


class Apply(nn.Cell):
    """A function as a Cell, so that graph mode compiles it."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *args):
        return self.function(*args)


class _WithOptions(nn.Cell):
    def __init__(self, function, args, kwargs):
        super().__init__()
        self.function, self.args, self.kwargs = function, args, kwargs

    def construct(self):
        return self.function(*self.args, **self.kwargs)


def through_ops(call):
    """The call's result from `frcnn.ops`, as arrays, in the current mode."""
    args = list(call.args)
    if call.op in _SEED_POSITION:
        args[_SEED_POSITION[call.op]] = seed_words(args[_SEED_POSITION[call.op]])
    kwargs = {key: to_tensors(value) for key, value in call.kwargs.items()}
    return to_arrays(_WithOptions(getattr(ops, call.op), tuple(map(to_tensors, args)), kwargs)())
