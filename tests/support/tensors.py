"""Running the shared cases through MindSpore."""

from contextlib import contextmanager
from unittest import mock

import mindspore as ms
from mindspore import nn

from frcnn import ops, reference
from frcnn.check.agreement import disagreement
from frcnn.check.tensors import on_tensors, to_arrays, to_tensors
from frcnn.kernels.plan import flatten, pick
from frcnn.ops import backend
from frcnn.ops.runtime import eager
from frcnn.ops.runtime.operator import TYPE_NAMES
from frcnn.spec import OPS
from support.cases import Update
from support.options import arguments_of, witnesses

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


@ms.jit
def _doubled(x):
    y = x * 1
    y += x
    return y


def compile_a_sum_in_place():
    """From then on, MindSpore takes most calls in any graph of this process for side effects."""
    _doubled(ms.Tensor([1.0]))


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


def named(inputs, values):
    return {name: pick(position, values) for name, position in inputs}


@ms.jit_class
class Flat:
    """A call as a function of a flat tuple, in which its `tensors` lie from `first` on."""

    def __init__(self, call, first=0):
        op, self.function = OPS[call.op], getattr(ops.functions, call.op)
        tensors, layout = flatten(op, arguments_of(on_tensors(call)))
        self.tensors, self.first = tuple(map(ms.Tensor, tensors)), first
        self.inputs = tuple(pair for pair in layout if pair[0] in op.inputs)
        self.options = {name: value for name, value in layout if name not in op.inputs}

    def run(self, tensors):
        return self.function(**named(self.inputs, tensors[self.first :]), **self.options)


def all_at_once(calls):
    """The results of many calls by name. In graph mode they share one graph, which saves time."""
    parts, tensors = (), ()
    for call in calls.values():
        parts += (Flat(call, len(tensors)),)
        tensors += parts[-1].tensors

    def run(*tensors):
        return tuple([part.run(tensors) for part in parts])

    return dict(zip(calls, to_arrays(Apply(run)(*tensors))))


def taken_by(name, op):
    """The cases that show whether a back end heeds each option of the op."""

    def takes(call):
        if name == "native":
            return True
        flat = Flat(call)
        if name in ("stock", "ascend.fallback") and flat.options.get("sampling_ratio", 1) <= 0:
            return False  # How MindSpore's ROIAlign rounds its count depends on the device.
        specs = [(x.shape, TYPE_NAMES.get(x.dtype, "other")) for x in flat.tensors]
        return not backend.BACKENDS[name].obstacle(op, flat.options | named(flat.inputs, specs))

    return {key: call for key, call in witnesses(op, takes).items() if type(call) is not Update}


@contextmanager
def only(name):
    """Gives a back end every op that it has, even if no preference would on this device."""
    usual = backend._order
    with (
        mock.patch.object(backend, "_order", lambda exported: (name, *usual(exported))),
        backend.use("auto" if name == "native" else "composed"),
    ):
        eager._kept_launch.cache_clear()
        try:
            yield
        finally:
            eager._kept_launch.cache_clear()


def assert_heeds_every_option(name, chosen):
    """Of the `chosen` ops, on one back end, in the current mode."""
    calls = {key: call for op in chosen for key, call in taken_by(name, op).items()}
    with only(name):
        got = all_at_once(calls)
    found = {key: disagreement(got[key], c.on(reference), c.op) for key, c in calls.items()}
    assert not any(found.values()), {key: problem for key, problem in found.items() if problem}
