"""Running a detector over files and folders, to JSON and labelled pictures."""

import errno
import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from frcnn import drawing
from frcnn.data import pictures
from frcnn.data.dataset import listing
from frcnn.files import require_replaceable, write_json
from frcnn.inference.detections import Detections
from frcnn.inference.detector import Detector, shown_threshold
from frcnn.inference.finding import find_pictures
from frcnn.progress import progress_bar

log = logging.getLogger(__name__)

PREDICTIONS_FILE = "predictions.json"
_SIGNATURE = rb'\A\[\n \{\n  "file": ".*",\n  "(width|error)": '
# These would befall every later picture too.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class Plan(NamedTuple):
    out: Path
    targets: dict[Path, Path | None]  # where each picture is drawn, if it is
    faults: dict[Path, str]  # what could not even be looked at


def plan_outputs(
    inputs: Sequence[Path], out: Path, *, draw: bool = True, overwrite: bool = False
) -> Plan:
    """Finds the pictures in `inputs`, and makes sure that nothing is lost by writing to `out`."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file, not a folder")
    search = find_pictures(inputs, out)
    if not search.names:
        where = ", ".join(map(str, inputs))
        raise ValueError("\n  ".join([f"found no pictures in {where}", *search.faults.values()]))
    targets = _targets(search.names, out) if draw else {}
    sources = {path.resolve() for path in search.names}
    for target in targets.values():
        if target.resolve() in sources:
            raise ValueError(f"writing {target} would replace an input; choose another --out")
        require_replaceable(target, drawing.SIGNATURE, overwrite=overwrite)
    require_replaceable(out / PREDICTIONS_FILE, _SIGNATURE, overwrite=overwrite)
    return Plan(out, {path: targets.get(path) for path in search.names}, search.faults)


def _targets(names: dict[Path, Path], out: Path) -> dict[Path, Path]:
    """A JPEG or PNG file for each picture, apart even where the file system ignores case."""
    targets: dict[Path, Path] = {}
    taken: Counter[str] = Counter()
    for path, name in names.items():
        if name.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            name = name.with_name(name.name + ".png")
        wanted = name
        while taken[str(name).casefold()]:
            taken[str(wanted).casefold()] += 1
            name = wanted.with_stem(f"{wanted.stem}-{taken[str(wanted).casefold()]}")
        taken[str(name).casefold()] = 1
        targets[path] = out / name
    return targets


def predict_files(
    detector: Detector, plan: Plan, *, threshold: float | None = None, font: Path | None = None
) -> list[str]:
    """Writes predictions.json and the pictures. Returns what was wrong with those that failed."""
    threshold = shown_threshold(detector.threshold) if threshold is None else threshold
    drawing.load_font(font, 10)  # a bad font should fail before the work
    entries: list[dict[str, Any]] = []
    try:
        results = _predictions(detector, plan.targets, threshold)
        for path, picture, found in progress_bar(results, "predicting", len(plan.targets)):
            target = plan.targets[path]
            entry: dict[str, Any] = {"file": str(path)}
            if found is None:
                entries.append(entry | {"error": picture})
                continue
            entry |= {"width": picture.width, "height": picture.height}
            entry["detections"] = _as_json(found)
            entries.append(entry)
            try:
                if target:
                    drawing.save(drawing.draw(picture, found, font=font), target)
                    entry["drawn"] = str(target)
            except (OSError, ValueError) as error:
                if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                    raise
                entry["error"] = f"{path} could not be drawn: {error}"
        entries += [{"file": str(path), "error": error} for path, error in plan.faults.items()]
    finally:
        # After Ctrl-C or a full disk, what has been found so far is still worth having.
        if entries:
            write_json(plan.out / PREDICTIONS_FILE, entries, indent=1)
    counts = {e["file"]: len(e["detections"]) for e in entries if "detections" in e}
    log.info(
        "%d objects scored %g or more in %d pictures; see %s",
        *(sum(counts.values()), threshold, len(counts), plan.out),
    )
    limit = detector.config.model.max_detections
    if full := [file for file, count in counts.items() if count == limit]:
        log.warning(
            "%d pictures reached the limit of %d boxes, which --set model.max_detections=N "
            "raises: %s",
            *(len(full), limit, listing(full, 5)),
        )
    return [entry["error"] for entry in entries if "error" in entry]


def _predictions(
    detector: Detector, paths: Iterable[Path], threshold: float
) -> Iterator[tuple[Path, Any, Detections | None]]:
    """Each path, in order, with its picture and detections, or with why it is unreadable."""
    waiting: deque[tuple[Path, Any]] = deque()

    def readable() -> Iterator[Any]:
        for path in paths:
            try:
                picture = pictures.read(path, detector.config.data)
            except (OSError, ValueError) as error:
                waiting.append((path, str(error)))
            else:
                waiting.append((path, picture))
                yield picture

    for found in detector.stream(readable(), threshold=threshold):
        while isinstance(waiting[0][1], str):
            yield *waiting.popleft(), None
        yield *waiting.popleft(), found
    yield from ((path, error, None) for path, error in waiting)


def _as_json(found: Detections) -> list[dict[str, Any]]:
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), found.names)
    return [
        {"box": [round(x, 2) for x in box], "score": round(score, 5), "label": label, "class": name}
        for box, score, label, name in rows
    ]
