"""Generated pictures of shapes among clutter, as a COCO folder."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from frcnn.files import write_json

CLASSES = ("ellipse", "rectangle", "triangle")


def write_shapes(root: Path, split: str, count: int, size: tuple[int, int], seed: int) -> None:
    """Writes `count` pictures of (height, width) `size` to root/SPLIT, and their annotations."""
    rng = np.random.default_rng(seed)
    (root / split).mkdir(parents=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(1, count + 1):
        picture, objects = _scene(size, rng)
        name = f"{image_id:05}.jpg"
        picture.save(root / split / name, quality=92)
        images.append({"id": image_id, "file_name": name, "height": size[0], "width": size[1]})
        for label, box in objects:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label}
            annotations.append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES, 1)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    write_json(root / "annotations" / f"{split}.json", document)


def _scene(
    size: tuple[int, int], rng: np.random.Generator
) -> tuple[Image.Image, list[tuple[int, list[int]]]]:
    """A picture and its (label, [x, y, width, height]). Colour says nothing about the class."""
    extent = np.array(size[::-1])
    blotches = Image.fromarray(rng.integers(10, 110, (4, 5, 3), np.uint8))
    picture = blotches.resize(size[::-1], Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for ends in rng.integers(0, extent, (4, 2, 2)):
        pen.line(
            ends.ravel().tolist(), tuple(rng.integers(40, 200, 3).tolist()), 1 + min(size) // 200
        )
    objects = []
    covered = np.zeros(size, bool)
    for _ in range(8):
        sides = (min(size) * rng.uniform(0.18, 0.38) * rng.uniform(0.8, 1.25, 2)).astype(int)
        (x, y), (width, height) = rng.integers(0, extent - sides).tolist(), sides.tolist()
        if covered[y : y + height, x : x + width].any():
            continue
        covered[y : y + height, x : x + width] = True
        label = int(rng.integers(1, len(CLASSES) + 1))
        colour = tuple(rng.permutation(rng.integers((200, 90, 40), 256)).tolist())
        right, bottom = x + width - 1, y + height - 1
        if CLASSES[label - 1] == "ellipse":
            pen.ellipse((x, y, right, bottom), colour)
        elif CLASSES[label - 1] == "rectangle":
            pen.rectangle((x, y, right, bottom), colour)
        else:
            pen.polygon([(x, bottom), (right, bottom), (int(rng.integers(x, right)), y)], colour)
        objects.append((label, [x, y, width, height]))
    return picture, objects
