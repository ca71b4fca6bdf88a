"""Generated inputs that look like a detector's, for `frcnn check`, the tests and the benchmarks."""

from typing import Any, NamedTuple

import numpy as np

from frcnn import reference
from frcnn.spec.kinds import Array

PICTURE = (768, 1280)
STRIDES = (4, 8, 16, 32, 64)
Size = tuple[int, int]


class Call(NamedTuple):
    """The arguments of one call of an op, by its name in `frcnn.kernels`."""

    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def on(self, module: Any) -> Any:
        return getattr(module, self.op)(*self.args, **self.kwargs)


def scattered(rng: np.random.Generator, count: int, size: Size = PICTURE) -> Array:
    """Unrelated boxes within the picture, with sides from 1/48 to 1/3 of its height."""
    limits = np.array(size[::-1])
    scale = size[0] * np.exp(rng.uniform(np.log(1 / 48), np.log(1 / 3), (count, 1)))
    sides = np.minimum(scale * np.exp(rng.uniform(-0.4, 0.4, (count, 2))), limits - 1)
    near = rng.uniform(0, limits - 1 - sides)
    return np.hstack([near, near + sides]).astype(np.float32)


def around(rng: np.random.Generator, objects: Array, count: int, spread: float = 0.08) -> Array:
    """Near misses of `objects`, as a detector proposes them."""
    chosen = objects[rng.integers(len(objects), size=count)]
    sides = np.tile(chosen[:, 2:] - chosen[:, :2], 2)
    return (chosen + sides * rng.normal(0, spread, (count, 4))).astype(np.float32)


def clustered(rng: np.random.Generator, count: int, size: Size = PICTURE) -> Array:
    """About 40 boxes on each object."""
    return around(rng, scattered(rng, count // 40 + 1, size), count)


def paired(rng: np.random.Generator, count: int, size: Size = PICTURE) -> tuple[Array, Array]:
    """Predicted boxes, and the target that each nearly hits."""
    targets = scattered(rng, count, size)
    sides = np.tile(targets[:, 2:] - targets[:, :2], 2)
    return targets + sides * normal(rng, count, 4, scale=0.1), targets


def scores(rng: np.random.Generator, count: int) -> Array:
    """Distinct scores in (0, 1), so that any correct NMS gives one answer."""
    return ((rng.permutation(count) + 0.5) / count).astype(np.float32)


def rois(rng: np.random.Generator, count: int, batch: int, size: Size = PICTURE) -> Array:
    images = np.sort(rng.integers(batch, size=(count, 1)), axis=0)
    return np.hstack([images, scattered(rng, count, size)]).astype(np.float32)


def normal(rng: np.random.Generator, *shape: int, scale: float = 1.0) -> Array:
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def level_shapes(size: Size = PICTURE) -> list[Size]:
    return [(-(-size[0] // stride), -(-size[1] // stride)) for stride in STRIDES]


def cell_anchors(stride: int, offset: int = 1) -> Array:
    return reference.base_anchors(stride, [8], [0.5, 1, 2], offset=offset, rounded=True)


def anchors(size: Size = PICTURE, offset: int = 1) -> Array:
    """All five levels: 245,520 anchors at the default size."""
    levels = zip(level_shapes(size), STRIDES)
    return np.vstack([reference.grid_anchors(cell_anchors(s, offset), hw, s) for hw, s in levels])


def image_sizes(batch: int, size: Size = PICTURE) -> Array:
    return np.tile(np.array(size, np.float32), (batch, 1))


def ground_truth(
    rng: np.random.Generator, batch: int, count: int, size: Size = PICTURE, classes: int = 80
) -> tuple[Array, Array]:
    """Boxes (batch, count, 4) and their labels."""
    boxes = scattered(rng, batch * count, size).reshape(batch, count, 4)
    return boxes, rng.integers(1, classes + 1, (batch, count), np.int32)


def rpn_outputs(
    rng: np.random.Generator, batch: int, size: Size = PICTURE
) -> tuple[list[Array], list[Array]]:
    """Each level's scores and deltas. Scores are high in patches, as they are around objects."""
    all_scores, all_deltas = [], []
    for height, width in level_shapes(size):
        patches = normal(rng, batch, 1, height // 4 + 1, width // 4 + 1, scale=2)
        smooth = patches.repeat(4, axis=2).repeat(4, axis=3)[:, :, :height, :width]
        all_scores.append(smooth + normal(rng, batch, 3, height, width) - 4)
        all_deltas.append(normal(rng, batch, 12, height, width, scale=0.1))
    return all_scores, all_deltas


def dense_outputs(
    rng: np.random.Generator, batch: int, count: int, classes: int, size: Size = PICTURE
) -> tuple[Array, Array]:
    """A one-stage head's boxes and sigmoid scores. A tenth of the boxes lie on objects, 40 on each.

    Those favour their object's class. At 80 classes, about one score in 25 is above 0.001.
    """
    boxes = scattered(rng, batch * count, size).reshape(batch, count, 4)
    logits = normal(rng, batch, count, classes) + normal(rng, batch, count, 1) - 9.5
    for image in range(batch):
        rows = rng.permutation(count)[: -(-count // 10)]
        objects = scattered(rng, count // 400 + 1, size)
        for own, box in zip(np.array_split(rows, len(objects)), objects):
            boxes[image, own] = around(rng, box[None], len(own))
            logits[image, own, rng.integers(classes)] += rng.uniform(6, 11)
    return boxes, 1 / (1 + np.exp(-logits))


def head_outputs(
    rng: np.random.Generator, batch: int, count: int, classes: int, size: Size = PICTURE
) -> tuple[Array, Array, Array]:
    """Logits, deltas and their proposals. A third of the proposals favour some class."""
    logits = normal(rng, batch, count, classes + 1)
    favoured = rng.integers(1, min(classes, 12) + 1, (batch, count)) * (
        rng.random((batch, count)) < 1 / 3
    )
    logits += (np.arange(classes + 1) == favoured[..., None]) * np.float32(2 + np.log(classes + 1))
    boxes = np.stack([clustered(rng, count, size) for _ in range(batch)])
    return logits, normal(rng, batch, count, 4 * classes, scale=0.5), boxes


def cell_centres(size: Size, strides: tuple[int, ...] = (8, 16, 32)) -> tuple[Array, Array]:
    """Each cell's centre (N, 2) and stride (N,)."""
    levels = [np.mgrid[: size[0] // s, : size[1] // s][::-1].reshape(2, -1).T for s in strides]
    each = np.repeat(strides, [len(level) for level in levels])
    return ((np.vstack(levels) + 0.5) * each[:, None]).astype("f4"), each.astype("f4")


def yolo_head(
    rng: np.random.Generator, batch: int, count: int, classes: int, size: Size, n: int | None = None
) -> tuple[Array, ...]:
    """The inputs of `simota_assign`. An anchor inside a box roughly predicts it; others guess."""
    points, strides = (x[:n] for x in cell_centres(size))
    gt_boxes, gt_labels = ground_truth(rng, batch, count, size, classes)
    gt_boxes[:, ::2] += (-15, -15, 15, 15)  # The others often hold no point.
    reach = rng.uniform(0.5, 3, (batch, len(points), 4)) * strides[:, None] * [-1, -1, 1, 1]
    boxes = (np.tile(points, 2) + reach).astype("f4")
    logits = normal(rng, batch, len(points), classes) - 3
    for image, row in np.ndindex(batch, count):
        box = gt_boxes[image, row]
        inside = ((points > box[:2]) & (points < box[2:])).all(axis=1)
        own = np.flatnonzero(inside & (rng.random(len(points)) < 0.7))
        boxes[image, own] = around(rng, box[None], len(own), 0.12)
        logits[image, own, gt_labels[image, row] - 1] += 3
    return boxes, logits, normal(rng, batch, len(points)), points, strides, gt_boxes, gt_labels


def as_task_aligned(head: tuple[Array, ...]) -> tuple[Array, ...]:
    boxes, logits, _, points, _, *truth = head
    return boxes, 1 / (1 + np.exp(-logits)), points, *truth


def rotated(
    rng: np.random.Generator, count: int, per_object: int = 8, size: Size = PICTURE
) -> Array:
    """Near misses of turned objects, in float64."""
    upright = scattered(rng, count // per_object + 1, size).astype(float)
    sides = (upright[:, 2:] - upright[:, :2]) * [1, 0.5]
    objects = np.column_stack([upright[:, :2], sides, rng.uniform(-7, 7, len(sides))])
    boxes = objects[rng.integers(len(objects), size=count)]
    scales = np.column_stack([boxes[:, [3, 3, 2, 3]], np.ones(count)])
    return np.asarray(boxes + scales * rng.normal(0, 0.1, (count, 5)))
