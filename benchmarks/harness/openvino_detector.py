"""A whole detector in OpenVINO, from the quicker of two exports, with the picture's size fixed."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np

from frcnn.spec.kinds import Array
from harness import peers

openvino = peers.need("openvino")


def prepare(exports: Sequence[tuple[bytes, dict[str, Array]]], folder: Path) -> None:
    """Writes a model and its inputs for each precision. Our export comes first."""
    models = [openvino.Core().read_model(file) for file, _ in exports]
    for model, (_, inputs) in zip(models, exports):
        model.reshape({name: array.shape for name, array in inputs.items()})
    forms = {}
    for precision in ("float32", "default"):
        seconds = []
        for model, (_, inputs) in zip(models, exports):
            run = peers.openvino(model, list(inputs.values()), float32=precision == "float32").run
            seconds.append(min(repeat(run, repeat=3, number=1)))
        ours, theirs = seconds
        print(f"OpenVINO {precision}: {ours:.3f} s on our export, {theirs:.3f} s on torchvision's")
        best = int(theirs < ours)
        forms[precision] = models[best], best
    # NNCF fails on the branches in torchvision's export.
    forms["int8"] = _calibrated(models[0], exports[0][1]), 0
    for name, (model, index) in forms.items():
        np.savez(folder / f"{name}.npz", *exports[index][1].values())
        openvino.save_model(model, folder / f"{name}.xml", compress_to_fp16=False)


def _calibrated(model: Any, inputs: dict[str, Array]) -> Any:
    """On the very picture that is timed. Boxes stay in floating point."""
    os.environ["NNCF_CI"] = "1"  # It would otherwise report its use over the network.
    nncf = peers.need("nncf")
    nncf.set_log_level(logging.ERROR)
    layers = ("Convolution", "MatMul")

    def is_in_a_layer(node: Any, steps: int = 5) -> bool:
        """Whether it is a layer, or what follows one: its bias, residual, ReLU or pooling."""
        kind = node.get_type_name()
        if kind in layers or not steps or kind not in ("Add", "Multiply", "Relu", "MaxPool"):
            return kind in layers
        return any(is_in_a_layer(value.get_node(), steps - 1) for value in node.input_values())

    others = [node.get_friendly_name() for node in model.get_ops() if not is_in_a_layer(node)]
    return nncf.quantize(
        model,
        nncf.Dataset([inputs]),
        subset_size=1,
        ignored_scope=nncf.IgnoredScope(names=others, validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )


def job(folder: Path, precision: str) -> Callable[[], tuple[Array, ...]]:
    """Gives boxes, scores and labels. `precision` is "float32", "default" or "int8"."""
    model = openvino.Core().read_model(folder / f"{precision}.xml")
    inputs = list(np.load(folder / f"{precision}.npz").values())
    run = peers.openvino(model, inputs, float32=precision == "float32").run

    def detect() -> tuple[Array, ...]:
        boxes, *rest = run().to_tuple()
        # Ours has an axis for the batch, and torchvision's gives the labels before the scores.
        return (boxes[0], rest[0][0], rest[1][0]) if boxes.ndim == 3 else (boxes, *rest[::-1])

    return detect
