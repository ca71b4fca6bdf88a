"""Which detections are wrong, at which thresholds, and where."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from frcnn.evaluation.matching import FALSE, IGNORED, Truth, match
from frcnn.evaluation.results import Results

THRESHOLDS = np.arange(101) / 100
RECALLS = np.linspace(0, 1, 101)  # COCO's, to the last bit
_WORST_KEPT = 12


@dataclass(frozen=True)
class Curves:
    """Of one class or of all together. A value is None where it would be 0 / 0."""

    precision: list[float | None]  # at each of THRESHOLDS, as are the next two
    recall: list[float | None]
    f1: list[float | None]
    precision_by_recall: list[float]  # the best at each of RECALLS or beyond
    objects: int

    @classmethod
    def of(cls, scores: np.ndarray, hits: np.ndarray, objects: int) -> "Curves":
        """From detections in order of falling score."""
        found = np.concatenate([[0], np.cumsum(hits)])
        kept = np.searchsorted(-scores, -THRESHOLDS, "right")
        precision = np.append(found[1:] / np.arange(1, len(found)), 0)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        return cls(
            _ratios(found[kept], kept),
            _ratios(found[kept], np.full_like(kept, objects)),
            _ratios(2 * found[kept], kept + objects),
            best_from_here[np.searchsorted(found[1:] / max(objects, 1), RECALLS)].tolist(),
            int(objects),
        )

    @property
    def best(self) -> int:
        """The middle one of the places in THRESHOLDS whose F1 is as good as the best.

        That is within half a standard error, as with few objects the very peak is mere chance.
        """
        f1 = np.array([value or 0 for value in self.f1])
        peak = f1.max()
        error = np.sqrt(peak * (1 - peak) / max(self.objects, 1))
        places = np.flatnonzero(f1 >= peak - min(error, peak) / 2)
        return int(places[len(places) // 2])


def _ratios(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist())]


@dataclass(frozen=True)
class PictureMistakes:
    sample: int
    missed: int
    false: int
    # kind ("found", "missed", "crowd", "hit" or "false"), class, box (x, y, width, height), score
    boxes: list[dict[str, Any]]


@dataclass(frozen=True)
class Mistakes:
    """`confusion` and `worst` hold at `threshold`, where F1 over all classes is best."""

    overall: Curves
    classes: list[Curves]
    threshold: float
    confusion: Counter[tuple[int, int]]  # by true and detected label; 0 is the background
    worst: list[PictureMistakes]


def find_mistakes(results: Results, cap: int) -> Mistakes:
    truth = Truth.of(results.dataset)
    matches = match(truth, results, cap)
    rows = np.flatnonzero(matches != IGNORED)
    rows = rows[np.argsort(-results.scores[rows], kind="stable")]
    results, matches = results.keeping(rows), matches[rows]
    labels, hits = truth.labels[~truth.crowd], matches >= 0
    overall = Curves.of(results.scores, hits, len(labels))
    classes = []
    for label in range(1, len(results.dataset.classes) + 1):
        own = results.labels == label
        classes.append(Curves.of(results.scores[own], hits[own], np.count_nonzero(labels == label)))

    threshold = float(THRESHOLDS[overall.best])
    kept = results.scores >= threshold
    results, matches = results.keeping(kept), matches[kept]
    missed = ~truth.crowd
    missed[matches[matches >= 0]] = False
    false = matches == FALSE
    confusion = _confused(truth.keeping(missed), results.keeping(false))
    confusion.update((label, label) for label in results.labels[~false].tolist())
    return Mistakes(overall, classes, threshold, confusion, _worst(truth, missed, results, false))


def _confused(missed: Truth, false: Results) -> Counter[tuple[int, int]]:
    """Pairs what the classes' own matching has left over, this time whatever the class."""
    matches = match(
        missed._replace(labels=np.ones_like(missed.labels)),
        false._replace(labels=np.ones_like(false.labels)),
        cap=len(false.labels) + 1,
    )
    taken_for = np.append(0, missed.labels)[matches.clip(FALSE) + 1]
    confusion = Counter(zip(taken_for.tolist(), false.labels.tolist()))
    unseen = np.delete(missed.labels, matches[matches >= 0])
    confusion.update((label, 0) for label in unseen.tolist())
    return confusion


def _worst(
    truth: Truth, missed: np.ndarray, results: Results, false: np.ndarray
) -> list[PictureMistakes]:
    """The pictures with the most missed objects and false detections."""
    names, size = results.dataset.classes, len(results.dataset.samples)
    misses = np.bincount(truth.samples[missed], minlength=size)
    falses = np.bincount(results.samples[false], minlength=size)
    order = np.argsort(-(misses + falses), kind="stable")[:_WORST_KEPT]

    def box(kind: str, source: Truth | Results, row: int) -> dict[str, Any]:
        name = names[source.labels[row] - 1]
        return {"kind": kind, "class": name, "box": source.boxes[row].round(2).tolist()}

    worst = []
    for sample in order[(misses + falses)[order] > 0].tolist():
        boxes = [
            box("crowd" if truth.crowd[row] else "missed" if missed[row] else "found", truth, row)
            for row in np.flatnonzero(truth.samples == sample).tolist()
        ]
        boxes += [
            box("false" if false[row] else "hit", results, row) | {"score": results.scores[row]}
            for row in np.flatnonzero(results.samples == sample).tolist()
        ]
        worst.append(PictureMistakes(sample, int(misses[sample]), int(falses[sample]), boxes))
    return worst
