"""A trained detector: pictures in, boxes in the pictures' own pixels out."""

import logging
import math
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
from frcnn.inference import tiling
from frcnn.inference.batching import Runner
from frcnn.inference.detections import Detections
from frcnn.inference.finding import is_video, pictures_in

log = logging.getLogger(__name__)

Picture = PathLike | bytes | np.ndarray | Image.Image
Settings = Mapping[str, Any]
Tile = bool | transforms.Size
_BYTES = bytes | bytearray | memoryview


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
        self._warned: set[str] = set()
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
        self,
        images: Picture | Iterable[Picture],
        *,
        threshold: float | None = None,
        tile: Tile = False,
    ) -> list[Detections]:
        """One `Detections` for each picture; a lone picture gives a list of one.

        A picture is a path, a file's bytes, a Pillow image, or a uint8 array: RGB (H, W, 3), RGBA
        or grey (H, W). Files are turned upright by their EXIF tag. A folder stands for all the
        pictures in it, to any depth, whose results name their `file`.

        Args:
            threshold: the lowest score kept. By default it is the detector's own, or without one
                the config's `model.score_threshold`.
            tile: looks at large pictures through overlapping tiles, each of which is taken for a
                training picture. True uses the size of those; or give a (height, width).
        """
        return list(self.stream(images, threshold=threshold, tile=tile))

    def stream(
        self,
        images: Picture | Iterable[Picture],
        *,
        threshold: float | None = None,
        tile: Tile = False,
    ) -> Iterator[Detections]:
        """As `predict`, but it gives each result as it comes, and reads only a little ahead."""
        threshold = self.threshold if threshold is None else threshold
        threshold = self.config.model.score_threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1, not {threshold}")
        # The model cuts at its own threshold, unless it is given a lower one.
        lowered = threshold if threshold < self.config.model.score_threshold else None
        files: deque[Path | None] = deque()

        def rgb() -> Iterator[Image.Image]:
            for image, file in _each_picture(images):
                files.append(file)
                yield _as_rgb(image, self.config.data)

        if size := self.tile_size(tile):
            results: Iterator[Detections] = (
                self._tiled(x, size, threshold, lowered) for x in rgb()
            )
        else:
            results = (x for x, _ in self.detect(map(self._resized, rgb()), threshold=lowered))
        return (replace(found.above(threshold), file=files.popleft()) for found in results)

    def tile_size(self, tile: Tile = True) -> transforms.Size | None:
        """The (height, width) that `tile` stands for."""
        if isinstance(tile, bool | np.bool_):
            return (self.picture_size or self.config.data.size) if tile else None
        if np.shape(tile) != (2,) or not all(32 <= side < 2**31 for side in tile):
            raise ValueError(f"a tile's size must be a height and a width from 32, not {tile}")
        return int(tile[0]), int(tile[1])

    def _resized(self, picture: Image.Image) -> tuple[np.ndarray, transforms.Size]:
        size, usual = (picture.height, picture.width), self.picture_size or self.config.data.size
        # Without their size, allow for training pictures that were shrunk too.
        if self._shrinking(size) > (2.5 if self.picture_size else 5) * self._shrinking(usual):
            self._warn_once(
                "a picture of %d×%d is shrunk %.1f times, so its small objects may be lost; "
                "--tile, or tile=True, finds objects of the size that they had in training",
                *(*picture.size, self._shrinking(size)),
            )
        return transforms.prepare(picture, self.config.data), size

    def _shrinking(self, size: transforms.Size) -> float:
        resized = transforms.resized_size(size, self.config.data)
        return math.sqrt(math.prod(size) / math.prod(resized))

    def _tiled(
        self, picture: Image.Image, tile: transforms.Size, threshold: float, lowered: float | None
    ) -> Detections:
        data, model, size = self.config.data, self.config.model, (picture.height, picture.width)
        scales = np.divide(transforms.resized_size(tile, data), tile)
        is_small = size[0] <= tile[0] and size[1] <= tile[1]

        def cut(window: tiling.Window) -> tuple[np.ndarray, transforms.Size]:
            x1, y1, x2, y2, zoom = window
            own = y2 - y1, x2 - x1
            if is_small:
                return transforms.prepare(picture, data), own
            # Coarse windows are reduced in place, as a copy may be as large as the picture.
            part = picture.reduce(zoom, window[:4]) if zoom > 1 else picture.crop(window[:4])
            height, width = np.maximum(1, np.rint(scales * own / zoom)).astype(int).tolist()
            return transforms.resize(part, (height, width), antialias=data.antialias), own

        def look(windows: Sequence[tiling.Window]) -> Iterator[Detections]:
            for window, (found, _) in zip(
                windows, self.detect(map(cut, windows), threshold=lowered)
            ):
                if len(found.above(threshold)) == model.max_detections and window[4] == 1:
                    self._warn_once(
                        "a tile reached the limit of %d boxes, which model.max_detections raises",
                        model.max_detections,
                    )
                yield replace(found, boxes=found.boxes + np.array(window[:2] * 2, np.float32))

        if is_small:
            return next(look([(0, 0, *picture.size, 1)]))
        return tiling.detect_in_tiles(look, size, tile, model.detection_iou)

    def _warn_once(self, message: str, *values: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message, *values)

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


def _each_picture(images: Any) -> Iterator[tuple[object, Path | None]]:
    """With its path, if it was found in a folder."""
    is_lone_array = isinstance(images, np.ndarray) and images.ndim < 4
    lone = is_lone_array or isinstance(images, str | os.PathLike | Image.Image | _BYTES)
    # An open file would be taken for a picture on each of its lines.
    lone |= images is None or hasattr(images, "read")
    for image in [images] if lone else images:
        if isinstance(image, str | os.PathLike) and image != "" and Path(image).is_dir():
            yield from ((path, path) for path in pictures_in(Path(image)))
        else:
            yield image, None


def _as_rgb(image: object, config: DataConfig) -> Image.Image:
    if isinstance(image, str | os.PathLike):
        if is_video(Path(image)):
            raise ValueError(f"{image} is a video: give it to `frcnn predict`, or its frames here")
        return pictures.read(Path(image), config)
    if isinstance(image, _BYTES):
        return pictures.decode(bytes(image), f"the input of {len(image)} bytes", config=config)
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
        raise TypeError(f"a picture must be a path, bytes, an array or a Pillow image, not {kind}")
    return pictures.to_rgb(image, config)
