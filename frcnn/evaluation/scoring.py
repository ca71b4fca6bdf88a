"""COCO's twelve figures, AP for each class and AP50 for each picture."""

import contextlib
import io
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from frcnn.data.coco import to_xywh
from frcnn.evaluation.results import Results
from frcnn.progress import progress_bar

FIGURES = (
    *("AP", "AP50", "AP75", "APs", "APm", "APl"),
    *("AR1", "AR10", "AR100", "ARs", "ARm", "ARl"),
)
_WORST_SHOWN = 3


@dataclass(frozen=True)
class Scores:
    """A figure is None where there are no objects to find."""

    figures: dict[str, float | None]
    classes: list[dict[str, Any]]  # name, objects, AP, AP50
    images: list[dict[str, Any]]  # id, file_name, objects, AP50
    proposals: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [_row(self.figures, FIGURES[:6]), _row(self.figures, FIGURES[6:]), ""]
        width = max(len("class"), *(len(entry["name"]) for entry in self.classes))
        lines.append(f"{'class':{width}}  objects     AP   AP50")
        lines += [
            f"{c['name']:{width}}  {c['objects']:7}  {_figure(c['AP'])}  {_figure(c['AP50'])}"
            for c in self.classes
        ]
        scored = sorted((i for i in self.images if i["AP50"] is not None), key=lambda i: i["AP50"])
        worst = ", ".join(f"{i['file_name']} {_figure(i['AP50'])}" for i in scored[:_WORST_SHOWN])
        lines += ["", f"lowest AP50 of {len(self.images)} pictures: {worst}"]
        if self.proposals:
            recalls = (f"{name} {_figure(value)}" for name, value in self.proposals.items())
            lines.append("proposal recall: " + "  ".join(recalls))
        return "\n".join(lines)


def _figure(value: float | None) -> str:
    return "    -" if value is None else f"{value:.3f}"


def _row(figures: dict[str, float | None], names: tuple[str, ...]) -> str:
    return "   ".join(f"{name:5} {_figure(figures[name])}" for name in names)


def score(results: Results) -> Scores:
    """Scores `results` with pycocotools.

    Classes go through it one at a time, each with only the pictures that concern it. The figures
    are the same, and its tables of every class in every picture are never built.
    """
    dataset, samples = results.dataset, results.dataset.samples
    dataset.require_objects()
    # pycocotools breaks ties of score by image id, so our numbers keep the order of the ids.
    ids = [(isinstance(sample.id, str), sample.id) for sample in samples]
    numbers = np.argsort(sorted(range(len(ids)), key=ids.__getitem__))
    owners = np.repeat(numbers, [len(sample.labels) for sample in samples])
    labels, boxes, crowd, areas = (
        np.concatenate([getattr(sample, name) for sample in samples])
        for name in ("labels", "boxes", "crowd", "areas")
    )
    # Rounding gives back the file's own widths, whose last bit can decide a match.
    boxes = to_xywh(boxes).round(9)
    precisions, recalls, classes = [], [], []
    image_aps: dict[int, list[float]] = defaultdict(list)
    names = progress_bar(dataset.classes, "scoring", len(dataset.classes), unit="class")
    with contextlib.redirect_stdout(io.StringIO()):
        for label, name in enumerate(names, 1):
            own, found = labels == label, results.labels == label
            truth = _coco(
                image_id=owners[own], bbox=boxes[own], area=areas[own], iscrowd=crowd[own]
            )
            detections = _coco(
                image_id=numbers[results.samples[found]],
                bbox=results.boxes[found],
                area=results.boxes[found, 2:].prod(axis=1),
                score=results.scores[found],
            )
            evaluation = COCOeval(truth, detections, "bbox")
            evaluation.params.imgIds = sorted({*truth.imgToAnns, *detections.imgToAnns})
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            precisions.append(evaluation.eval["precision"])
            recalls.append(evaluation.eval["recall"])
            ap, ap50 = map(_defined, evaluation.stats[:2])
            objects = int(np.count_nonzero(own & ~crowd))
            classes.append({"name": name, "objects": objects, "AP": ap, "AP50": ap50})
            # The entries for objects of all areas come first.
            for entry in evaluation.evalImgs[: len(evaluation.params.imgIds)]:
                if not entry["gtIgnore"].all():
                    image_aps[entry["image_id"]].append(_ap50(entry, evaluation.params.recThrs))
        evaluation.eval["precision"] = np.concatenate(precisions, axis=2)
        evaluation.eval["recall"] = np.concatenate(recalls, axis=1)
        evaluation.summarize()
    images = [
        {
            "id": sample.id,
            "file_name": sample.file_name,
            "objects": int(np.count_nonzero(~sample.crowd)),
            "AP50": float(np.mean(image_aps[number])) if number in image_aps else None,
        }
        for number, sample in zip(numbers.tolist(), samples)
    ]
    return Scores(dict(zip(FIGURES, map(_defined, evaluation.stats))), classes, images)


def _defined(value: float) -> float | None:
    return None if value < 0 else float(value)


def _coco(**columns: np.ndarray) -> COCO:
    """Annotations of one class. Their ids are ours, from 1: pycocotools reads 0 as no match."""
    rows = zip(*(column.tolist() for column in columns.values()))
    coco = COCO()
    coco.dataset = {
        "categories": [{"id": 1}],
        "annotations": [
            dict(zip(columns, row), id=k, category_id=1) for k, row in enumerate(rows, 1)
        ],
    }
    coco.createIndex()
    return coco


def _ap50(entry: dict[str, Any], recall_points: np.ndarray) -> float:
    """COCO's interpolated AP, from pycocotools' matches for one class in one picture."""
    hits = np.cumsum(entry["dtMatches"][0][~entry["dtIgnore"][0]] > 0)
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    recall = hits / np.count_nonzero(entry["gtIgnore"] == 0)
    return float(best_from_here[np.searchsorted(recall, recall_points)].mean())
