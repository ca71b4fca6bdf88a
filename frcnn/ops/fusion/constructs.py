"""Takes the place of `construct` in the classes of cells, and decides for each call."""

from collections.abc import Callable
from functools import cache, partial
from types import MethodType
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from frcnn import _native
from frcnn.ops import backend
from frcnn.ops.fusion.planning import MIN_ROWS, Plan
from frcnn.ops.fusion.program import program
from frcnn.ops.fusion.tracing import Trace, Uncovered, require, traceable
from frcnn.ops.runtime import internals
from frcnn.ops.runtime.eager import call_by_keywords
from frcnn.ops.runtime.generated import define
from frcnn.ops.runtime.graph import call_in_graph

_STOCK_CLASSES = (nn.Conv2d, nn.Conv2dTranspose, nn.Dense, nn.SequentialCell)


def _shape(value: Any) -> Any:
    if type(value) in (tuple, list):
        return [_shape(item) for item in value]
    require(isinstance(value, Tensor) and value.dtype == ms.float32)
    shape = value.shape
    # The plan would refuse so few rows too, but tracing takes as long as a small dense layer.
    require(all(shape) and (len(shape) != 2 or shape[0] >= MIN_ROWS))
    return shape


def _shape_in_graph(shape: Any, dtype: Any) -> Any:
    if isinstance(dtype, tuple | list):
        return list(map(_shape_in_graph, shape, dtype))
    require(isinstance(dtype, type(ms.dtype.tensor_type)) and dtype.element_type() == ms.float32)
    require(all(size > 0 for size in shape))
    return tuple(shape)


@ms.jit_class
class _AsWritten:
    def __init__(self, method: MethodType) -> None:
        self.run = method


class _Construct:
    """A class's `construct`. Nothing is kept between calls, so any change to a cell is seen."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.active = True

    def __get__(self, cell: nn.Cell | None, owner: Any = None) -> Any:
        if cell is None:
            return self.function
        if internals.calls_at_once():
            return partial(self, cell)
        # Perhaps for the compiler, which then has to see the original unless that is only layers.
        try:
            self._trace(cell)
            require(not internals.exporting())
        except Uncovered:
            return MethodType(self.function, cell)
        code = self.function.__code__
        return MethodType(_compilable(code.co_varnames[: code.co_argcount])(_Ways(self)), cell)

    def _trace(self, cell: nn.Cell) -> Trace:
        require(self.active and backend.preference() == "auto" and backend.device() == "CPU")
        require(not internals.watching_operators())
        return Trace(cell, self.function)

    def __call__(self, cell: nn.Cell, /, *args: Any, **kwargs: Any) -> Any:
        # `mindspore.rewrite` would put back over its own edits a `construct` that is not callable.
        try:
            require(not kwargs and len(args) == self.function.__code__.co_argcount - 1)
            shapes = _shape(args)
            run = program(Plan(self._trace(cell), shapes), call_by_keywords).run
        except Uncovered:
            run = MethodType(self.function, cell)
        return run(*args, **kwargs)

    def for_graph(self, owner: dict[str, Any], *inputs: dict[str, Any]) -> Any:
        cell = owner["value"]
        try:
            require(not internals.exporting())
            shapes = [_shape_in_graph(x["shape"], x["dtype"]) for x in inputs]
            return program(Plan(self._trace(cell), shapes), call_in_graph)
        except Uncovered:
            return _AsWritten(MethodType(self.function, cell))


@ms.jit_class
class _Ways:
    """It holds no cell, since `deepcopy` binds the function of a kept method to another."""

    def __init__(self, construct: _Construct) -> None:
        self.call = ms.ops.constexpr(construct, name="call")
        self.prepare = internals.at_compile_time(construct.for_graph)


@cache
def _compilable(names: tuple[str, ...]) -> Any:
    """Makes functions with these parameters, which callers may name and MindSpore inspects."""
    every, inputs = ", ".join(names), ", ".join(names[1:])
    return define(
        f"def NAME(_ways):\n"
        f"    def construct({every}):\n"
        f"        if internals.compiling():\n"
        f"            return _ways.prepare({every}).run({inputs})\n"
        f"        return _ways.call({every})\n"
        f"    return construct\n",
        globals(),
    )


def replace_constructs() -> Callable[[], None]:
    """Replaces `construct` in the classes that there are and in those to come. Returns the undo."""
    replaced: list[tuple[Any, _Construct]] = []

    def replace(one: Any) -> None:
        function = vars(one).get("construct")
        foreign = one.__module__.partition(".")[0] not in ("mindspore", "frcnn")
        if (foreign or one in _STOCK_CLASSES) and traceable(function):
            one.construct = construct = _Construct(function)
            replaced.append((one, construct))

    def replace_in_new(one: Any, **options: Any) -> None:
        super(nn.Cell, one).__init_subclass__(**options)
        replace(one)

    def undo() -> None:
        del nn.Cell.__init_subclass__
        _native.keep_memory(False)
        for one, construct in replaced:
            construct.active = False
            if vars(one).get("construct") is construct:
                one.construct = construct.function

    _native.keep_memory(True)
    classes = [nn.Cell]
    for one in classes:
        classes += type.__subclasses__(one)
        replace(one)
    nn.Cell.__init_subclass__ = classmethod(replace_in_new)
    return undo
