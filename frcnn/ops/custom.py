"""Native ops as MindSpore AOT operators, in PyNative and graph mode.

Checks and output shapes come from the native core, exactly as for arrays. Options travel in one
small tensor after the inputs (see custom_ops/aot/aot.h).
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops
from mindspore.ops.primitive import _run_op

from frcnn import _native

Shape = tuple[int | None, ...]
Options = tuple[Any, ...]
Gradient = Callable[[Options, tuple[Tensor, ...], Tensor], tuple[Tensor | None, ...]]

_TYPES = {
    "float32": ms.float32,
    "float16": ms.float16,
    "bfloat16": ms.bfloat16,
    "int32": ms.int32,
    "int64": ms.int64,
    "bool": ms.bool_,
    "uint8": ms.uint8,
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}

# For PyNative mode: an op's name to f(options, inputs, output gradient), which gives a gradient or
# None for each input. Graph mode takes no such variadic function; there a Cell supplies `bprop`.
GRADIENTS: dict[str, Gradient] = {}


class _Compiling(ops.constexpr(lambda: True, get_instance=False, name="compiling")):  # type: ignore[misc]
    def __call__(self) -> bool:
        return False


compiling = _Compiling()
"""True in code that MindSpore is compiling to a graph, False in code that Python runs."""


def _plan(name: str, shapes: Any, dtypes: Any, options: Options) -> tuple[Any, Any, Any]:
    inputs = [
        ([-1 if size is None else size for size in shape], _TYPE_NAMES.get(dtype, "other"))
        for shape, dtype in zip(shapes, dtypes)
    ]
    return _native.plan(name, inputs, options)


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


class _Kernel(ops.Custom):
    """One op with its input types and options fixed, for inputs of any known shape."""

    def __init__(self, name: str, entry: str, dtypes: Any, options: Options, eager: bool) -> None:
        @lru_cache(1024)
        def infer(*shapes: Shape) -> dict[str, Any]:
            outputs = _plan(name, shapes, dtypes, options)[2]
            return {
                "shape": _one_or_all([tuple(shape) for shape, _ in outputs]),
                "dtype": _one_or_all([_TYPES[dtype] for _, dtype in outputs]),
                "value": None,
            }

        def bprop(*args: Any) -> tuple[Tensor, ...]:
            inputs, grad = args[: len(dtypes)], args[-1]
            grads = GRADIENTS[name](options, inputs, grad) if name in GRADIENTS else ()
            pairs = zip_longest(args[:-2], grads)
            return tuple(ops.zeros_like(x) if grad is None else grad for x, grad in pairs)

        self.infer_outputs, self.inputs = infer, len(dtypes)
        super().__init__(entry, (1,), ms.float32, "aot", bprop if eager else None)
        # MindSpore reuses a launch, output sizes included, for equal attributes and input shapes.
        self.add_prim_attr("options", repr(options))

    def __infer__(self, *args: dict[str, Any]) -> dict[str, Any]:
        return self.infer_outputs(*[tuple(arg["shape"]) for arg in args[: self.inputs]])

    def __call__(self, *args: Tensor) -> Any:
        return _run_op(self, "Custom", args)  # The base class's other steps do not apply.


_kernel = lru_cache(1024)(_Kernel)


def _entry(name: str, bound: str = "") -> str:
    return f"{_native.library_path()}:{bound or 'frcnn_' + name}"


def _symbolic_kernel(name: str, inputs: int, output_types: list[Any]) -> ops.Custom:
    """For sizes that are unknown until the graph runs, MindSpore needs native shape inference."""
    info = ops.CustomRegOp()
    for index in range(inputs + 1):
        info.input(index, f"x{index}")
    for index in range(len(output_types)):
        info.output(index, f"y{index}")
    info.dtype_format(*[ops.DataType.None_None] * (inputs + 1 + len(output_types)))
    registration = info.target(ms.get_context("device_target")).get_op_info()
    return ops.Custom(_entry(name), None, _one_or_all(output_types), "aot", reg_info=registration)


def _handle(values: list[float]) -> Tensor:
    return Tensor(np.empty(_native.register_options(values), np.float64))


@lru_cache(4096)
def _prepare(name: str, shapes: Any, dtypes: Any, options: Options, eager: bool) -> tuple[Any, ...]:
    """The operator, what it takes after the inputs, and any types to cast the inputs to."""
    names, values, outputs = _plan(name, shapes, dtypes, options)
    wanted = tuple(_TYPES.get(kind, given) for kind, given in zip(names, dtypes))
    casts = None if wanted == dtypes else wanted
    if any(None in shape for shape in shapes):
        output_types = [_TYPES[dtype] for _, dtype in outputs]
        return _symbolic_kernel(name, len(shapes), output_types), (_handle(values),), casts
    bound = _native.bound_entry(name, len(shapes), values) if eager else ""
    packed = () if bound else (Tensor(np.array(values)),)
    return _kernel(name, _entry(name, bound), wanted, options, eager), packed, casts


@ops.constexpr(check=False, reuse_result=False)
def _prepare_in_graph(name: str, shapes: Any, dtypes: Any, options: Options) -> tuple[Any, ...]:
    return _prepare(name, shapes, dtypes, options, False)


def call(name: str, inputs: tuple[Tensor, ...], options: Options) -> Any:
    """Runs a native op. The tuples are those of `frcnn.kernels`, and `options` is hashable."""
    if compiling():
        return _call_in_graph(name, inputs, options)
    return _call_now(name, inputs, options)


def _call_in_graph(name: str, inputs: tuple[Tensor, ...], options: Options) -> Any:
    shapes, dtypes = tuple([x.shape for x in inputs]), tuple([x.dtype for x in inputs])
    kernel, packed, casts = _prepare_in_graph(name, shapes, dtypes, options)
    if casts is not None:
        inputs = tuple([ops.cast(x, dtype) for x, dtype in zip(inputs, casts)])
    return ops.stop_gradient(kernel(*inputs, *packed))


def _call_now(name: str, inputs: tuple[Tensor, ...], options: Options) -> Any:
    shapes: tuple[Shape, ...] = ()
    dtypes: tuple[Any, ...] = ()
    for x in inputs:
        if not isinstance(x, Tensor):
            raise TypeError(f"an input of {name} must be a Tensor, got {type(x).__name__}")
        shapes, dtypes = (*shapes, x.shape), (*dtypes, x.dtype)
    kernel, packed, casts = _prepare(name, shapes, dtypes, options, True)
    if casts is not None:
        inputs = tuple([ops.cast(x, dtype) for x, dtype in zip(inputs, casts)])
    return kernel(*inputs, *packed)


@ops.constexpr(check=False, reuse_result=False)
def check(name: str, shapes: Any, dtypes: Any, options: Options) -> None:
    """Raises what the native op would for such inputs."""
    _plan(name, shapes, dtypes, options)
