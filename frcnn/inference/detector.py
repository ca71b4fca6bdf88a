"""A trained detector: pictures in, boxes in the pictures' own pixels out."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from frcnn import models
from frcnn.checkpoint import Checkpoint
from frcnn.config import Config, DataConfig
from frcnn.data import pictures, transforms
from frcnn.files import PathLike
from frcnn.inference.batching import Runner
from frcnn.inference.detections import Detections

Picture = PathLike | np.ndarray | Image.Image
Settings = Mapping[str, Any]


class Detector:
    """A Faster R-CNN with its class names and its way of resizing.

    >>> detector = Detector.load("run/last.ckpt")
    >>> [found] = detector.predict(["street.jpg"], threshold=0.5)
    >>> found.boxes, found.scores, found.labels, found.names

    Args:
        threshold: the lowest score that `predict` keeps by default.
        picture_size: the typical (height, width) of the training pictures, and so of a tile.
    """

    def __init__(
        self,
        model: "models.FasterRCNN",
        config: Config,
        classes: Sequence[str],
        threshold: float | None = None,
        picture_size: transforms.Size | None = None,
    ) -> None:
        self.config = config
        self.classes = tuple(classes)
        self.threshold, self.picture_size = threshold, picture_size
        self._runner = Runner(model)

    @property
    def model(self) -> "models.FasterRCNN":
        """The network. Predictions follow any change to its weights."""
        return self._runner.share()

    @model.setter
    def model(self, model: "models.FasterRCNN") -> None:
        self._runner = Runner(model)

    @classmethod
    def load(cls, path: PathLike, settings: Settings | None = None) -> "Detector":
        """From a checkpoint that `frcnn train` or `frcnn convert` wrote. See `with_settings`."""
        return cls.from_checkpoint(configured(Checkpoint.load(path), settings or {}))

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Detector":
        model = models.FasterRCNN(checkpoint.config.model, len(checkpoint.classes), seed=None)
        models.load_state(model, checkpoint.weights)
        size = tuple(checkpoint.progress.get("picture_size") or ()) or None
        detector = cls(model, checkpoint.config, checkpoint.classes, checkpoint.threshold, size)
        detector._runner = Runner(model, shared=False)
        return detector

    def with_settings(self, settings: Settings) -> "Detector":
        """The same weights under other settings, such as {"model": {"max_detections": 500}}."""
        progress = {"picture_size": self.picture_size}
        own = Checkpoint(self.config, self.classes, {}, progress=progress, threshold=self.threshold)
        changed = configured(own, settings)
        if (changed.config, changed.threshold) == (self.config, self.threshold):
            return self
        return self.from_checkpoint(replace(changed, weights=self._runner.state()))

    def predict(
        self, images: Picture | Iterable[Picture], *, threshold: float | None = None
    ) -> list[Detections]:
        """One `Detections` for each picture; a lone picture gives a list of one.

        A picture is a path, a Pillow image, or a uint8 array: RGB (H, W, 3), RGBA or grey (H, W).
        Files are turned upright by their EXIF tag. Boxes that score under `threshold` are left out.
        By default it is the detector's own, or without one the config's `model.score_threshold`.
        """
        return list(self.stream(images, threshold=threshold))

    def stream(
        self, images: Picture | Iterable[Picture], *, threshold: float | None = None
    ) -> Iterator[Detections]:
        """As `predict`, but it gives each result as it comes, and reads only a little ahead."""
        threshold = self.threshold if threshold is None else threshold
        threshold = self.config.model.score_threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1, not {threshold}")
        is_lone_array = isinstance(images, np.ndarray) and images.ndim < 4
        lone = is_lone_array or isinstance(images, str | os.PathLike | Image.Image)
        rgb = (_as_rgb(x, self.config.data) for x in ([images] if lone else images))  # type: ignore[union-attr]
        resized = ((transforms.prepare(x, self.config.data), (x.height, x.width)) for x in rgb)
        # The model cuts at its own threshold, unless it is given a lower one.
        lowered = threshold if threshold < self.config.model.score_threshold else None
        return (found.above(threshold) for found, _ in self.detect(resized, threshold=lowered))

    def detect(
        self,
        resized: Iterable[tuple[np.ndarray, transforms.Size]],
        *,
        proposals: bool = False,
        threshold: float | None = None,
    ) -> Iterator[tuple[Detections, np.ndarray]]:
        """Detections for each resized picture and its first size, and (P, 4) `proposals` if asked.

        It may read some pictures ahead, to run them in batches.
        """
        sizes: deque[tuple[transforms.Size, transforms.Size]] = deque()

        def noted() -> Iterator[np.ndarray]:
            for pixels, size in resized:
                sizes.append(((pixels.shape[0], pixels.shape[1]), size))
                yield pixels

        rows = self._runner.run(noted(), 5 if proposals else 3, threshold)
        for boxes, scores, labels, *rest in rows:
            found, change = labels > 0, sizes.popleft()
            boxes, proposed = (
                transforms.rescale_boxes(x, *change).astype(np.float32)
                for x in (boxes[found], rest[0][rest[1]] if proposals else boxes[:0])
            )
            yield Detections(boxes, scores[found], labels[found], self.classes), proposed


def configured(checkpoint: Checkpoint, *layers: Settings) -> Checkpoint:
    """A checkpoint under other settings. A `model.score_threshold` among them is its threshold."""
    config = checkpoint.config.updated(*layers)
    if any("score_threshold" in layer.get("model", ()) for layer in layers):
        checkpoint = replace(checkpoint, threshold=config.model.score_threshold)
    return replace(checkpoint, config=config)


def shown_threshold(own: float | None) -> float:
    """The lowest score worth showing, given a detector's own threshold."""
    return 0.5 if own is None else own


def _as_rgb(image: object, config: DataConfig) -> Image.Image:
    if isinstance(image, str | os.PathLike):
        return pictures.read(Path(image), config)
    if isinstance(image, np.ndarray):
        shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
        if image.dtype != np.uint8 or not shaped or image.size == 0:
            raise ValueError(
                "a picture array must be uint8 with shape (height, width, 3) in RGB order, "
                f"not {image.dtype} with shape {image.shape}"
            )
        image = Image.fromarray(image[:, :, 0] if image.shape[2:] == (1,) else image)
    if not isinstance(image, Image.Image):
        kind = type(image).__name__
        raise TypeError(f"a picture must be a path, a NumPy array or a Pillow image, not {kind}")
    return pictures.to_rgb(image, config)
