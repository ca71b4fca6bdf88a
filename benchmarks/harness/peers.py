"""The optional libraries, each with frcnn's number of threads. A missing one skips its cases."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from frcnn import kernels
from frcnn.check.workloads import Call
from frcnn.spec.kinds import Array
from harness.cases import Contender, Entry, function

# Both runtimes would otherwise report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.setdefault("openvino_telemetry", None)


def need(name: str, extra: str = "peers") -> ModuleType:
    return pytest.importorskip(name, reason=f"{name} is missing: pip install '.[{extra}]'")


def torch_and_vision() -> tuple[ModuleType, ModuleType]:
    torch = need("torch")
    torch.set_num_threads(kernels.num_threads())
    return torch, need("torchvision")


@cache
def loops() -> ModuleType:
    """scalar.pyx, compiled on first use."""
    pyximport = need("pyximport", "bench")
    build = Path(__file__).resolve().parents[2] / "build" / "cython"
    importers = pyximport.install(build_dir=str(build))
    try:
        return import_module("harness.scalar")
    finally:
        pyximport.uninstall(*importers)


def onnx_model(body: str, inputs: dict[str, Array], output_type: str = "float") -> bytes:
    """A model with fixed input shapes, from statements in ONNX's text form that assign `y`."""
    onnx = need("onnx")
    types = {"float32": "float", "int64": "int64"}
    names = ", ".join(f"{types[x.dtype.name]}{list(x.shape)} {name}" for name, x in inputs.items())
    header = '<ir_version: 9, opset_import: ["" : 16]>'
    text = f"{header} op ({names}) => ({output_type}[] y) {{ {body} }}"
    return onnx.parser.parse_model(text).SerializeToString()


def onnxruntime(model: bytes, inputs: dict[str, Array]) -> Entry:
    runtime = need("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = kernels.num_threads()
    session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return Entry(lambda: session.run(None, inputs), lambda outputs: outputs[0])


def openvino(model: Any, inputs: Sequence[Array], *, float32: bool = True) -> Entry:
    """Runs an ONNX or OpenVINO model, in float32 or as it likes. No input or output is copied."""
    runtime = need("openvino")
    core = runtime.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        **({"INFERENCE_PRECISION_HINT": "f32"} if float32 else {}),
        "INFERENCE_NUM_THREADS": kernels.num_threads(),
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # Pinning would outlast the call, and bind other contenders.
    }
    model = core.read_model(model) if isinstance(model, bytes) else model
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for index, array in enumerate(inputs):
        request.set_input_tensor(index, runtime.Tensor(array, shared_memory=True))

    def run(held: Any = inputs) -> Any:
        return request.infer(share_outputs=True)

    return Entry(run, lambda outputs: outputs[0] if len(outputs) == 1 else outputs.to_tuple())


def runtimes(build: Any) -> dict[str, Contender]:
    """Both runtimes on one graph. build(call) gives the model, its inputs and a `read`."""

    def contender(start: Any) -> Contender:
        def prepare(given: Call) -> Entry:
            model, inputs, read = build(given)
            entry = start(model, inputs)
            return Entry(entry.run, lambda outputs: read(entry.read(outputs)))

        return prepare

    return {
        "openvino": contender(lambda model, inputs: openvino(model, list(inputs.values()))),
        "onnxruntime": contender(onnxruntime),
    }


def scalar(given: Call) -> Entry:
    """The loop in scalar.pyx that has the op's name."""
    return function(getattr(loops(), given.op))(given)
