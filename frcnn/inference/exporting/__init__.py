"""Writing the whole detector in standard operators, so that it runs without frcnn."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from frcnn.checkpoint import Checkpoint
from frcnn.config import MAX_SIDE, DataConfig
from frcnn.data.transforms import Size, padded_size
from frcnn.files import PathLike, replacing, require_replaceable
from frcnn.inference.detector import shown_threshold
from frcnn.models import FasterRCNN, load_state
from frcnn.models.weights import folded_copy

FORMATS = ("onnx", "mindir")
# Both formats start with their version and their producer's name.
_SIGNATURE = rb"(?s)\A.{2,12}\x12\x05frcnn"


def export(
    checkpoint: Checkpoint,
    path: PathLike,
    format: str = "onnx",
    *,
    size: Size | None = None,
    overwrite: bool = False,
) -> dict[str, str]:
    """Writes the file, in float32 whatever the model's precision. Returns its metadata.

    Args:
        size: MindIR's one (height, width). By default it holds any resized picture.
    """
    path, data = Path(path), checkpoint.config.data
    if format not in FORMATS:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    if format == "onnx" and size:
        raise ValueError("an ONNX file takes pictures of any size; only MindIR is given one")
    if format == "mindir" and path.suffix != ".mindir":
        raise ValueError(f"MindSpore loads only files that are named *.mindir, and {path} is not")
    if format == "mindir" and not checkpoint.config.model.roi_sampling_ratio:
        raise ValueError("MindIR has no form for model.roi_sampling_ratio = 0; set 2, or use ONNX")
    size = _input_size(size, data)
    require_replaceable(path, _SIGNATURE, overwrite=overwrite)
    # As `transforms.prepare` gives them.
    dtype = np.uint8 if data.antialias else np.float32
    metadata = _metadata(checkpoint)
    with replacing(path) as partial:
        if format == "onnx":
            try:
                from frcnn.inference.exporting import to_onnx
            except ModuleNotFoundError as error:
                raise ValueError(f'{error}; install the extra: pip install "frcnn[onnx]"') from None
            to_onnx.write(_model(checkpoint, native=True), dtype, metadata, partial)
        else:
            from frcnn.inference.exporting import to_mindir

            metadata["input_size"] = json.dumps(size)
            to_mindir.write(_model(checkpoint, native=False), dtype, size, metadata, partial)
    return metadata


def _input_size(size: Size | None, data: DataConfig) -> Size:
    height, width = size or ((data.size[1],) * 2 if data.resize == "shorter_side" else data.size)
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"height and width must be from 1 to {MAX_SIDE}, not {height}, {width}")
    return padded_size((height, width))


def _model(checkpoint: Checkpoint, *, native: bool) -> FasterRCNN:
    config = replace(checkpoint.config.model, precision="float32")
    model = FasterRCNN(config, len(checkpoint.classes), seed=None, native=native)
    load_state(model, checkpoint.weights)
    return folded_copy(model)


def _metadata(checkpoint: Checkpoint) -> dict[str, str]:
    """Each value is JSON."""
    data = checkpoint.config.data
    values = {
        "classes": checkpoint.classes,
        "threshold": shown_threshold(checkpoint.threshold),
        "resize": data.resize,
        "size": data.size,
        "antialias": data.antialias,
    }
    if any(data.pixel_range):
        values["pixel_range"] = data.pixel_range
    return {key: json.dumps(value) for key, value in values.items()}
