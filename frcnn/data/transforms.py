"""Resize, expand, flip, join and pad. The model normalises the pixels, on its device.

Boxes are continuous coordinates, so each transform is exact and no pixel is added or taken.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import Image

from frcnn.config import DataConfig

PAD_MULTIPLE = 32
_CANVAS_COLOUR = (124, 116, 104)  # ImageNet's mean, which normalises to zero
_LEAST_VISIBLE = 0.3  # of a box's area

Size = tuple[int, int]  # height, width
Labelled = tuple[np.ndarray, np.ndarray, np.ndarray]  # pixels, boxes, and labels with -1 for crowds


def resized_size(size: Size, config: DataConfig) -> Size:
    height, width = size
    if config.resize == "stretch":
        return config.size
    if config.resize == "fit":
        scale = min(config.size[0] / height, config.size[1] / width)
        return max(1, round(height * scale)), max(1, round(width * scale))
    scale = min(config.size[0] / min(size), config.size[1] / max(size))
    return max(1, int(height * scale)), max(1, int(width * scale))


def resize(picture: Image.Image, size: Size, *, antialias: bool) -> np.ndarray:
    """Bilinear resizing with pixel centres at halves, to (height, width, 3).

    The result is uint8 with antialiasing. Without, it is float32 and unrounded, as torchvision's.
    """
    if antialias:
        return np.asarray(picture.resize(size[::-1], Image.Resampling.BILINEAR))
    pixels = np.asarray(picture)
    # Shrinking before growing keeps the float32 intermediate small.
    for axis in sorted((0, 1), key=lambda axis: size[axis] / pixels.shape[axis]):
        pixels = _interpolate(pixels, size[axis], axis)
    return pixels


def _interpolate(pixels: np.ndarray, length: int, axis: int) -> np.ndarray:
    last = pixels.shape[axis] - 1
    centres = ((np.arange(length) + 0.5) * ((last + 1) / length) - 0.5).clip(0, last)
    before = centres.astype(np.intp)
    weights = (centres - before).astype(np.float32)
    low = pixels.take(before, axis).astype(np.float32, copy=False)
    high = pixels.take(np.minimum(before + 1, last), axis).astype(np.float32, copy=False)
    high -= low
    high *= weights[:, None, None] if axis == 0 else weights[:, None].repeat(3, 1)
    high += low
    return high


def rescale_boxes(boxes: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """Boxes of a picture of size `old`, in the same picture at size `new`."""
    limits = np.array([new[1], new[0]] * 2)
    return (boxes * (limits / ([old[1], old[0]] * 2))).clip(0, limits)


def prepare(picture: Image.Image, config: DataConfig) -> np.ndarray:
    """A picture as the model sees it outside training."""
    size = resized_size((picture.height, picture.width), config)
    return resize(picture, size, antialias=config.antialias)


def augment(
    picture: Image.Image,
    boxes: np.ndarray,
    size: Size,
    config: DataConfig,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and boxes for training. `size` is the size of the picture that `boxes` refer to."""
    height, width = resized_size(size, config)
    # Expanding is setting the picture on a larger canvas and resizing that. Shrinking the picture
    # onto a canvas of the final size gives the same, without the large canvas.
    ratio = rng.uniform(1, config.expand_max) if rng.random() < config.expand_probability else 1
    inner = max(1, round(height / ratio)), max(1, round(width / ratio))
    pixels = resize(picture, inner, antialias=config.antialias)
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels).astype(np.uint8)
    boxes = rescale_boxes(boxes, size, inner)
    if inner != (height, width):
        top, left = rng.integers(0, (height - inner[0], width - inner[1]), endpoint=True)
        canvas = _canvas((height, width))
        canvas[top : top + inner[0], left : left + inner[1]] = pixels
        pixels, boxes = canvas, boxes + np.array([left, top, left, top])
    if rng.random() < config.flip_probability:
        pixels = np.asarray(Image.fromarray(pixels).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
        boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
    return pixels, boxes


def crop(
    pixels: np.ndarray, boxes: np.ndarray, labels: np.ndarray, size: Size, rng: np.random.Generator
) -> Labelled:
    """A random part of at most `size`. An object that is mostly outside it is labelled a crowd."""
    height, width = np.minimum(size, pixels.shape[:2])
    top, left = rng.integers(0, (pixels.shape[0] - height, pixels.shape[1] - width), endpoint=True)
    cut = (boxes - [left, top, left, top]).clip(0, [width, height, width, height])
    before, after = ((x[:, 2:] - x[:, :2]).prod(axis=1) for x in (boxes, cut))
    labels = np.where(after < _LEAST_VISIBLE * before, -1, labels)
    return pixels[top : top + height, left : left + width], cut, labels


def mosaic(pictures: Sequence[Labelled], size: Size, rng: np.random.Generator) -> Labelled:
    """A picture of `size`, with a part of each of four in its quarters."""
    height, width = size[0] // 2, size[1] // 2
    canvas, boxes, labels = _canvas(size), [], []
    for picture, (top, left) in zip(pictures, product((0, height), (0, width)), strict=True):
        pixels, cut, own = crop(*picture, (height, width), rng)
        canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        boxes.append(cut + np.array([left, top, left, top]))
        labels.append(own)
    return canvas, np.concatenate(boxes), np.concatenate(labels)


def _canvas(size: Size) -> np.ndarray:
    return np.tile(np.array(_CANVAS_COLOUR * size[1], np.uint8), size[0]).reshape(*size, 3)


def padded_size(size: Sequence[int]) -> Size:
    """The height and width that a picture has in a batch of its own."""
    height, width = (side + -side % PAD_MULTIPLE for side in size[:2])
    return height, width


def stack(arrays: Sequence[np.ndarray], multiples: Sequence[int]) -> np.ndarray:
    """One zero-padded array. The arrays' leading axes are rounded up to `multiples`."""
    shape = np.max([array.shape for array in arrays], axis=0)
    for axis, multiple in enumerate(multiples):
        shape[axis] = max(1, -(-shape[axis] // multiple)) * multiple
    result: np.ndarray = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for row, array in zip(result, arrays):
        row[tuple(map(slice, array.shape))] = array
    return result


def pad_pictures(pictures: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """images (B, H, W, 3), padded below and to the right, and image_sizes (B, 2)."""
    sizes = np.array([picture.shape[:2] for picture in pictures], np.float32)
    return stack(pictures, (PAD_MULTIPLE, PAD_MULTIPLE)), sizes
