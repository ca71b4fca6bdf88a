"""All that frcnn needs of MindSpore beyond its public names. It holds for 2.7 to 2.10."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from mindspore import Tensor, nn, ops
from mindspore._c_expression import MixedPrecisionType, MSContext
from mindspore._c_expression.amp import get_curr_amp_strategy
from mindspore.common.seed import _get_graph_seed as graph_seeds
from mindspore.ops._vmap.vmap_base import vmap_rules_getters
from mindspore.ops.primitive import _pynative_executor, jit_context
from mindspore.rewrite.parsers.assign_parser import AssignParser

from frcnn.ops.runtime import mapping

__all__ = ["graph_seeds", "jit_context"]

#: Whether PyNative mode is recording for a gradient.
recording = _pynative_executor.requires_grad


class _Compiling(ops.constexpr(lambda: True, get_instance=False, name="compiling")):  # type: ignore[misc]
    def __call__(self) -> bool:
        return False


compiling = _Compiling()
"""True in code that MindSpore is compiling to a graph, False in code that Python runs."""


def exporting() -> bool:
    """Whether the graph being compiled is for a file. Only the compiler's caller knows."""
    for innermost in sys._current_frames().values():  # The compiler has threads of its own.
        frame: FrameType | None = innermost
        while frame is not None:
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            compiles = (package, frame.f_code.co_name) == ("mindspore", "compile")
            if compiles and str(frame.f_locals.get("phase")).startswith("export."):
                return True
            frame = frame.f_back
    return False


def watching_operators() -> bool:
    """Whether Python runs under the amp level "auto", or a `jit` of a trace or of bytecode."""
    if jit_context() or get_curr_amp_strategy() is not None:
        return True
    frame: FrameType | None = sys._getframe()
    while frame is not None and not frame.f_code.co_filename.endswith("pijit_context.py"):
        frame = frame.f_back
    return frame is not None


_CALLERS = (nn.Cell.__call__.__code__, nn.Cell._complex_call.__code__)


def calls_at_once() -> bool:
    """Within a `__get__` of `construct`: whether Python is about to call what it gets."""
    return sys._getframe(2).f_code in _CALLERS


_CELL_EXTRAS = (
    "_lazy_forward_pre_hook",
    "_lazy_forward_hook",
    "_lazy_backward_pre_hook",
    "_lazy_backward_hook",
    "_saved_tensors_pack_hook",
    "_recompute_cell",
    "_has_config_recompute",
    "_shard_fn",
    "has_bprop",
    "amp_strategy",
)


def is_plain_cell(cell: nn.Cell) -> bool:
    """Whether a call of it is no more than its `construct`, in float32."""
    own = vars(cell)
    precise = own["mixed_precision_type"] in (None, MixedPrecisionType.FP32)
    return precise and not any(map(own.get, _CELL_EXTRAS))


def is_plain_operator(operator: ops.Primitive) -> bool:
    """Whether it has no hint that would be lost if it were replaced."""
    return operator.attrs.keys().isdisjoint(("recompute", "in_strategy", "dump"))


def at_compile_time(function: Callable[..., Any]) -> Any:
    """As `ops.constexpr`, but `function` gets each argument's shape, dtype and value."""

    class Described(ops.constexpr(function, get_instance=False, reuse_result=False)):  # type: ignore[misc]
        def __infer__(self, *args: dict[str, Any]) -> dict[str, Any]:
            return {"dtype": None, "shape": None, "value": function(*args)}

    return Described()


def aot_operator(entry: str, output_types: tuple[Any, ...]) -> ops.Custom:
    """An operator with native shape inference, which needs no registration in a new process."""
    types = output_types if len(output_types) > 1 else output_types[0]
    created = ops.Custom(entry, None, types, "aot").add_prim_attr("reg_op_name", "")
    created.add_prim_attr("multi_output", len(output_types) > 1)
    return created.add_prim_attr("output_names", [f"y{i}" for i in range(len(output_types))])


def wants_gradient(x: Tensor) -> bool:
    return x._requires_grad is not False  # MindSpore 2.7.0 gives None.


@cache
def _launch_once() -> None:
    """`launch_blocking` takes hold at the first launch, which would overtake a pending `record`.

    That launch also starts a thread, and the process aborts if `record` starts it at the same time.
    """
    ops.neg(Tensor([0.0])).asnumpy()


def record(cell: nn.Cell, result: Any, *inputs: Tensor) -> Any:
    """`result`, with `cell.bprop` as its gradient for `inputs`, whichever mode is set."""
    _launch_once()
    return _pynative_executor.call_custom_bprop(cell, result, *inputs)


@contextmanager
def undisturbed(*, gradient: bool) -> Iterator[None]:
    """Within the block, PyNative mode casts no inputs for `to_float`, and records only if asked."""
    before = _pynative_executor.enable_grad()
    _pynative_executor.set_mixed_precision_type(MixedPrecisionType.NOTSET, True)
    _pynative_executor.set_enable_grad(before and gradient)
    try:
        yield
    finally:
        _pynative_executor.set_enable_grad(before)
        _pynative_executor.set_mixed_precision_type(MixedPrecisionType.NOTSET, False)


def _vmap_noise(
    noise: ops.Primitive, size: int, stock: Any = vmap_rules_getters["StandardNormal"]
) -> Any:
    def rule(shape: Any) -> tuple[Tensor, int]:
        return noise((size, *shape[0])), 0

    return rule if "frcnn" in noise.attrs else stock(noise, size)


vmap_rules_getters["StandardNormal"] = _vmap_noise
vmap_rules_getters["Custom"] = mapping.rule_for


class _OurFunctions:
    """Equals every function and operator of frcnn's."""

    def __eq__(self, other: object) -> bool:
        return str(getattr(other, "__module__", "")).startswith("frcnn.")


# The amp level O1 copies the source of what a cell calls, which fails for closures and objects.
AssignParser._function_parse_black_list.append(_OurFunctions())


def noise(seed: int, seed2: int) -> ops.Primitive:
    """A StandardNormal that draws anew at each use in a graph, and for each item under `vmap`."""
    created = ops.StandardNormal(seed, seed2).add_prim_attr("side_effect_hidden", True)
    return created.add_prim_attr("frcnn", True)


def ascend_chip() -> str:
    """The name by which MindSpore looks operators up, such as "ascend910b"."""
    return str(MSContext.get_instance().get_ascend_soc_version())


def parse_mindir(data: bytes) -> Any:
    """A MindIR file as its protocol buffer. `mindspore.load_mindir` warns that it is deprecated."""
    from mindspore.train.mind_ir_pb2 import ModelProto

    return ModelProto.FromString(data)
