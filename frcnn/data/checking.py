"""Holding labels against their pictures, before any time is spent on them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from frcnn.data import pictures
from frcnn.data.dataset import Dataset, Sample
from frcnn.data.labels import usable
from frcnn.data.notes import Notes
from frcnn.data.pictures import Header
from frcnn.progress import map_in_threads

Measured = tuple[Sample, Header]


def check_pictures(dataset: Dataset, notes: Notes, others: Iterable[Dataset] = ()) -> Dataset:
    """Decodes every picture, and settles its size and whether it is turned by its EXIF tag.

    `others` are the export's other splits, which are read only if this one leaves that open.
    """

    def check(sample: Sample) -> Measured | str:
        try:
            header = pictures.measure(dataset.read(sample), sample.file_name)
        except (OSError, ValueError) as error:
            return str(error)
        declared = (sample.height, sample.width)
        if 0 in declared or declared in (header.stored, header.upright):
            return sample, header
        return (
            f"{sample.file_name} is {header.upright[1]}×{header.upright[0]}, "
            f"but its labels are for {sample.width}×{sample.height}"
        )

    checked = list(map_in_threads(check, dataset.samples, "checking pictures"))
    samples = settle_exif(usable(dataset.samples, checked, notes), others)
    unturned = (sample.file_name for sample in samples if not sample.upright)
    notes.add("ignored the EXIF rotation of {picture}, as the labelling tool did", *unturned)
    return replace(dataset, samples=samples)


def settle_exif(measured: Sequence[Measured], others: Iterable[Dataset]) -> list[Sample]:
    """Pictures that cannot show whether the tool turned them follow those that can."""
    votes = [_vote(*pair) for pair in measured]
    verdict = sum(votes)
    if not any(votes) and any(header.orientation != 1 for _, header in measured):
        verdict = sum(vote for other in others for vote in _votes(other))
    samples = []
    for (sample, header), vote in zip(measured, votes):
        upright = header.orientation == 1 or (vote or verdict) >= 0
        height, width = header.upright if upright else header.stored
        samples.append(replace(sample, height=height, width=width, upright=upright))
    return samples


def _vote(sample: Sample, header: Header) -> int:
    """1 if the labels are for the upright picture, -1 if for the stored one, 0 if for either."""
    if not sample.upright:
        return -1
    if header.stored == header.upright:
        return 0
    if sample.height and sample.width:
        declared = (sample.height, sample.width)
        return (declared == header.upright) - (declared == header.stored)
    reach = sample.boxes[:, [3, 2]].max(axis=0, initial=0) - 1
    return int((reach <= header.upright).all()) - int((reach <= header.stored).all())


def _votes(dataset: Dataset) -> Iterator[int]:
    def vote(sample: Sample) -> int:
        with suppress(OSError, ValueError):
            return _vote(sample, pictures.measure(dataset.read(sample), "", verify=False))
        return 0

    return map_in_threads(vote, dataset.samples, "reading EXIF tags")


def settle_crowds(dataset: Dataset, notes: Notes, *, as_objects: bool = False) -> Dataset:
    """Counts the regions that are neither object nor background, or makes crowds objects.

    Some tools flag every mask as a crowd, so a set with nothing else has only objects.
    """
    as_objects = as_objects or all(sample.crowd.all() for sample in dataset.samples)
    action = "set aside {box} flagged iscrowd (--crowds-as-objects uses them)"
    if as_objects:
        action = "made objects of {box} flagged iscrowd"
    samples = list(dataset.samples)
    for position, sample in enumerate(samples):
        if sample.crowd.any():
            ignored = sample.crowd & ~sample.true_crowds
            notes.add(action, *map(sample.place, np.flatnonzero(sample.true_crowds)))
            places = map(sample.place, np.flatnonzero(ignored))
            notes.add("set aside {box} flagged ignore or difficult", *places)
            if as_objects:
                samples[position] = replace(sample, crowd=ignored)
    return replace(dataset, samples=samples)


def repair_boxes(dataset: Dataset, notes: Notes) -> Dataset:
    """Puts corners in order, clips boxes to their pictures and drops empty ones."""
    samples = dataset.samples
    counts = [len(sample.boxes) for sample in samples]
    ends = np.cumsum([0, *counts])
    given = np.concatenate([sample.truth for sample in samples])
    finite = np.isfinite(given).all(axis=1)
    given = np.where(finite[:, None], given, 0)
    truth = np.sort(given.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    limits = np.repeat([[s.width or np.inf, s.height or np.inf] * 2 for s in samples], counts, 0)
    boxes = truth.clip(0, limits)
    sides = boxes[:, 2:] - boxes[:, :2]
    kept = (sides > 0).all(axis=1)
    if kept.any() and boxes[kept].max() <= 2:
        raise ValueError(f"{dataset.name}: the boxes look like fractions, but must be in pixels")
    moved = np.abs(boxes - truth).max(axis=1)
    actions = {
        "put the corners of {box} in order": kept & (truth != given).any(axis=1),
        # Coordinates rounded to two decimals overshoot by up to 0.01, which is not worth a mention.
        "clipped {box} to the picture": kept & (moved > 0.011),
        "dropped {box} with no area in the picture": finite & ~kept,
        "dropped {box} with a NaN or infinite coordinate": ~finite,
    }
    for action, concerned in actions.items():
        rows = np.flatnonzero(concerned)
        owners = np.searchsorted(ends, rows, side="right") - 1
        notes.add(action, *(samples[k].place(row - ends[k]) for k, row in zip(owners, rows)))
    areas = np.concatenate([sample.areas for sample in samples])
    areas = np.where(areas > 0, areas, sides.prod(axis=1))
    clipped, whole = (moved > 0).tolist(), kept.tolist()
    repaired = []
    for sample, own in zip(samples, map(slice, ends.tolist(), ends[1:].tolist())):
        unclipped = truth[own] if any(clipped[own]) else None
        sample = replace(
            sample, boxes=boxes[own], areas=areas[own], unclipped=unclipped, origins=None
        )
        repaired.append(sample if all(whole[own]) else sample.keeping(kept[own]))
    return replace(dataset, samples=repaired)
