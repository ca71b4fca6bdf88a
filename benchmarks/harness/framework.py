"""Contenders that run in MindSpore: frcnn's ops and MindSpore's own, in both modes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import nn

import frcnn.ops
from frcnn.check.workloads import Call
from harness.cases import Contender, Entry


class Program(NamedTuple):
    """A function of tensors, its inputs as arrays, and the way from its results to frcnn's form."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    read: Callable[[Any], Any] = lambda result: result


class _Graph(nn.Cell):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def construct(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def _arrays(result: Any) -> Any:
    return tuple(map(_arrays, result)) if isinstance(result, tuple | list) else result.asnumpy()


@contextmanager
def running(program: Program, graph: bool, backend: str = "auto") -> Iterator[Entry]:
    """The inputs are arguments of the graph and not constants, so nothing is folded away."""
    inputs = [ms.Tensor(np.ascontiguousarray(x)) for x in program.inputs]
    function = _Graph(program.function) if graph else program.function

    def run() -> Any:
        result = function(*inputs)
        ms.runtime.synchronize()
        return result

    ms.set_context(mode=ms.GRAPH_MODE if graph else ms.PYNATIVE_MODE)
    try:
        with frcnn.ops.backend.use(backend):
            if graph:
                function.compile(*inputs)
            yield Entry(run, lambda result: program.read(_arrays(result)))
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


def _both_modes(
    own: Callable[[Call], Program], other: Callable[[Call], Program], name: str
) -> dict[str, Contender]:
    return {
        "pynative": lambda given: running(own(given), False),
        "graph": lambda given: running(own(given), True),
        f"{name}_pynative": lambda given: running(other(given), False, "stock"),
        f"{name}_graph": lambda given: running(other(given), True, "stock"),
    }


def swapped(build: Callable[[Any, Call], Program]) -> dict[str, Contender]:
    """The same program with `frcnn.ops` and with `mindspore.ops` as its first argument."""
    return _both_modes(partial(build, frcnn.ops), partial(build, ms.ops), "stock")


def composed(
    build: Callable[[Call], Program], other: Callable[[Call], Program] | None = None
) -> dict[str, Contender]:
    """A program of `frcnn.ops`, fused, and as frcnn composes it of MindSpore's operators."""
    return _both_modes(build, other or build, "composed")


def stage(given: Call) -> Program:
    """The call itself, for an op whose positional arguments are all arrays."""
    op, options = getattr(frcnn.ops, given.op), given.kwargs

    def function(*inputs: Any) -> Any:
        return op(*inputs, **options)

    return Program(function, given.args)
