"""Gives an op its declared backward op as its gradient, in PyNative mode, `jit` and graph mode."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from mindspore import Tensor, nn, ops

from frcnn.kernels.backward import backward_of
from frcnn.kernels.plan import Layout, pick
from frcnn.ops.runtime.generated import define, tuple_text
from frcnn.spec.declaration import Op

#: Takes an op's name, some keywords and then values, the last of which are those of the keywords.
Caller = Callable[..., Any]


def _like(gradient: Tensor, x: Tensor) -> Tensor:
    return gradient if gradient.dtype == x.dtype else ops.cast(gradient, x.dtype)


# How a `bprop` says that x gets no gradient, and that it gets g. A graph calls only operators:
# a function with a branch breaks the compiler within a second gradient, even a stopped one.
_IN_PYTHON = "None", "_like({g}, {x})"
_IN_GRAPH = "_zeros({x})", "_cast({g}, _dtype({x}))"
_zeros, _cast, _dtype = ops.ZerosLike(), ops.Cast(), ops.DType()


@cache
def _defined(body: str) -> type[nn.Cell]:
    return define(f"class NAME(nn.Cell):\n{body}", globals())


@lru_cache(1024)
def gradient_for(
    op: Op, layout: Layout, inputs: int, outputs: int, call: Caller, of_first: bool, in_graph: bool
) -> nn.Cell:
    """A cell that takes an op's outputs and inputs, passes the outputs on and their gradient back.

    Graph mode takes a `bprop` with neither *args nor a tuple, and reads it from its source, so that
    is generated. The op itself runs outside: under `jit`, `bprop` and `construct` may share no
    function. `of_first` is whether the gradient of the first differentiable input is wanted.
    """
    backward, taken, options, sources = backward_of(op, layout, inputs, of_first)
    ys, xs = [f"y{i}" for i in range(outputs)], [f"x{i}" for i in range(inputs)]
    picked = [pick(position, (*xs, "out", "dout")) for position in taken.values()]
    values = ", ".join(tuple_text(x) if isinstance(x, tuple) else str(x) for x in picked)
    none, some = _IN_GRAPH if in_graph else _IN_PYTHON
    gradients = [
        (none if i is None else some).format(x=x, g=f"found{f'[{i}]' * backward.returns_tuple}")
        for x, i in zip(ys + xs, (None,) * outputs + sources)
    ]
    cell = _defined(
        f"    def construct(self, {', '.join(ys + xs)}):\n"
        f"        return {tuple_text(ys) if op.returns_tuple else 'y0'}\n"
        f"    def bprop(self, {', '.join(ys + xs)}, out, dout):\n"
        f"        found = self.call({backward.name!r}, self.keywords, {values}, *self.options)\n"
        f"        return {tuple_text(gradients)}\n"
    )(auto_prefix=False)
    cell.call, cell.options, cell.keywords = call, tuple(options.values()), (*taken, *options)
    return cell


@ops.constexpr  # MindSpore 2.7 garbles the message of a `raise` that it compiles.
def _refuse(message: str) -> None:
    raise RuntimeError(message)


def is_backward(op: Op) -> bool:
    return op.name.endswith("_backward")


@lru_cache(1024)
def refusal_for(op: Op, inputs: int, outputs: int) -> nn.Cell:
    """The like of `gradient_for` for a backward op: to differentiate through the cell raises."""
    name = op.name.removesuffix("_backward")
    message = f"frcnn's {name} has no second derivative, and no jvp"
    if name in ("convolve", "convolve_nchw", "max_pool_nhwc"):
        message += (
            ". To keep MindSpore's own Conv2d and Dense, which have them, write "
            "frcnn.patch(layers=False) or frcnn run --no-layers"
        )
    ys, xs = [f"y{i}" for i in range(outputs)], [f"x{i}" for i in range(inputs)]
    return _defined(
        f"    def construct(self, {', '.join(ys + xs)}):\n"
        f"        return {tuple_text(ys) if op.returns_tuple else 'y0'}\n"
        f"    def bprop(self, {', '.join(ys + xs)}, out, dout):\n"
        f"        return _refuse({message!r})\n"
    )(auto_prefix=False)
