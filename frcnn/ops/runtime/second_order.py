"""The gradient of a layer's backward op, as straight-line code for a `bprop`.

It is made of the layer's two ops and MindSpore's operators, so it has a gradient in its turn.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from frcnn.kernels.backward import backward_of, differentiable_positions
from frcnn.kernels.plan import Layout, pick
from frcnn.ops.runtime.generated import tuple_text
from frcnn.spec.declaration import Op


class Code(NamedTuple):
    """The body of a `bprop`. It reads the inputs x0, x1..., `dout` and `self.call`."""

    lines: list[str]
    #: The expression of each gradient, by its input's position.
    gradients: dict[int, str]
    #: What else it reads of `self`.
    attributes: dict[str, Any]


_MASKING = {"zeros": ops.ZerosLike(), "select": ops.Select(), "at_most": ops.LessEqual()}
_GATHERING = {
    "shape_of": ops.Shape(),
    "reshape": ops.Reshape(),
    "expand": ops.ExpandDims(),
    "squeeze": ops.Squeeze(3),
    "gather": ops.Gather(),
    "gather_items": ops.GatherD(),
    "first_maximum": ops.Argmax(3),
}


def _call(op: Op, arguments: dict[str, Any], values: list[str]) -> str:
    """Each input is given by its position in the `values`."""
    items = [pick(x, values) if name in op.inputs else repr(x) for name, x in arguments.items()]
    texts = [tuple_text(x) if isinstance(x, tuple) else str(x) for x in items]
    return f"self.call({op.name!r}, {tuple(arguments)}, {', '.join(texts)})"


def _terms(op: Op, layout: Layout, values: list[str]) -> Iterator[dict[str, Any]]:
    """Calls without ReLU that add up to the layer's derivative along `dout`. `values` grows.

    A layer is a product of x, the weight and any gamma, with offsets added on the way. So each
    factor has a term, without the offsets that it does not multiply. Theirs join the weight's.
    """
    given = dict(layout)
    positions = differentiable_positions(op, layout)[not given["input_gradient"] :]
    along = {position: f"dout[{i}]" for i, position in enumerate(positions)}
    norm = given["norm"] or ()
    offsets = {given["bias"], given["residual"], *norm[1:-1]} - {None}
    under_gamma = {*norm[-2:-1], given["bias"] if op.name == "convolve_nchw" else None}
    for factor in along.keys() & {given["x"], given["weight"], *norm[:1]}:
        changed = {p: f"self.zeros(x{p})" for p in offsets}
        if factor == given["weight"]:
            changed |= {p: along[p] for p in offsets & along.keys()}
        elif factor in norm:
            changed = {p: changed[p] for p in offsets - under_gamma}
        changed[factor] = along[factor]
        moved = list(range(len(values)))
        for position, text in changed.items():
            moved[position] = len(values)
            values.append(text)
        term = {name: given[name] for name in op.options} | {"relu": False}
        yield term | {name: pick(given[name], moved) for name in op.inputs}


def _of_convolution(op: Op, layout: Layout, count: int) -> Code:
    given, values = dict(layout), [f"x{i}" for i in range(count)]
    out, grad = values[given["out"]], values[given["grad"]]
    lines: list[str] = []
    parts: dict[int, list[str]] = defaultdict(list)
    for number, term in enumerate(_terms(op, layout, values)):
        parts[given["grad"]].append(_call(op, term, values))
        term["relu"] = given["relu"]
        backward = backward_of(op, tuple(term.items()), len(values), term["x"] < count)
        call = _call(backward.op, backward.inputs | backward.options, [*values, out, grad])
        lines.append(f"found{number} = {call}")
        for position, source in enumerate(backward.sources[:count]):
            if source is not None:
                parts[position].append(f"found{number}[{source}]")
    sums = {position: " + ".join(texts) for position, texts in parts.items()}
    if given["relu"]:
        lines.append(f"nothing = self.zeros({out})")
        passed = sums[given["grad"]]
        sums[given["grad"]] = f"self.select(self.at_most({out}, nothing), nothing, {passed})"
    return Code(lines, sums, _MASKING)


@ops.constexpr
def _windows(shape: tuple[int, ...], size: int, stride: int, padding: int) -> Tensor:
    """Each window's cells, as numbers (rows, columns, size²). Where it is cut, an edge repeats."""
    rows, columns = (
        np.clip(np.arange(0, extent, stride)[:, None] + np.arange(size) - padding, 0, extent - 1)
        for extent in shape[1:3]
    )
    cells = rows[:, None, :, None] * shape[2] + columns[:, None]
    return Tensor(cells.reshape(*cells.shape[:2], -1), ms.int32)


def _of_pooling(op: Op, layout: Layout, count: int) -> Code:
    """Each window takes `dout` from the first cell that holds its maximum."""
    given = dict(layout)
    x, options = f"x{given['x']}", "{size}, {stride}, {padding}".format_map(given)
    lines = [
        f"shape = self.shape_of({x})",
        f"cells, flat = self.windows(shape, {options}), (shape[0], -1, shape[3])",
        f"first = self.first_maximum(self.gather(self.reshape({x}, flat), cells, 1))",
        "offered = self.gather(self.reshape(dout, flat), cells, 1)",
    ]
    taken = "self.squeeze(self.gather_items(offered, 3, self.expand(first, 3)))"
    return Code(lines, {given["grad"]: taken}, _GATHERING | {"windows": _windows})


#: By the name of a forward op: the code for its backward op's layout and number of inputs.
DERIVATIVES = {
    "convolve": _of_convolution,
    "convolve_nchw": _of_convolution,
    "max_pool_nhwc": _of_pooling,
}
