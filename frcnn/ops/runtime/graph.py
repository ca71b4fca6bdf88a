"""Calls in code that MindSpore compiles."""

from functools import partial
from typing import Any

import mindspore as ms
from mindspore import ops

from frcnn.kernels.plan import Spec, flatten
from frcnn.ops.runtime.arguments import not_a_tensor, require_constant
from frcnn.ops.runtime.generated import runner, tuple_text
from frcnn.ops.runtime.gradient import gradient_for, is_backward, is_layer
from frcnn.ops.runtime.internals import at_compile_time, exporting
from frcnn.ops.runtime.launch import Launch
from frcnn.ops.runtime.operator import TYPE_NAMES
from frcnn.spec import OPS
from frcnn.spec.declaration import Op

_OPERATORS = {"stop": ops.operations.StopGradient(), "cast": ops.Cast(), "dtype": ops.DType()}


class _Variable:
    """An argument, or an item of one, whose value only the running graph has."""

    def __init__(self, source: str, spec: Spec | None) -> None:
        self.source, self.spec = source, spec

    def __repr__(self) -> str:
        return "a Tensor" if self.spec else "a value that varies as the graph runs"


def _argument(source: str, shape: Any, dtype: Any, value: Any) -> Any:
    if isinstance(dtype, tuple | list):
        items = enumerate(zip(shape, dtype, value or [None] * len(dtype)))
        return tuple(_argument(f"{source}[{i}]", *item) for i, item in items)
    if isinstance(dtype, type(ms.dtype.tensor_type)):
        return _Variable(source, (tuple(shape), TYPE_NAMES.get(dtype.element_type(), "other")))
    varies = value is None and dtype in (*ms.dtype.number_type, ms.bool_)
    return _Variable(source, None) if varies else value


def _lines(op: Op, launch: Launch, tensors: list[str], attributes: dict[str, Any]) -> list[str]:
    """Code that calls the op on these expressions. It adds what it needs to the `attributes`."""
    # Parameters of one shape can become one if a function returns them. These casts, which the
    # compiler drops later, leave it only plain tensors.
    plain = tuple_text(f"self.cast({x}, self.dtype({x}))" for x in tensors)
    if launch.traced:
        return [f"return self.launch.run(self.launch.detached({plain}))"]
    if launch.native and launch.casts is None:
        attributes["operator"] = launch.function
        call, several = f"self.operator({', '.join(tensors)})", launch.several
    else:
        call, several = f"self.launch.run({plain})", op.returns_tuple
    # On the results only: within a `bprop`, stopped Parameters of one shape can become one. And one
    # by one, since the ONNX exporter loses a tuple that is stopped as a whole.
    outputs = [f"self.stop(y{f'[{i}]' * several})" for i in range(launch.outputs)]
    if "gradient" in attributes:
        return [f"y = {call}", f"return self.gradient({', '.join(outputs + tensors)})"]
    return [f"y = {call}", f"return {tuple_text(outputs) if op.returns_tuple else outputs[0]}"]


@at_compile_time
def _prepare(name: dict[str, Any], keywords: dict[str, Any], *given: dict[str, Any]) -> Any:
    """An object whose `run` takes the given values."""
    values = [_argument(f"a{i}", x["shape"], x["dtype"], x["value"]) for i, x in enumerate(given)]
    op, count = OPS[name["value"]], len(values) - len(keywords["value"])
    if op.counted:
        way = f"; call {op.name}_padded" if f"{op.name}_padded" in OPS else ""
        raise TypeError(f"{op.name} cannot be compiled, as the size of its result varies{way}")
    arguments = op.bind(*values[:count], **dict(zip(keywords["value"], values[count:])))
    inputs, layout = flatten(op, arguments)
    require_constant(op, arguments)
    for x in inputs:
        if not isinstance(x, _Variable) or x.spec is None:
            raise not_a_tensor(op, x)
    launch = Launch(op, layout, tuple(x.spec for x in inputs), exporting())
    attributes = {"launch": launch, **_OPERATORS}
    gradient = partial(gradient_for, op, layout, len(inputs), call_in_graph, in_graph=True)
    if (op.gradient and not launch.traced) or is_backward(op):
        attributes["gradient"] = gradient(outputs=launch.outputs)
    if is_layer(op) and launch.native:
        # For a second gradient of a `jit` function, PyNative mode has only the compiled operators.
        launch.function.bprop = gradient(bare=op.returns_tuple and not launch.several).bprop
    lines = _lines(op, launch, [x.source for x in inputs], attributes)
    return runner([f"a{i}" for i in range(len(values))], lines, attributes)


def call_in_graph(name: str, keywords: tuple[str, ...], *values: Any) -> Any:
    """The last of the `values` are those of the `keywords`."""
    return _prepare(name, keywords, *values).run(*values)
