"""The detector as a MindIR file, which MindSpore's exporter writes for one shape."""

import tempfile
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np

from frcnn.data.transforms import Size
from frcnn.models import FasterRCNN
from frcnn.ops.runtime.internals import parse_mindir


class _Detections(ms.nn.Cell):
    """The model without its proposals."""

    def __init__(self, model: FasterRCNN) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, images: ms.Tensor, image_sizes: ms.Tensor) -> tuple[ms.Tensor, ...]:
        return self.model(images, image_sizes)[:3]


def write(model: FasterRCNN, dtype: Any, size: Size, metadata: dict[str, str], path: Path) -> None:
    """For one picture that is padded to `size`."""
    inputs = ms.Tensor(np.zeros((1, *size, 3), dtype)), ms.Tensor([size], ms.float32)
    # MindSpore chooses the suffix, and makes its files read-only.
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "detector.mindir")
        ms.export(_Detections(model), *inputs, file_name=str(plain), file_format="MINDIR")
        written = parse_mindir(plain.read_bytes())
    written.producer_name = "frcnn"
    written.user_info.update(metadata)
    path.write_bytes(written.SerializeToString())
