"""Native ops as MindSpore AOT operators, in PyNative and graph mode.

Checks and output shapes come from the native core, exactly as for arrays. Options travel in one
small tensor after the inputs (see custom_ops/aot/aot.h). On the GPU an operator has one more
output, its scratch, which callers never see.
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
from frcnn.kernels import cuda_library
from frcnn.ops import backend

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


def _on_gpu() -> bool:
    return backend.device() == "GPU"


def _specs(shapes: Any, dtypes: Any) -> list[tuple[list[int], str]]:
    return [
        ([-1 if size is None else size for size in shape], _TYPE_NAMES.get(dtype, "other"))
        for shape, dtype in zip(shapes, dtypes)
    ]


def _plan(name: str, shapes: Any, dtypes: Any, options: Options) -> tuple[Any, Any, Any]:
    inputs = _specs(shapes, dtypes)
    names, values, outputs = _native.plan(name, inputs, options, _on_gpu())
    if _on_gpu():
        # Never empty: MindSpore may skip a launch that has an empty output.
        outputs.append(([cuda_library.scratch_bytes(name, inputs, values) or 1], "uint8"))
    return names, values, outputs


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
            inputs, grad = args[: len(dtypes)], args[-1][0] if _on_gpu() else args[-1]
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
    if _on_gpu():
        return f"{cuda_library.path()}:frcnn_cuda_{name}"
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
    """The operator, what it takes after the inputs, the types to cast the inputs to (or None), and
    the index that leaves the scratch out of its outputs (or None).
    """
    names, values, outputs = _plan(name, shapes, dtypes, options)
    wanted = tuple(_TYPES.get(kind, given) for kind, given in zip(names, dtypes))
    casts = None if wanted == dtypes else wanted
    visible = (0 if len(outputs) == 2 else slice(0, -1)) if _on_gpu() else None
    if any(None in shape for shape in shapes):
        output_types = [_TYPES[dtype] for _, dtype in outputs]
        return _symbolic_kernel(name, len(shapes), output_types), (_handle(values),), casts, visible
    if _on_gpu():
        kernel = _kernel(name, _entry(name), wanted, options, eager)
        return kernel, (_handle(values),), casts, visible
    bound = _native.bound_entry(name, len(shapes), values) if eager else ""
    packed = () if bound else (Tensor(np.array(values)),)
    return _kernel(name, _entry(name, bound), wanted, options, eager), packed, casts, visible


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
    kernel, packed, casts, visible = _prepare_in_graph(name, shapes, dtypes, options)
    if casts is not None:
        inputs = tuple([ops.cast(x, dtype) for x, dtype in zip(inputs, casts)])
    outputs = kernel(*inputs, *packed)
    return ops.stop_gradient(outputs if visible is None else outputs[visible])


def _call_now(name: str, inputs: tuple[Tensor, ...], options: Options) -> Any:
    shapes: tuple[Shape, ...] = ()
    dtypes: tuple[Any, ...] = ()
    for x in inputs:
        if not isinstance(x, Tensor):
            raise TypeError(f"an input of {name} must be a Tensor, got {type(x).__name__}")
        shapes, dtypes = (*shapes, x.shape), (*dtypes, x.dtype)
    kernel, packed, casts, visible = _prepare(name, shapes, dtypes, options, True)
    if casts is not None:
        inputs = tuple([ops.cast(x, dtype) for x, dtype in zip(inputs, casts)])
    outputs = kernel(*inputs, *packed)
    return outputs if visible is None else outputs[visible]


@ops.constexpr(check=False, reuse_result=False)
def check(name: str, shapes: Any, dtypes: Any, options: Options) -> None:
    """Raises what the native op would for such inputs."""
    _native.plan(name, _specs(shapes, dtypes), options)
