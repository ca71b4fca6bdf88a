"""Turns a trace into calls for inputs of known shapes: fused, and channels-last where unseen."""

from dataclasses import dataclass, field
from math import prod
from operator import getitem
from typing import Any

import mindspore as ms
from mindspore import Parameter, ops

from frcnn.ops.fusion.tracing import Node, Trace, require

Shape = tuple[int, ...]

#: The most stride, padding or pooling window that the kernels take.
_MAX_STEP = 64
#: With fewer rows or cells in a result, moving the weights takes as long as MindSpore's product.
MIN_ROWS = 32
_CHANNELS_FIRST = ops.BiasAdd().data_format
#: What a layer can take in, in the order that it applies them.
_TERMS = ("bias", "norm", "residual", "relu")


@dataclass(eq=False)
class Step:
    """A call, with steps for the arguments that are their results. An input has no function."""

    #: Something of MindSpore's that takes `args`, or the name of an op that takes `options`.
    function: Any
    args: list[Any]
    #: As MindSpore would have it, channels first. A list of shapes for a list of tensors.
    shape: Any
    options: dict[str, Any] = field(default_factory=dict)
    #: Whether its result is channels-last.
    last: bool = False
    #: The call of `max_pool_nhwc` that gives the same, for a pool that has one.
    pool: dict[str, int] | None = None

    @property
    def inputs(self) -> list["Step"]:
        return [x for x in (*self.args, *self.options.values()) if isinstance(x, Step)]


def _checked(parameter: Any, *sizes: int | None) -> Parameter:
    """A float32 parameter of this shape, where None is any size."""
    require(isinstance(parameter, Parameter) and parameter.dtype == ms.float32)
    shape = parameter.shape
    require(len(shape) == len(sizes) and all(shape))
    require(all(size in (None, given) for size, given in zip(sizes, shape)))
    return parameter


def _same_padding(extent: int, size: int, stride: int) -> tuple[int, int]:
    total = max((extent - 1) // stride * stride + size - extent, 0)
    return total // 2, total - total // 2


def _windows(
    shape: Shape, sizes: Shape, strides: Shape, mode: str, padding: Shape = (0, 0, 0, 0)
) -> tuple[Shape, Shape]:
    """The height and width of the result, and the padding on the four sides."""
    if mode.lower() == "same":
        padding = sum(map(_same_padding, shape[2:], sizes, strides), ())
    spare = [shape[2 + i] + padding[2 * i] + padding[2 * i + 1] - sizes[i] for i in (0, 1)]
    require(min(spare) >= 0)
    return tuple(room // stride + 1 for room, stride in zip(spare, strides)), padding


class Plan:
    """The steps of a trace in order, and its result with steps for tensors.

    Each kind of node has a method of its name, which returns the step that gives its value.
    """

    def __init__(self, trace: Trace, shapes: list[Any]) -> None:
        self.steps: list[Step] = []
        self._shapes = shapes
        self._step_of: dict[Node, Step] = {}
        #: Steps that must have MindSpore's layout, and sets of steps that must have the same one.
        self._first: set[Step] = set()
        self._alike: list[set[Step]] = []
        for node in trace.nodes:
            inputs = [self._step_of[x] for x in node.inputs]
            require(node.kind == "item" or all(type(x.shape) is tuple for x in inputs))
            self._step_of[node] = getattr(self, f"_{node.kind}")(node, *inputs)
        self.result = self._returned(trace.result)
        self._choose_layouts()

    def _append(self, function: Any, args: list[Any], shape: Any, **options: Any) -> Step:
        self.steps.append(Step(function, args, shape, options))
        return self.steps[-1]

    def _layer(self, op: str, x: Step, weight: Parameter, shape: Shape, **options: Any) -> Step:
        return self._append(op, [], shape, x=x, weight=weight, **options)

    def _as_stock(self, function: Any, args: list[Any], shape: Any) -> Step:
        step = self._append(function, args, shape)
        self._first.update((step, *step.inputs))
        return step

    def _in_any_layout(self, node: Node, inputs: list[Any], shape: Shape) -> Step:
        step = self._append(node.source, inputs, shape)
        self._alike.append({step, *inputs})
        return step

    def _takes(self, value: Node, term: str) -> bool:
        """Whether the value is a layer's, has no other use, and can still take the term in."""
        step = self._step_of[value]
        while value.kind == "unrows" and value.uses == 1:
            value = value.inputs[0]
        if value.uses != 1 or not step.options.keys().isdisjoint(_TERMS[_TERMS.index(term) :]):
            return False
        if step.function == "convolve" or "transposed" in step.options:
            return term in ("bias", "relu")
        return step.function == "convolve_nchw"

    def _input(self, node: Node) -> Step:
        return self._as_stock(None, [node.source], self._shapes[node.source])

    def _item(self, node: Node, items: Step) -> Step:
        require(type(items.shape) is list and -len(items.shape) <= node.source < len(items.shape))
        return self._as_stock(getitem, [items, node.source], items.shape[node.source])

    def _convolution(self, node: Node, x: Step) -> Step:
        stock = node.source
        stride = stock.stride[2]
        require(len(x.shape) == 4 and stock.format == "NCHW" and stock.group == 1)
        require(stock.dilation[2:] == (1, 1) and stock.stride[3] == stride)
        weight = _checked(node.parameter, stock.out_channel, x.shape[1], *stock.kernel_size)
        sides, padding = _windows(
            x.shape, stock.kernel_size, (stride, stride), stock.pad_mode, stock.padding
        )
        require(max(stride, *padding) <= _MAX_STEP and x.shape[0] * prod(sides) >= MIN_ROWS)
        shape = (x.shape[0], stock.out_channel, *sides)
        return self._layer("convolve_nchw", x, weight, shape, stride=stride, padding=padding)

    def _transposed(self, node: Node, x: Step) -> Step:
        cell = node.source
        size = cell.stride[0]
        require(len(x.shape) == 4 and x.shape[0] * prod(x.shape[2:]) >= MIN_ROWS)
        require(cell.kernel_size == cell.stride == (size, size) and size <= _MAX_STEP)
        require((cell.group, cell.dilation, cell.padding, cell.output_padding) == (1, (1, 1), 0, 0))
        weight = _checked(node.parameter, x.shape[1], cell.out_channels, size, size)
        shape = (x.shape[0], cell.out_channels, x.shape[2] * size, x.shape[3] * size)
        return self._layer("convolve_nchw", x, weight, shape, stride=size, transposed=True)

    def _product(self, node: Node, x: Step) -> Step:
        require(len(x.shape) == 2 and x.shape[0] >= MIN_ROWS and not node.source.transpose_a)
        rows, depth = x.shape
        if node.source.transpose_b:
            weight = _checked(node.parameter, None, depth)
            return self._layer("convolve_nchw", x, weight, (rows, weight.shape[0]))
        weight = _checked(node.parameter, depth, None)
        return self._layer("convolve", x, weight, (rows, weight.shape[1]))

    def _rows(self, node: Node, x: Step) -> Step:
        if len(x.shape) == 2:
            return x
        require(len(x.shape) > 2)
        shape = (prod(x.shape[:-1]), x.shape[-1])
        return self._as_stock(ops.reshape, [x, shape], shape)

    def _unrows(self, node: Node, rows: Step, like: Step) -> Step:
        shape = (*like.shape[:-1], rows.shape[1])
        return rows if len(shape) == 2 else self._as_stock(ops.reshape, [rows, shape], shape)

    def _bias(self, node: Node, x: Step) -> Step:
        require(self._takes(node.inputs[0], "bias"))
        require(node.source.data_format == _CHANNELS_FIRST)
        x.options["bias"] = _checked(node.parameter, x.shape[1])
        return x

    def _norm(self, node: Node, x: Step) -> Step:
        cell = node.source
        require(len(x.shape) == 4 and cell.format == "NCHW" and not cell.bn_infer.is_training)
        terms = (cell.gamma, cell.beta, cell.moving_mean, cell.moving_variance)
        terms = tuple(_checked(term, x.shape[1]) for term in terms)
        if not self._takes(node.inputs[0], "norm"):
            return self._as_stock(cell, [x], x.shape)
        x.options |= {"norm": terms, "epsilon": cell.bn_infer.epsilon}
        return x

    def _add(self, node: Node, a: Step, b: Step) -> Step:
        require(a.shape == b.shape)
        for value, other in (node.inputs, node.inputs[::-1]):
            if self._takes(value, "residual"):
                layer = self._step_of[value]
                layer.options["residual"] = self._before_doubling(other)
                self.steps.remove(layer)  # It now has to follow the residual.
                self.steps.append(layer)
                return layer
        return self._in_any_layout(node, [a, b], a.shape)

    def _before_doubling(self, value: Node) -> Step:
        """The value's step, or the one that it doubles, since a layer enlarges its residual."""
        step = self._step_of[value]
        if value.kind != "resize" or value.uses != 1 or value.source.align_corners:
            return step
        (small,) = step.inputs
        if step.shape[2:] != (2 * small.shape[2], 2 * small.shape[3]):
            return step
        self.steps.remove(step)
        return small

    def _relu(self, node: Node, x: Step) -> Step:
        if not self._takes(node.inputs[0], "relu"):
            return self._pointwise(node, x)
        x.options["relu"] = True
        return x

    def _pointwise(self, node: Node, x: Step) -> Step:
        return self._in_any_layout(node, [x], x.shape)

    def _resize(self, node: Node, x: Step) -> Step:
        require(len(x.shape) == 4 and len(node.source.size) == 2)
        return self._append(node.source, [x], (*x.shape[:2], *node.source.size))

    def _pool(self, node: Node, x: Step) -> Step:
        stock = node.source
        require(len(x.shape) == 4 and stock.format == "NCHW")
        sizes, strides = stock.kernel_size[2:], stock.strides[2:]
        sides, padding = _windows(x.shape, sizes, strides, stock.pad_mode)
        shape = (*x.shape[:2], *sides)
        square = sizes[0] == sizes[1] and strides[0] == strides[1] and padding[0] == padding[2]
        whole = sides == tuple(-(-extent // strides[0]) for extent in x.shape[2:])
        if not (square and whole and max(sizes + strides) <= _MAX_STEP):
            return self._as_stock(stock, [x], shape)
        step = self._in_any_layout(node, [x], shape)
        step.pool = {"size": sizes[0], "stride": strides[0], "padding": padding[0]}
        return step

    def _returned(self, result: Any) -> Any:
        if not isinstance(result, Node):
            return type(result)(map(self._returned, result))
        self._first.add(self._step_of[result])
        return self._step_of[result]

    def _choose_layouts(self) -> None:
        first = self._first
        for step in self.steps:
            if type(step.function) is ops.ResizeNearestNeighbor or len(step.shape) != 4:
                first.update((step, *step.inputs))
        while spread := [x for x in self._alike if x & first and x - first]:
            first.update(*spread)
        for step in self.steps:
            step.last = step not in first
            if step.function == "convolve":
                require("bias" in step.options)
            elif step.function == "convolve_nchw":
                maps = {"out": step} | {name: step.options.get(name) for name in ("x", "residual")}
                step.options |= {f"{name}_last": True for name, x in maps.items() if x and x.last}
            elif step.pool and step.last:
                step.function, step.options = "max_pool_nhwc", {"x": step.args[0], **step.pool}
