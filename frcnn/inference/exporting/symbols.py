"""Values that write an ONNX graph as NumPy's arithmetic is done on them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

from frcnn.models.glue import Symbolic

OPSET = 16  # the first whose RoiAlign can shift by half a pixel
_IR_VERSION = 8

#: A length that is known, or a name for one that is not. Equal names mean equal lengths.
Dim = int | str

_UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor_divide": "Div",  # of lengths
    "maximum": "Max",
    "minimum": "Min",
    "exp": "Exp",
    "sqrt": "Sqrt",
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "bitwise_and": "And",
}


class Graph:
    """The nodes so far. `ops` is the module that has the model's ops for its symbols."""

    def __init__(self, ops: Any) -> None:
        self.ops = ops
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[Symbol] = []
        self._constants: dict[tuple[Any, ...], Symbol] = {}
        self._values: dict[str, onnx.TensorProto] = {}

    def input(self, name: str, dtype: Any, dims: Sequence[Dim]) -> "Symbol":
        self._inputs.append(Symbol(self, name, dtype, dims))
        return self._inputs[-1]

    def constant(self, value: Any, dtype: Any = None) -> "Symbol":
        """A symbol as it is, and any other value stored once. Whole numbers are int64."""
        if isinstance(value, Symbol):
            return value
        array = np.asarray(value, dtype)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            name = f"constant{len(self._constants)}"
            self._constants[key] = Symbol(self, name, array.dtype, array.shape)
            self._values[name] = numpy_helper.from_array(array, name)
        return self._constants[key]

    def vector(self, *lengths: Any) -> "Symbol":
        """Of whole numbers, some of which may be symbols."""
        if not any(isinstance(n, Symbol) for n in lengths):
            return self.constant(lengths, np.int64)
        items = [n[None] if isinstance(n, Symbol) else [n] for n in lengths]
        return self.node("Concat", *items, axis=0)

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> Any:
        """Adds a standard operator, and gives its output, or several. None skips an input."""
        given = [None if x is None else self.constant(x) for x in inputs]
        schema, name = onnx.defs.get_schema(kind, OPSET), f"{kind}{len(self._nodes)}"
        outputs = [f"{name}_{i}" for i in range(schema.min_output)]
        names = ["" if x is None else x.name for x in given]
        self._nodes.append(helper.make_node(kind, names, outputs, name, **attributes))
        types = {x.name: x.described().type for x in given if x is not None}
        lengths = {n: self._values[n] for n in names if n in self._values and _is_int(types[n])}
        found = onnx.shape_inference.infer_node_outputs(schema, self._nodes[-1], types, lengths)
        symbols = [self._symbol(output, found[output].tensor_type) for output in outputs]
        return symbols[0] if len(symbols) == 1 else symbols

    def _symbol(self, name: str, kind: onnx.TypeProto.Tensor) -> "Symbol":
        dims = [
            dim.dim_value if dim.HasField("dim_value") else dim.dim_param or f"{name}_{axis}"
            for axis, dim in enumerate(kind.shape.dim)
        ]
        return Symbol(self, name, helper.tensor_dtype_to_np_dtype(kind.elem_type), dims)

    def model(self, outputs: dict[str, "Symbol"]) -> onnx.ModelProto:
        """With only what the `outputs` depend on."""
        ends = [helper.make_node("Identity", [x.name], [name], name) for name, x in outputs.items()]
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "detector",
            [x.described() for x in self._inputs],
            [x.described(name) for name, x in outputs.items()],
            [value for name, value in self._values.items() if name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="frcnn"
        )


def _is_int(kind: onnx.TypeProto) -> bool:
    return bool(kind.tensor_type.elem_type == onnx.TensorProto.INT64)


class Symbol(Symbolic, NDArrayOperatorsMixin):
    """An array in a `Graph`. Whatever would need its values is an error, so none is built in."""

    def __init__(self, graph: Graph, name: str, dtype: Any, dims: Sequence[Dim]) -> None:
        self.graph, self.ops, self.name = graph, graph.ops, name
        self.dtype, self.dims, self.ndim = np.dtype(dtype), tuple(dims), len(dims)
        self._transposes: dict[tuple[int, ...], Symbol] = {}

    def described(self, name: str | None = None) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(name or self.name, kind, self.dims)

    def with_dims(self, *dims: Dim) -> "Symbol":
        """The same array, of which more is known than ONNX infers."""
        return Symbol(self.graph, self.name, self.dtype, dims)

    @property
    def shape(self) -> tuple[Any, ...]:
        lengths = self.graph.node("Shape", self)
        return tuple(n if isinstance(n, int) else lengths[i] for i, n in enumerate(self.dims))

    def reshape(self, *shape: Any) -> "Symbol":
        y = self.graph.node("Reshape", self, self.graph.vector(*shape))
        known = [isinstance(n, int) and n > 0 for n in shape]
        dims = [n if known[i] else f"{y.name}_{i}" for i, n in enumerate(shape)]
        return y.with_dims(*dims)

    def transpose(self, *axes: int) -> "Symbol":
        """One that undoes another costs no node, so maps stay channels-first between layers."""
        if axes not in self._transposes:
            self._transposes[axes] = y = self.graph.node("Transpose", self, perm=axes)
            y._transposes[tuple(np.argsort(axes).tolist())] = self
        return self._transposes[axes]

    def astype(self, dtype: Any) -> "Symbol":
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self if self.dtype == dtype else self.graph.node("Cast", self, to=kind)

    def __getitem__(self, index: Any) -> "Symbol":
        """Takes numbers, slices, None, an ellipsis, and arrays of indices for one axis."""
        items = list(index) if isinstance(index, tuple) else [index]
        if dots := [i for i, item in enumerate(items) if item is Ellipsis]:
            spare = self.ndim + 1 - sum(item is not None for item in items)
            items[dots[0] : dots[0] + 1] = [slice(None)] * spare
        x, axis, node = self, 0, self.graph.node
        for item in items:
            before = x.ndim
            if item is None:
                x = node("Unsqueeze", x, [axis])
            elif not isinstance(item, slice):
                x = node("Gather", x, item, axis=axis)
            elif item != slice(None):
                stop = np.iinfo(np.int32).max if item.stop is None else item.stop
                x = node("Slice", x, [item.start or 0], [stop], [axis], [item.step or 1])
            axis += 1 if item is None else 1 + x.ndim - before
        return x

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            return NotImplemented
        return self.graph.node(_UFUNCS[ufunc.__name__], *self._alike(*inputs))

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        forms: dict[Any, Callable[..., Symbol]] = {
            np.concatenate: self._concatenate,
            np.where: self._where,
        }
        return forms[function](*args, **options) if function in forms else NotImplemented

    def _concatenate(self, arrays: Sequence[Any], axis: int = 0) -> "Symbol":
        return self.graph.node("Concat", *self._alike(*arrays), axis=axis)

    def _where(self, condition: Any, x: Any, y: Any) -> "Symbol":
        return self.graph.node("Where", condition, *self._alike(x, y))

    def _alike(self, *values: Any) -> list["Symbol"]:
        """ONNX promotes no type, so plain values take that of the symbols."""
        dtype = next((x.dtype for x in values if isinstance(x, Symbol)), None)
        return [self.graph.constant(x, dtype) for x in values]

    def __bool__(self) -> bool:
        raise TypeError("an exported model cannot decide by the values or lengths of an array")

    def __array__(self, *_: Any) -> np.ndarray:
        raise TypeError("this function has no ONNX form")

    __iter__ = None  # or Python would index without end
