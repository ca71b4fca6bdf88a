"""Gives an op its declared backward op as its gradient, in PyNative mode, `jit` and graph mode."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from mindspore import Tensor, nn, ops

from frcnn.kernels.backward import backward_of
from frcnn.kernels.plan import Layout, pick
from frcnn.ops.runtime.generated import define, tuple_text
from frcnn.ops.runtime.second_order import DERIVATIVES, Code
from frcnn.spec import OPS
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


@ops.constexpr  # MindSpore 2.7 garbles the message of a `raise` that it compiles.
def _refuse(message: str) -> None:
    raise RuntimeError(message)


def is_backward(op: Op) -> bool:
    return op.name.endswith("_backward")


def is_layer(op: Op) -> bool:
    """Whether it is a layer's forward or backward op. Those have gradients of every order."""
    return op.name.removesuffix("_backward") in DERIVATIVES


def _first_order(op: Op, layout: Layout, inputs: int, of_first: bool) -> Code:
    backward, taken, options, sources = backward_of(op, layout, inputs, of_first)
    known = (*(f"x{i}" for i in range(inputs)), "out", "dout")
    picked = [pick(position, known) for position in taken.values()]
    values = ", ".join(tuple_text(x) if isinstance(x, tuple) else str(x) for x in picked)
    return Code(
        [f"found = self.call({backward.name!r}, self.keywords, {values}, *self.options)"],
        {
            p: f"found{f'[{i}]' * backward.returns_tuple}"
            for p, i in enumerate(sources)
            if i is not None
        },
        {"options": tuple(options.values()), "keywords": (*taken, *options)},
    )


def _second_order(op: Op, layout: Layout, inputs: int) -> Code:
    name = op.name.removesuffix("_backward")
    if name in DERIVATIVES:
        return DERIVATIVES[name](OPS[name], layout, inputs)
    message = f"frcnn's {name} has no second derivative, and no jvp"
    return Code([f"return _refuse({message!r})"], {}, {})


@lru_cache(1024)
def gradient_for(
    op: Op,
    layout: Layout,
    inputs: int,
    call: Caller,
    *,
    in_graph: bool,
    outputs: int = 0,
    of_first: bool = True,
    bare: bool = False,
) -> nn.Cell:
    """A cell whose `bprop` gives the gradients of an op's inputs.

    Graph mode takes a `bprop` with neither *args nor a tuple, and reads it from its source, so that
    is generated. The op itself runs outside: under `jit`, `bprop` and `construct` may share no
    function.

    Args:
        outputs: how many the cell takes before the inputs, and passes on. PyNative mode must have
            none, since it would make views of them, whose own gradients MindSpore loses.
        of_first: whether the gradient of the first differentiable input is wanted.
        bare: whether `bprop` gets a tensor for a result that is a tuple of one.
    """
    if is_backward(op):
        code = _second_order(op, layout, inputs)
    else:
        code = _first_order(op, layout, inputs, of_first)
    ys, xs = [f"y{i}" for i in range(outputs)], [f"x{i}" for i in range(inputs)]
    none, some = _IN_GRAPH if in_graph else _IN_PYTHON
    found = [None] * outputs + [code.gradients.get(i) for i in range(inputs)]
    gradients = [(some if g else none).format(x=x, g=g) for x, g in zip(ys + xs, found)]
    lines = ["dout = (dout,)"] * bare + code.lines
    if code.gradients:
        lines.append(f"return {tuple_text(gradients)}")
    cell = _defined(
        f"    def construct(self, {', '.join(ys + xs)}):\n"
        f"        return {'y0' if ys and not op.returns_tuple else tuple_text(ys)}\n"
        f"    def bprop(self, {', '.join(ys + xs)}, out, dout):\n"
        + "".join(f"        {line}\n" for line in lines)
    )(auto_prefix=False)
    vars(cell).update(code.attributes, call=call)
    return cell
