"""Detections over a whole data set, and COCO's standard results file."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from frcnn.data.coco import id_key
from frcnn.data.dataset import Dataset, listing
from frcnn.files import read_json, replacing

log = logging.getLogger(__name__)


class Results(NamedTuple):
    """Detections on `dataset`, one in each row of the arrays."""

    dataset: Dataset
    samples: np.ndarray  # (N,) positions in `Dataset.samples`
    labels: np.ndarray  # (N,) the data set's labels
    boxes: np.ndarray  # (N, 4) float64: x, y, width, height
    scores: np.ndarray  # (N,) float64

    @classmethod
    def from_table(cls, dataset: Dataset, table: np.ndarray) -> "Results":
        """From (N, 7) rows of sample, label, x, y, width, height and score."""
        samples, labels = table[:, :2].astype(int).T
        return cls(dataset, samples, labels, table[:, 2:6], table[:, 6])


def write_results(path: Path, results: Results) -> None:
    """Writes a COCO results file, with the annotation file's own image and category ids."""
    dataset = results.dataset
    with replacing(path) as partial, partial.open("w") as file:
        file.write("[")
        for row, (sample, label, box, score) in enumerate(zip(*results[1:])):
            entry = {
                "image_id": dataset.samples[sample].id,
                "category_id": dataset.category_ids[label - 1],
                "bbox": box.tolist(),
                "score": float(score),
            }
            file.write((",\n" if row else "\n") + json.dumps(entry))
        file.write("\n]\n")


def read_results(path: Path, dataset: Dataset) -> Results:
    """Reads a COCO results file. Detections of classes that `dataset` lacks are left out."""
    entries = read_json(path)
    if not isinstance(entries, list):
        raise ValueError(f"{path} is not a COCO results file, which is a list of detections")
    samples = {id_key(sample.id): position for position, sample in enumerate(dataset.samples)}
    labels = {id_key(category): k for k, category in enumerate(dataset.category_ids, 1)}
    table = np.zeros((len(entries), 7))
    strangers = set()
    for position, entry in enumerate(entries):
        try:
            image, category = id_key(entry["image_id"]), id_key(entry["category_id"])
            x, y, width, height = entry["bbox"]
            table[position, 1:] = labels.get(category, 0), x, y, width, height, entry["score"]
        except (KeyError, TypeError, ValueError):
            raise ValueError(
                f"{path}: detection {position} needs image_id, category_id, "
                f"bbox [x, y, width, height] and score, but is {entry!r:.200}"
            ) from None
        if image not in samples:
            raise ValueError(f"{path}: image id {entry['image_id']!r} is not in {dataset.name}")
        table[position, 0] = samples[image]
        if category not in labels:
            strangers.add(category)
    if (broken := np.flatnonzero(~np.isfinite(table).all(axis=1))).size:
        raise ValueError(f"{path}: detection {broken[0]} has a value that is not a finite number")
    known = table[:, 1] > 0
    if strangers:
        log.warning(
            "%s: left out %d detections of category ids that are not scored: %s",
            *(path, np.count_nonzero(~known), listing(sorted(strangers))),
        )
    return Results.from_table(dataset, table[known])
