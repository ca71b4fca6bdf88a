"""Running a detector over files and folders, to JSON and labelled pictures and videos."""

import errno
import json
import logging
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from frcnn import drawing
from frcnn.data import pictures
from frcnn.data.dataset import listing
from frcnn.data.transforms import Size
from frcnn.files import replacing, require_replaceable, write_json
from frcnn.inference import tiling
from frcnn.inference.detections import Detections
from frcnn.inference.detector import Detector, Tile, shown_threshold
from frcnn.inference.finding import find_pictures, is_video
from frcnn.inference.stopping import stop_requests
from frcnn.progress import progress_bar

log = logging.getLogger(__name__)

PREDICTIONS_FILE = "predictions.json"
_SIGNATURE = rb'\A\[\n \{\n  "file": ".*",\n  "(width|error)": '
_TABLE_SIGNATURE = rb'\A\{"frame": 0, "time": 0.0, "detections": '
# These would befall every later picture too.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

Entry = dict[str, Any]


class Plan(NamedTuple):
    out: Path
    targets: dict[Path, Path | None]  # where each picture or video is drawn, if it is
    tables: dict[Path, Path]  # where each video's detections go
    faults: dict[Path, str]  # what could not even be looked at


def plan_outputs(
    inputs: Sequence[Path], out: Path, *, draw: bool = True, overwrite: bool = False
) -> Plan:
    """Finds the pictures in `inputs`, and makes sure that nothing is lost by writing to `out`."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file, not a folder")
    has_av = find_spec("av") is not None
    search = find_pictures(inputs, out, videos=has_av)
    videos = list(filter(is_video, search.names))
    if videos and not has_av:
        raise ValueError(f'{videos[0]} is a video, which needs PyAV: pip install "frcnn[video]"')
    if not search.names:
        where = ", ".join(map(str, inputs))
        raise ValueError("\n  ".join([f"found no pictures in {where}", *search.faults.values()]))
    targets = _targets(search.names, out)
    tables = {path: targets[path].with_suffix(".jsonl") for path in videos}
    targets = targets if draw else {}
    sources = {path.resolve() for path in search.names}
    outputs = [(target, drawing.SIGNATURE) for target in targets.values()]
    outputs += [(_unfinished(targets[path]), drawing.SIGNATURE) for path in videos if draw]
    records = dict.fromkeys(tables.values(), _TABLE_SIGNATURE) | {
        out / PREDICTIONS_FILE: _SIGNATURE
    }
    outputs += [(x, mark) for path, mark in records.items() for x in (path, _unfinished(path))]
    for output, signature in outputs:
        if output.resolve() in sources:
            raise ValueError(f"writing {output} would replace an input; choose another --out")
        require_replaceable(output, signature, overwrite=overwrite)
    return Plan(out, {path: targets.get(path) for path in search.names}, tables, search.faults)


def _unfinished(path: Path) -> Path:
    """The name that an output has until it is complete."""
    return path.with_stem(f"{path.stem}.partial")


def _targets(names: dict[Path, Path], out: Path) -> dict[Path, Path]:
    """A JPEG, PNG or MP4 file for each input, apart even where the file system ignores case."""
    targets: dict[Path, Path] = {}
    taken: Counter[str] = Counter()
    for path, name in names.items():
        suffixes = (".mp4",) if is_video(name) else (".png", ".jpg", ".jpeg")
        if name.suffix.lower() not in suffixes:
            name = name.with_name(name.name + suffixes[0])
        if is_video(name) and name.stem.casefold().endswith(".partial"):
            name = name.with_name(name.name + suffixes[0])
        wanted = name
        while taken[str(name).casefold()]:
            taken[str(wanted).casefold()] += 1
            name = wanted.with_stem(f"{wanted.stem}-{taken[str(wanted).casefold()]}")
        taken[str(name).casefold()] = 1
        targets[path] = out / name
    return targets


def predict_files(
    detector: Detector,
    plan: Plan,
    *,
    threshold: float | None = None,
    font: Path | None = None,
    tile: Tile = False,
) -> list[str]:
    """Writes predictions.json and the drawings. Returns what was wrong with those that failed.

    SIGINT and SIGTERM raise KeyboardInterrupt. A job that ends early leaves what it has found in
    predictions.partial.json.
    """
    threshold = shown_threshold(detector.threshold) if threshold is None else threshold
    drawing.load_font(font, 10)  # a bad font should fail before the work
    size = detector.tile_size(tile)
    if size:
        guessed = tile is True and not detector.picture_size
        advice = "; the checkpoint lacks its training pictures' size, so give that in --tile-size"
        log.info("tiles are %d pixels high and %d wide%s", *size, advice * guessed)
    job = _Job(detector, threshold, size, font)
    entries, listed = job.entries, plan.out / PREDICTIONS_FILE
    try:
        with stop_requests(at_once=True):
            job.do_pictures({x: to for x, to in plan.targets.items() if x not in plan.tables})
            for path, table in plan.tables.items():
                job.do_video(path, table, plan.targets[path])
    except BaseException:
        if entries:
            write_json(_unfinished(listed), entries, indent=1)
            log.warning(
                "stopped early, so the results are partial: %s lists %d of the %d files",
                *(_unfinished(listed), len(entries), len(plan.targets)),
            )
        raise
    entries += [{"file": str(path), "error": error} for path, error in plan.faults.items()]
    write_json(listed, entries, indent=1)
    _unfinished(listed).unlink(missing_ok=True)
    frames = sum(entry.get("frames", 0) for entry in entries)
    counts = (sum("detections" in entry for entry in entries), "pictures"), (frames, "frames")
    seen = " and ".join(f"{count} {kind}" for count, kind in counts if count) or "0 pictures"
    log.info("%d objects scored %g or more in %s; see %s", job.objects, threshold, seen, plan.out)
    if job.full:
        log.warning(
            "%d pictures reached the limit of %d boxes, which --set model.max_detections=N "
            "raises: %s",
            *(job.full.total(), detector.config.model.max_detections, listing(list(job.full), 5)),
        )
    return [entry["error"] for entry in entries if "error" in entry]


@contextmanager
def _noting_faults(entry: Entry, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if _is_the_disks(error):
            raise
        entry["error"] = f"{prefix}{error}"


def _is_the_disks(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


class _Job:
    """A detector with its options. It keeps `entries`, and counts `objects` and `full` pictures."""

    def __init__(
        self, detector: Detector, threshold: float, tile: Size | None, font: Path | None
    ) -> None:
        self._stream = partial(detector.stream, threshold=threshold, tile=tile or False)
        self._config, self._tile, self._font = detector.config, tile, font
        self.objects, self.full = 0, Counter[str]()
        self.entries: list[Entry] = []

    def _draw(self, picture: Image.Image, found: Detections) -> Image.Image:
        return drawing.draw(picture, found, font=self._font, tile=self._tile)

    def _count(self, path: Path, found: Detections) -> None:
        self.objects += len(found)
        if not self._tile and len(found) == self._config.model.max_detections:
            self.full[str(path)] += 1

    def do_pictures(self, targets: dict[Path, Path | None]) -> None:
        for path, picture, found in progress_bar(self._found(targets), "predicting", len(targets)):
            if found is None:
                self.entries.append({"file": str(path), "error": picture})
                continue
            entry: Entry = {"file": str(path), "width": picture.width, "height": picture.height}
            entry["detections"] = _as_json(found)
            self.entries.append(entry)
            with _noting_faults(entry, f"{path} could not be drawn: "):
                if target := targets[path]:
                    drawing.save(self._draw(picture, found), target)
                    entry["drawn"] = str(target)

    def _usable(self, picture: Image.Image, path: Path) -> Image.Image:
        if self._tile:
            tiling.require_few_tiles((picture.height, picture.width), self._tile, str(path))
        return picture

    def _found(self, paths: Iterable[Path]) -> Iterator[tuple[Path, Any, Detections | None]]:
        """Each path, in order, with its picture and detections, or with why it is of no use."""
        waiting: deque[tuple[Path, Any]] = deque()

        def readable() -> Iterator[Any]:
            for path in paths:
                try:
                    picture = self._usable(pictures.read(path, self._config.data), path)
                except (OSError, ValueError) as error:
                    waiting.append((path, str(error)))
                else:
                    waiting.append((path, picture))
                    yield picture

        for found in self._stream(readable()):
            while isinstance(waiting[0][1], str):
                yield *waiting.popleft(), None
            self._count(waiting[0][0], found)
            yield *waiting.popleft(), found
        yield from ((path, error, None) for path, error in waiting)

    def do_video(self, path: Path, table: Path, target: Path | None) -> None:
        """Its files take their own names only if every frame is in them."""
        entry: Entry = {"file": str(path)}
        files = {"by_frame": table} | ({"drawn": target} if target else {})
        names = {key: _unfinished(file) for key, file in files.items()}
        with stop_requests() as stop, _noting_faults(entry):
            facts, fault = self._frames(path, names["by_frame"], names.get("drawn"), stop)
            if not fault:
                names = {key: names[key].replace(file) for key, file in files.items()}
            entry |= facts | {key: str(name) for key, name in names.items()}
            if fault:
                entry["error"] = (
                    f"{path} is done only in part, as {fault}. "
                    f"{facts['frames']} frames are in {' and '.join(map(str, names.values()))}"
                )
        self.entries.append(entry)
        if stop.is_set():
            if "error" in entry:
                log.warning("%s", entry["error"])
            raise KeyboardInterrupt

    def _frames(
        self, path: Path, table: Path, target: Path | None, stop: threading.Event
    ) -> tuple[Entry, str]:
        """Writes a line of `table` and a frame of `target` for each frame, and keeps none.

        Returns their size and number, and why some are missing.
        """
        from frcnn.inference import video

        waiting: deque[video.Frame] = deque()

        def shown() -> Iterator[Image.Image]:
            for frame in reader:
                waiting.append(frame)
                yield self._usable(frame.picture, path)

        facts: Entry = {}
        with ExitStack() as stack:
            reader = stack.enter_context(closing(video.Reader(path, sound=bool(target))))
            lines = stack.enter_context(stack.enter_context(replacing(table)).open("w"))
            write = stack.enter_context(video.writing(target, reader)) if target else None
            bar = progress_bar(self._stream(shown()), path.name, reader.count or 0, unit="frame")
            try:
                for number, found in enumerate(stack.enter_context(bar)):
                    frame = waiting.popleft()
                    if write:
                        write(frame._replace(picture=self._draw(frame.picture, found)))
                    line = {"frame": number, "time": round(float(frame.time), 6)}
                    lines.write(json.dumps(line | {"detections": _as_json(found)}) + "\n")
                    self._count(path, found)
                    width, height = frame.picture.size
                    facts = {"width": width, "height": height, "frames": number + 1}
                    if stop.is_set():
                        raise KeyboardInterrupt
            except (Exception, KeyboardInterrupt) as error:
                if not facts or _is_the_disks(error):
                    raise
                if isinstance(error, KeyboardInterrupt):
                    return facts, "the job was interrupted"
                return facts, f"the next frame failed ({type(error).__name__}: {error})"
        return facts, reader.damage


def _as_json(found: Detections) -> list[dict[str, Any]]:
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), found.names)
    return [
        {"box": [round(x, 2) for x in box], "score": round(score, 5), "label": label, "class": name}
        for box, score, label, name in rows
    ]
