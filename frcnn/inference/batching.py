"""Running a model on resized pictures, in batches where that pays and from any thread."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from mindspore import Tensor

from frcnn.data import transforms
from frcnn.models import weights
from frcnn.models.faster_rcnn import FasterRCNN

MAX_PICTURES, MAX_PIXELS = 8, 2**23  # in one batch
_READ_AHEAD = 16  # pictures, among which those of one shape are sought

# MindSpore's operators may be launched by only one thread of the process at a time.
_launching = threading.Lock()


class Runner:
    """Gives each picture's row of the model's outputs, as arrays.

    Pictures share a batch only if they would be padded to the same shape alone, so no result
    depends on a neighbour. On the CPU one picture already fills the cores, and each runs alone.

    Args:
        shared: whether other code holds the model. MindSpore does not tell when a parameter
            changes, so only a model that is not shared can give way to folded or packed weights.
    """

    def __init__(self, model: FasterRCNN, *, shared: bool = True) -> None:
        self._model, self._shared = model, shared
        self._folded: FasterRCNN | None = None
        if model.native and not shared:
            weights.pack(model)

    def share(self) -> FasterRCNN:
        """The model, which from now on is run as it stands."""
        if not self._shared:
            weights.unpack(self._model)
        self._shared = True
        if self._folded is not None:
            with _launching:
                self._folded = None
        return self._model

    def state(self) -> dict[str, np.ndarray]:
        return weights.state(self._model)

    def run(
        self, pictures: Iterable[np.ndarray], outputs: int, threshold: float | None
    ) -> Iterator[Sequence[np.ndarray]]:
        """The first so many `outputs` for each picture, in the pictures' order."""
        pictures = iter(pictures)
        options = () if threshold is None else (float(threshold),)
        while window := list(islice(pictures, 1 if self._model.native else _READ_AHEAD)):
            rows: dict[int, Sequence[np.ndarray]] = {}
            for places in _batches(window):
                batch = transforms.pad_pictures([window[place] for place in places])
                rows.update(zip(places, zip(*self._outputs(*batch, options, outputs))))
            yield from (rows[place] for place in range(len(window)))

    def _outputs(
        self, images: np.ndarray, sizes: np.ndarray, options: tuple[float, ...], count: int
    ) -> Sequence[np.ndarray]:
        if self._model.runs_on_arrays():
            return self._model(images, sizes, *options)[:count]
        with _launching:
            outputs = self._prepared()(*map(Tensor.from_numpy, (images, sizes)), *options)
            return [output.asnumpy() for output in outputs[:count]]

    def _prepared(self) -> FasterRCNN:
        if self._shared or self._model.native:
            return self._model
        if self._folded is None:
            self._folded = weights.folded_copy(self._model)
        return self._folded


def _batches(pictures: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """The places of the pictures in each batch."""
    groups = defaultdict(list)
    for place, picture in enumerate(pictures):
        groups[transforms.padded_size(picture.shape)].append(place)
    for (height, width), places in groups.items():
        size = max(1, min(MAX_PICTURES, MAX_PIXELS // (height * width)))
        yield from (places[start : start + size] for start in range(0, len(places), size))
