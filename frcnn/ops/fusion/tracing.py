"""Finds what a `construct` computes, without computing it and without any other effect.

The function runs on stand-ins for its inputs, for `self` and for its globals. They can be read and
called, but not changed, and there is no other way out of it: no `print`, no `import`.
"""

import dis
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

from mindspore import Parameter, nn, ops

from frcnn.ops.runtime import internals

_BUILTINS = {one.__name__: one for one in (range, len, enumerate, zip, tuple, list)}
_CONSTANTS = frozenset((type(None), bool, int, float, str))
_SEQUENCES = (list, tuple, nn.CellList, nn.SequentialCell)
_BARRED = {
    *("STORE_GLOBAL", "DELETE_GLOBAL"),  # They have an effect.
    *("PUSH_EXC_INFO", "SETUP_FINALLY"),  # They could catch a stand-in's refusal.
    *("MATCH_SEQUENCE", "MATCH_MAPPING"),  # They ask for a type, which a stand-in cannot refuse.
}
_ACTIVATIONS = frozenset(
    getattr(module, name)
    for module in (nn, ops)
    for name in ("ReLU6", "LeakyReLU", "SiLU", "Sigmoid", "Tanh", "GELU", "HSwish", "HSigmoid")
    if hasattr(module, name)
)
#: The kind of node that a call of each function, or of an operator of each class, makes.
_KINDS = {
    ops.Conv2D: "convolution",
    ops.MatMul: "product",
    ops.BiasAdd: "bias",
    ops.Add: "add",
    ops.add: "add",
    ops.ReLU: "relu",
    ops.relu: "relu",
    ops.MaxPool: "pool",
    ops.ResizeNearestNeighbor: "resize",
    ops.stop_gradient: "pointwise",
    **dict.fromkeys(_ACTIVATIONS, "pointwise"),
}
#: These ask for their input's shape, so they are known rather than traced.
_KNOWN = _DENSE, _NORM, _POOL, _TRANSPOSED = tuple(
    one.construct for one in (nn.Dense, nn.BatchNorm2d, nn.MaxPool2d, nn.Conv2dTranspose)
)


class Uncovered(Exception):
    """The cell has to run as it was written."""


def require(condition: object) -> None:
    if not condition:
        raise Uncovered


def _refuse(*_: object) -> NoReturn:
    raise Uncovered


@dataclass(eq=False)
class Node:
    """A value that a traced function has."""

    kind: str
    #: What MindSpore would call for it. For an input or an item of one, its position.
    source: Any
    inputs: tuple["Node", ...]
    #: The weight or the bias, if the call has one.
    parameter: Parameter | None
    uses: int = 0
    #: Whether `+=` may have changed it.
    overwritten: bool = False


@lru_cache(4096)
def _names(code: CodeType) -> frozenset[str] | None:
    """All the globals that the code may read, or None if it must not be traced."""
    inner = [_names(item) for item in code.co_consts if isinstance(item, CodeType)]
    steps = [step.opname for step in dis.get_instructions(code)]
    # Two stand-ins may stand for one object, so `is` holds only beside a constant.
    identifies = any(b == "IS_OP" and a != "LOAD_CONST" for a, b in pairwise(steps))
    if None in inner or identifies or not _BARRED.isdisjoint(steps):
        return None
    return frozenset(code.co_names).union(*filter(None, inner))


def traceable(function: object) -> bool:
    """Whether it is a plain, undecorated function of required arguments."""
    return (
        isinstance(function, FunctionType)
        and not (function.__closure__ or function.__defaults__)
        and all(value is None for value in vars(function).values())  # `jit` leaves a None there.
        and not function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        and not function.__code__.co_kwonlyargcount
        and _names(function.__code__) is not None
    )


_slot = object.__getattribute__


class _StandIn:
    __slots__ = ("real", "trace")
    __getattribute__ = __setattr__ = __delattr__ = _refuse
    __bool__ = __eq__ = __ne__ = __iter__ = __hash__ = __repr__ = _refuse

    def __init__(self, trace: "Trace", real: object) -> None:
        object.__setattr__(self, "trace", trace)
        object.__setattr__(self, "real", real)


class _Value(_StandIn):
    """Stands for a tensor, or for an input that is a list of them."""

    __slots__ = ()

    def __add__(self, other: object) -> "_Value":
        return _slot(self, "trace").add("add", ops.add, self, other)

    def __iadd__(self, other: object) -> "_Value":
        node = _slot(self, "real")
        require(node.kind not in ("input", "item", "pointwise") and not node.uses)
        total = self + other
        node.overwritten = True
        return total

    def __getitem__(self, index: object) -> "_Value":
        require(type(index) is int)
        return _slot(self, "trace").add("item", index, self)


class _Object(_StandIn):
    """Stands for anything else that the function can reach."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:  # type: ignore[override]
        real = _slot(self, "real")
        require(isinstance(real, nn.Cell | ModuleType))
        require(not isinstance(getattr(type(real), name, None), property))
        return _slot(self, "trace").guarded(getattr(real, name))

    def __call__(self, *args: Any) -> Any:
        return _slot(self, "trace").call(_slot(self, "real"), args)

    def __bool__(self) -> bool:  # type: ignore[override]
        real = _slot(self, "real")
        require(isinstance(real, (nn.Cell, *_SEQUENCES)))
        return bool(real)

    def __len__(self) -> int:
        return len(_items(self))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return map(_slot(self, "trace").guarded, _items(self))

    def __getitem__(self, index: Any) -> Any:
        require(type(index) is int)
        return _slot(self, "trace").guarded(_items(self)[index])


def _items(stand_in: _Object) -> Any:
    real = _slot(stand_in, "real")
    require(type(real) in _SEQUENCES)
    return real


class Trace:
    """The nodes of `function(cell, ...)` in order, and its result with nodes for tensors."""

    def __init__(self, cell: nn.Cell, function: Any) -> None:
        self.nodes: list[Node] = []
        inputs = [self.add("input", i) for i in range(function.__code__.co_argcount - 1)]
        try:
            self.result = self._returned(self._construct(cell, function, tuple(inputs)))
        except Exception as error:  # If it is a fault of the model's, running it will say so.
            raise Uncovered from error
        require(any(node.kind in ("convolution", "transposed", "product") for node in self.nodes))

    def guarded(self, real: object) -> Any:
        return real if type(real) in _CONSTANTS else _Object(self, real)

    def add(self, kind: str, source: Any, *inputs: Any, parameter: Any = None) -> _Value:
        self.nodes.append(Node(kind, source, tuple(map(self._used, inputs)), parameter))
        return _Value(self, self.nodes[-1])

    def call(self, callee: Any, args: tuple[Any, ...]) -> Any:
        if isinstance(callee, nn.Cell):
            require("construct" not in vars(callee) and type(callee).__call__ is nn.Cell.__call__)
            return self._construct(callee, type(callee).construct, args)
        if isinstance(callee, MethodType):
            return self._run(callee.__func__, self.guarded(callee.__self__), *args)
        kind = _KINDS.get(callee if isinstance(callee, FunctionType) else type(callee))
        if kind is None:
            return self._run(callee, *args)
        require(isinstance(callee, FunctionType) or internals.is_plain_operator(callee))
        if kind in ("convolution", "product", "bias"):
            x, given = args
            parameter = _slot(given, "real")
            require(isinstance(parameter, Parameter))
            return self.add(kind, callee, x, parameter=parameter)
        require(len(args) == (2 if kind == "add" else 1))
        return self.add(kind, callee, *args)

    def _used(self, value: Any) -> Node:
        require(type(value) is _Value)
        node = _slot(value, "real")
        require(not node.overwritten)
        node.uses += 1
        return node

    def _returned(self, result: Any) -> Any:
        if type(result) in (tuple, list):
            return type(result)(map(self._returned, result))
        return self._used(result)

    def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        require(traceable(function))
        code, known = function.__code__, function.__globals__
        names = {name: self.guarded(known[name]) for name in _names(code) or () if name in known}
        return FunctionType(code, names | {"__builtins__": _BUILTINS})(*args)

    def _with_bias(self, cell: Any, y: _Value) -> _Value:
        return self.call(cell.bias_add, (y, self.guarded(cell.bias))) if cell.has_bias else y

    def _construct(self, cell: Any, function: Any, args: tuple[Any, ...]) -> Any:
        require(internals.is_plain_cell(cell))
        if type(cell) not in _ACTIVATIONS and function not in _KNOWN:
            return self._run(function, self.guarded(cell), *args)
        (x,) = args
        if function is _POOL:
            return self.call(cell.max_pool, args)
        if function is _NORM:
            chosen = cell.use_batch_statistics
            require(not (cell.training if chosen is None else chosen))
            require(type(cell) is nn.BatchNorm2d and type(cell.bn_infer) is ops.BatchNorm)
            return self.add("norm", cell, x)
        if function is _TRANSPOSED:
            require(type(cell.conv2d_transpose) is ops.Conv2DTranspose)
            y = self.add("transposed", cell, x, parameter=cell.weight)
            return self._with_bias(cell, y)
        if function is not _DENSE:
            require(not getattr(cell, "inplace", False))
            return self.add("pointwise", cell, x)
        y = self.call(cell.matmul, (self.add("rows", None, x), self.guarded(cell.weight)))
        y = self._with_bias(cell, y)
        if cell.activation_flag:
            y = self.call(cell.activation, (y,))
        return self.add("unrows", None, y, x)
