"""The detector as an ONNX file, written by running the model on symbols."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from frcnn.data.transforms import PAD_MULTIPLE
from frcnn.inference.exporting import lowerings
from frcnn.inference.exporting.symbols import Graph, Symbol
from frcnn.models import FasterRCNN


def write(model: FasterRCNN, dtype: Any, metadata: dict[str, str], path: Path) -> None:
    """For any batch, height and width. `model` must have native layers, and be folded."""
    graph = Graph(lowerings)
    images = graph.input("images", dtype, ("batch", "height", "width", 3))
    image_sizes = graph.input("image_sizes", np.float32, ("batch", 2))
    boxes, scores, labels, *_ = model(_padded(images), image_sizes)
    rows = ("batch", model.config.max_detections)
    outputs = {
        "boxes": boxes.with_dims(*rows, 4),
        "scores": scores.with_dims(*rows),
        "labels": labels.with_dims(*rows),
    }
    written = graph.model(outputs)
    onnx.helper.set_model_props(written, metadata)
    onnx.checker.check_model(written)
    path.write_bytes(written.SerializeToString())


def _padded(images: Symbol) -> Symbol:
    """Below and to the right, so that callers need not."""
    graph = images.graph
    extra = [graph.node("Mod", 0 - side, PAD_MULTIPLE) for side in images.shape[1:3]]
    padded = graph.node("Pad", images, graph.vector(0, 0, 0, 0, 0, *extra, 0))
    return padded.with_dims("batch", "rows", "columns", 3)
