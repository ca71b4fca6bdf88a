"""Running the shared cases through MindSpore."""

from contextlib import contextmanager

import mindspore as ms
from mindspore import nn

from frcnn import ops
from frcnn.check.tensors import on_tensors, to_arrays, to_tensors

__all__ = ["MODES", "Apply", "in_mode", "through_ops", "to_arrays", "to_tensors"]

MODES = {"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}


@contextmanager
def in_mode(mode):
    before = ms.get_context("mode")
    ms.set_context(mode=MODES[mode])
    try:
        yield
    finally:
        ms.set_context(mode=before)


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
    call = on_tensors(call)
    return to_arrays(_WithOptions(getattr(ops, call.op), call.args, call.kwargs)())
