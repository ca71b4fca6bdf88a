"""Runs the trials and prints a report that can be pasted into a bug."""

import platform
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from itertools import chain
from typing import Any

import mindspore as ms

from frcnn import kernels, ops, reference
from frcnn.check import ascend
from frcnn.check.agreement import disagreement
from frcnn.check.tensors import on_tensors, to_arrays
from frcnn.check.trials import trials
from frcnn.check.workloads import Call
from frcnn.device_code.ascend_build import NOTICE
from frcnn.kernels import cuda_library
from frcnn.ops import backend

_ROW = "{:<22} {:<23}{:<18}{:<7}{:>9}{:>11}{:>9}{:>9}"
_SECONDS = 0.03  # Of timing, for each figure.

# What `backend.use("stock")` gives, by the title of its column.
_BASELINES = {
    "stock": "Stock is MindSpore's own operator, where it has one.",
    "fallback": "The fallback is frcnn without its Ascend operators. It is not stock: ROIAlign,\n"
    "IoU, coding and sampling are frcnn's own tensor arithmetic there, and NMS sorts first.",
}


def _through_mindspore(call: Call) -> Callable[[], Any]:
    if call.op != "roi_align_backward":
        return partial(on_tensors(call).on, ops)
    grad, rois, features = on_tensors(call).args

    def pool(features: ms.Tensor) -> ms.Tensor:
        return ops.roi_align(features, rois, grad.shape[2:], **call.kwargs)

    return partial(ms.ops.GradOperation(sens_param=True)(pool), features, grad)


def _wait(result: Any) -> None:
    if backend.device() == "CPU":
        to_arrays(result)  # No copy is made.
    else:
        ms.runtime.synchronize()


def _milliseconds(function: Callable[[], Any], wait: Callable[[Any], None] = _wait) -> float:
    """The quickest of at least two runs, so that first-call costs do not count."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < _SECONDS:
        start = time.perf_counter()
        wait(function())
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def _problems(call: Call) -> list[str]:
    """Where the op differs from its reference: on any instruction set, or through MindSpore."""
    expected, found, before = call.on(reference), {}, kernels.cpu_target()
    for target in kernels.cpu_targets():
        kernels.set_cpu_target(target)
        found[target] = disagreement(call.on(kernels), expected, call.op)
    kernels.set_cpu_target(before)
    found["MindSpore"] = disagreement(to_arrays(_through_mindspore(call)()), expected, call.op)
    return [f"{call.op} ({where}): {text}" for where, text in found.items() if text]


def _choice(op: str) -> backend.Choice:
    return backend.choose("roi_align" if op == "roi_align_backward" else op)


def _beside(call: Call, ours: float) -> tuple[str, str]:
    """The baseline's time and our gain. Off the NPU, frcnn's own compositions are no baseline."""
    with backend.use("stock"):
        if backend.device() != "Ascend" and _choice(call.op).implementation != "stock":
            return "-", "-"
        try:
            theirs = _milliseconds(_through_mindspore(call))
        except (RuntimeError, TypeError, ValueError):  # Some devices lack a stock operator.
            return "fails", ""
    return f"{theirs:.2f}", f"{theirs / ours:.1f}×"


def _row(size: str, call: Call, implementation: str, right: bool) -> str:
    arrays = _milliseconds(partial(call.on, kernels), lambda _: None)
    ours = _milliseconds(_through_mindspore(call))
    verdict = "yes" if right else "NO"
    return _ROW.format(
        call.op, size, implementation, verdict, f"{arrays:.3f}", f"{ours:.3f}", *_beside(call, ours)
    )


def print_report() -> bool:
    """True if every op agrees with its reference."""
    versions = [f"{name} {metadata.version(name)}" for name in ("frcnn", "numpy")]
    print(*versions, f"MindSpore {ms.__version__}", f"Python {platform.python_version()}", sep=", ")
    targets = ", ".join(kernels.cpu_targets())
    print(
        f"CPU: {platform.machine()}, {kernels.cpu_target()} (of {targets}),",
        f"{kernels.num_threads()} threads",
    )
    print(f"CUDA: {cuda_library.status().text}")
    print(f"Ascend: {NOTICE}")
    on_npu = backend.device() == "Ascend"
    if on_npu:
        print(ascend.describe())
    print(f"MindSpore's device: {backend.device()}\n")

    baseline = "fallback" if on_npu else "stock"
    print(_ROW.format("op", "size", "back end", "right", "arrays", "tensors", baseline, "speed-up"))
    problems: list[str] = []
    reasons: dict[backend.Choice, list[str]] = {}
    for size, call in chain(trials(), ascend.edge_trials() if on_npu else ()):
        choice = _choice(call.op)
        reasons.setdefault(choice, []).append(call.op)
        try:
            found = _problems(call)
            print(_row(size, call, choice.implementation, not found), flush=True)
        except RuntimeError as error:
            found = [f"{call.op} failed: {error}"]
            print(_ROW.format(call.op, size, choice.implementation, "NO", "", "", "", ""))
        problems += found

    print("\nTimes are milliseconds. Arrays are frcnn.kernels, on the CPU. Tensors are frcnn.ops")
    print("in PyNative mode, where ROIAlign's backward includes its forward.")
    print(_BASELINES[baseline])
    for choice, names in reasons.items():
        which = "all ops" if len(reasons) == 1 else ", ".join(dict.fromkeys(names))
        print(f"{choice.implementation} ({which}): {choice.reason}")
    print(*problems or ["Every op agrees with its NumPy reference."], sep="\n")
    return not problems
