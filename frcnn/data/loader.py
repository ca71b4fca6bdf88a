"""Batches made ahead of the model by the worker threads of a `mindspore.dataset` pipeline."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import mindspore.dataset as ds
import numpy as np

from frcnn.config import Config, DataConfig
from frcnn.data import transforms
from frcnn.data.dataset import Dataset, Sample

# Box counts are rounded up to this, so that few different shapes reach the model.
_BOX_MULTIPLE = 32
_MOSAIC_SCALES = (0.55, 0.9)


class Batch(NamedTuple):
    """The arguments of `FasterRCNN.losses`."""

    images: np.ndarray  # (B, H, W, 3) uint8
    image_sizes: np.ndarray  # (B, 2) float32
    gt_boxes: np.ndarray  # (B, G, 4) float32
    gt_labels: np.ndarray  # (B, G) int32: 0 padding, -1 crowd
    seed: np.ndarray  # (2,) int32


@lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng((seed, 0, epoch)).permutation(length)


def training_batch(
    dataset: Dataset, config: Config, step: int, rank: int = 0, ranks: int = 1
) -> Batch:
    """The batch of one step on one rank.

    It follows from the seed and the step alone, so a resumed run sees what an unbroken one would.
    Batches are cut from shuffled epochs laid end to end, and no picture is left over.
    """
    seed, batch_size = config.train.seed, config.train.batch_size
    number = step * ranks + rank
    images, boxes, labels = [], [], []
    for position in range(number * batch_size, (number + 1) * batch_size):
        epoch, place = divmod(position, len(dataset.samples))
        sample = dataset.samples[_epoch_order(seed, epoch, len(dataset.samples))[place]]
        rng, chance = np.random.default_rng((seed, 1, position)), config.data.mosaic_probability
        make = _mosaic if chance and rng.random() < chance else _augmented
        pixels, moved, own = make(dataset, sample, config.data, rng)
        moved = moved.astype(np.float32)
        visible = (moved[:, 2:] > moved[:, :2]).all(axis=1)
        images.append(pixels)
        boxes.append(moved[visible])
        labels.append(own[visible])
    return Batch(
        *transforms.pad_pictures(images),
        transforms.stack(boxes, (_BOX_MULTIPLE,)),
        transforms.stack(labels, (_BOX_MULTIPLE,)),
        np.array([seed, number % 2**31], np.int32),
    )


def _augmented(
    dataset: Dataset, sample: Sample, config: DataConfig, rng: np.random.Generator
) -> transforms.Labelled:
    enough = 2 * max(config.size) if config.antialias else 0
    picture = dataset.picture(sample, enough=enough, config=config)
    size = sample.height, sample.width
    pixels, boxes = transforms.augment(picture, sample.boxes, size, config, rng)
    return pixels, boxes, np.where(sample.crowd, -1, sample.labels)


def _mosaic(
    dataset: Dataset, sample: Sample, config: DataConfig, rng: np.random.Generator
) -> transforms.Labelled:
    """`sample` and three others, each a little smaller than usual: more objects in a step."""
    others = [dataset.samples[i] for i in rng.integers(len(dataset.samples), size=3)]
    pictures = []
    for own, scale in zip([sample, *others], rng.uniform(*_MOSAIC_SCALES, 4)):
        height, width = (max(32, round(scale * side)) for side in config.size)
        pictures.append(_augmented(dataset, own, replace(config, size=(height, width)), rng))
    size = transforms.resized_size((sample.height, sample.width), config)
    return transforms.mosaic(pictures, size, rng)


@contextmanager
def prefetched(
    make: Callable[[int], tuple[np.ndarray, ...]],
    numbers: range,
    columns: Sequence[str],
    workers: int,
) -> Iterator[Iterator[list[np.ndarray]]]:
    """Yields an iterator over `make(number)`, in order, with `workers` threads running ahead."""
    if not numbers:
        yield iter(())
        return
    failures: list[Exception] = []

    def guarded(number: np.ndarray) -> tuple[np.ndarray, ...]:
        try:
            return make(int(number))
        except (OSError, ValueError) as error:
            failures.append(error)
            raise

    def rows(iterator: Any) -> Iterator[list[np.ndarray]]:
        try:
            yield from iterator
        except RuntimeError:
            # MindSpore buries a worker's error in a page of its own.
            if failures:
                raise failures[0] from None
            raise

    pipeline = ds.GeneratorDataset(numbers, ["number"], shuffle=False).map(
        guarded,
        ["number"],
        list(columns),
        num_parallel_workers=min(workers, len(os.sched_getaffinity(0))),
        # Decoding and resizing release the GIL, and threads need no copies or shared memory.
        python_multiprocessing=False,
    )
    iterator = pipeline.create_tuple_iterator(num_epochs=1, output_numpy=True)
    try:
        yield rows(iterator)
    finally:
        iterator.stop()
