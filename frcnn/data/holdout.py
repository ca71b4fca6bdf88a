"""Holding out a validation part of a set that has none, and finding that part again."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from frcnn.data.dataset import Dataset, Sample

MAX_PICTURES = 5000


def choose(dataset: Dataset, fraction: float, seed: int) -> list[str]:
    """Marks for `fraction` of the pictures, or none if the set is too small to spare any.

    Background and each class get their share, and every class keeps a picture to train on.
    """
    if not 0 <= fraction < 1:
        raise ValueError(f"the part to hold out must be at least 0 and under 1, not {fraction}")
    fraction = min(fraction, MAX_PICTURES / len(dataset.samples))
    copies = defaultdict(list)
    for sample in dataset.samples:
        # Roboflow names the augmented copies of a picture NAME.rf.HASH.jpg.
        copies[sample.file_name.partition(".rf.")[0]].append(sample)
    groups = [copies[name] for name in sorted(copies)]
    groups = [groups[k] for k in np.random.default_rng((seed, 2)).permutation(len(groups))]
    classes = [{k for s in group for k in s.labels[~s.crowd].tolist()} for group in groups]
    holders = defaultdict(list)
    for position, own in enumerate(classes):
        for label in own:
            holders[label].append(position)
    reserved = {positions[0] for positions in holders.values()}
    spare = [k for k, own in enumerate(classes) if own and k not in reserved]
    # Even steps through the pictures, sorted by their rarest class, give each class its share.
    spare.sort(key=lambda k: min((len(holders[label]), label) for label in classes[k]))
    background = [k for k, own in enumerate(classes) if not own]
    total = round(fraction * len(groups))
    count = min(len(spare), max(1, total - round(fraction * len(background))), total)
    if not count:
        return []
    chosen = [spare[int((k + 0.5) * len(spare) / count)] for k in range(count)]
    chosen += background[: min(total - count, round(fraction * len(background)))]
    return sorted(_mark(dataset, sample) for k in chosen for sample in groups[k])


def divide(dataset: Dataset, marks: Sequence[str]) -> tuple[Dataset, Dataset] | None:
    """The training and validation parts. None if most `marks` are not of this set's pictures."""
    wanted = set(marks)
    names = {mark.rpartition("/")[0] for mark in wanted}

    def is_marked(sample: Sample) -> bool:
        try:
            return _base_name(sample) in names and _mark(dataset, sample) in wanted
        except FileNotFoundError:  # results are scored without pictures, so the name must do
            return True

    held = set(filter(is_marked, dataset.samples))
    if 2 * len(held) <= len(wanted):
        return None
    kept = [sample for sample in dataset.samples if sample not in held]
    taken = [sample for sample in dataset.samples if sample in held]
    return (
        replace(dataset, samples=kept, held_out=tuple(marks)),
        replace(dataset, samples=taken, name=f"the held-out part of {dataset.name}"),
    )


def seen_in_training(validation: Dataset, training: Dataset) -> list[str]:
    """The names of validation pictures whose very file is also trained on.

    Only pictures that agree in size, and in name or boxes, are read.
    """

    def clues(sample: Sample) -> set[tuple[object, ...]]:
        boxes = np.sort(sample.boxes.round(), axis=0).tobytes()
        return {(sample.height, sample.width, clue) for clue in (_base_name(sample), boxes)}

    sought = {clue for sample in validation.samples for clue in clues(sample)}
    suspects = [sample for sample in training.samples if clues(sample) & sought]
    met = {clue for sample in suspects for clue in clues(sample)}
    digests = {_digest(training, sample) for sample in suspects}
    alike = (sample for sample in validation.samples if clues(sample) & met)
    return [sample.file_name for sample in alike if _digest(validation, sample) in digests]


def _base_name(sample: Sample) -> str:
    return sample.file_name.rpartition("/")[2]


def _mark(dataset: Dataset, sample: Sample) -> str:
    """Tells a picture after its set has been moved, converted, added to or relabelled."""
    return f"{_base_name(sample)}/{_digest(dataset, sample)}"


def _digest(dataset: Dataset, sample: Sample) -> str:
    return hashlib.sha256(dataset.read(sample)).hexdigest()[:12]
