"""Generated and real boxes, by kind."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from frcnn.check import workloads
from frcnn.spec.kinds import Array

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
FILES = (
    "cocoapi_fakebbox100/gt.json",
    "minicoco/annotations/train2017_80cls.json",
    "minicoco/annotations/val2017_80cls.json",
)


@cache
def _documents() -> list[Any]:
    if not all((DATA / name).is_file() for name in FILES):
        pytest.skip("the COCO annotations are not in ../shared")
    return [json.loads((DATA / name).read_bytes()) for name in FILES]


@cache
def _annotated() -> Array:
    rows = [a["bbox"] for document in _documents() for a in document["annotations"]]
    near, sides = np.hsplit(np.float32(rows), 2)
    return np.unique(np.hstack([near, near + sides])[sides.min(axis=1) >= 1], axis=0)


def coco(rng: np.random.Generator, count: int) -> Array:
    """COCO's annotated boxes, laid over one another. Past their number, near misses of them."""
    real = rng.permutation(_annotated())[:count]
    return np.vstack([real, workloads.around(rng, real, count - len(real))])


def coco_pictures(batch: int, count: int) -> Array:
    """The objects (batch, count, 4) of COCO photos with just so many, stretched to 768×1280."""
    pictures = []
    for document in _documents():
        for image in document["images"]:
            rows = [a["bbox"] for a in document["annotations"] if a["image_id"] == image["id"]]
            if len(rows) == count:
                scale = np.divide(workloads.PICTURE[::-1], (image["width"], image["height"]))
                near, sides = np.hsplit(np.array(rows), 2)
                pictures.append(np.hstack([near * scale, (near + sides) * scale - 1]))
    return np.float32(pictures[:batch]).reshape(batch, count, 4)


def spread(rng: np.random.Generator, count: int) -> Array:
    """Scattered boxes on a canvas that grows with them: about 2,000 to a picture's area."""
    corners = rng.uniform(0, np.sqrt(count / 2000) * 1000, (count, 2))
    boxes = workloads.scattered(rng, count)
    return np.hstack([corners, corners + boxes[:, 2:] - boxes[:, :2]]).astype(np.float32)


KINDS = {
    "clustered": workloads.clustered,
    "scattered": workloads.scattered,
    "COCO": coco,
    "spread": spread,
}


def inclusive_rois(rois: Array, scale: float) -> Array:
    """Legacy RoIs for stock ROIAlignGrad, which adds one to the far corner in either mode."""
    return np.hstack([rois[:, :3], np.maximum(rois[:, 3:], rois[:, 1:3] + 1 / scale) - 1])


def exclusive(boxes: Array) -> Array:
    """Boxes whose sides are x2 - x1 + 1, for a library whose sides are x2 - x1."""
    return boxes + np.float32([0, 0, 1, 1])
