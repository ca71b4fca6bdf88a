"""Running a detector over files and folders, to JSON and labelled pictures and videos."""

import errno
import json
import logging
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
from frcnn.inference.detections import Detections
from frcnn.inference.detector import Detector, Tile, shown_threshold
from frcnn.inference.finding import find_pictures, is_video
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
    for target in targets.values():
        if target.resolve() in sources:
            raise ValueError(f"writing {target} would replace an input; choose another --out")
        require_replaceable(target, drawing.SIGNATURE, overwrite=overwrite)
    for table in tables.values():
        require_replaceable(table, _TABLE_SIGNATURE, overwrite=overwrite)
    require_replaceable(out / PREDICTIONS_FILE, _SIGNATURE, overwrite=overwrite)
    return Plan(out, {path: targets.get(path) for path in search.names}, tables, search.faults)


def _targets(names: dict[Path, Path], out: Path) -> dict[Path, Path]:
    """A JPEG, PNG or MP4 file for each input, apart even where the file system ignores case."""
    targets: dict[Path, Path] = {}
    taken: Counter[str] = Counter()
    for path, name in names.items():
        suffixes = (".mp4",) if is_video(name) else (".png", ".jpg", ".jpeg")
        if name.suffix.lower() not in suffixes:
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
    """Writes predictions.json and the drawings. Returns what was wrong with those that failed."""
    threshold = shown_threshold(detector.threshold) if threshold is None else threshold
    drawing.load_font(font, 10)  # a bad font should fail before the work
    size = detector.tile_size(tile)
    if size:
        guessed = tile is True and not detector.picture_size
        advice = "; the checkpoint lacks its training pictures' size, so give that in --tile-size"
        log.info("tiles are %d pixels high and %d wide%s", *size, advice * guessed)
    job = _Job(detector, threshold, size, font)
    entries: list[Entry] = []
    try:
        stills = [path for path in plan.targets if path not in plan.tables]
        for path, picture, found in progress_bar(job.pictures(stills), "predicting", len(stills)):
            entries.append({"file": str(path)})
            if found is None:
                entries[-1]["error"] = picture
                continue
            entries[-1] |= {"width": picture.width, "height": picture.height}
            entries[-1]["detections"] = _as_json(found)
            with _noting_faults(entries[-1], f"{path} could not be drawn: "):
                if target := plan.targets[path]:
                    drawing.save(job.draw(picture, found), target)
                    entries[-1]["drawn"] = str(target)
        for path, table in plan.tables.items():
            entry: Entry = {"file": str(path)}
            with _noting_faults(entry):
                entry |= job.video(path, table, plan.targets[path])
            entries.append(entry)
        entries += [{"file": str(path), "error": error} for path, error in plan.faults.items()]
    finally:
        # After Ctrl-C or a full disk, what has been found so far is still worth having.
        if entries:
            write_json(plan.out / PREDICTIONS_FILE, entries, indent=1)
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
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        entry["error"] = f"{prefix}{error}"


class _Job:
    """A detector with its options. It counts the `objects`, and by file the `full` pictures."""

    def __init__(
        self, detector: Detector, threshold: float, tile: Size | None, font: Path | None
    ) -> None:
        self._stream = partial(detector.stream, threshold=threshold, tile=tile or False)
        self._config, self._tile, self._font = detector.config, tile, font
        self.objects, self.full = 0, Counter[str]()

    def draw(self, picture: Image.Image, found: Detections) -> Image.Image:
        return drawing.draw(picture, found, font=self._font, tile=self._tile)

    def _count(self, path: Path, found: Detections) -> None:
        self.objects += len(found)
        if not self._tile and len(found) == self._config.model.max_detections:
            self.full[str(path)] += 1

    def pictures(self, paths: Iterable[Path]) -> Iterator[tuple[Path, Any, Detections | None]]:
        """Each path, in order, with its picture and detections, or with why it is unreadable."""
        waiting: deque[tuple[Path, Any]] = deque()

        def readable() -> Iterator[Any]:
            for path in paths:
                try:
                    picture = pictures.read(path, self._config.data)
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

    def video(self, path: Path, table: Path, target: Path | None) -> Entry:
        """Writes a line of `table` and a frame of `target` for each frame, and keeps none."""
        from frcnn.inference import video

        waiting: deque[video.Frame] = deque()

        def shown() -> Iterator[Image.Image]:
            for frame in reader:
                waiting.append(frame)
                yield frame.picture

        with ExitStack() as stack:
            reader = stack.enter_context(closing(video.Reader(path)))
            lines = stack.enter_context(stack.enter_context(replacing(table)).open("w"))
            write = stack.enter_context(video.writing(target, reader.rate)) if target else None
            results = progress_bar(
                self._stream(shown()), path.name, reader.count or 0, unit="frame"
            )
            for number, found in enumerate(results):
                frame = waiting.popleft()
                self._count(path, found)
                line = {"frame": number, "time": round(float(frame.time), 6)}
                print(json.dumps(line | {"detections": _as_json(found)}), file=lines)
                if write:
                    write(frame._replace(picture=self.draw(frame.picture, found)))
        entry: Entry = {"width": frame.picture.width, "height": frame.picture.height}
        entry |= {"frames": number + 1, "by_frame": str(table)}
        entry |= {"drawn": str(target)} if target else {}
        return entry | ({"error": f"{path} is damaged: {reader.damage}"} if reader.damage else {})


def _as_json(found: Detections) -> list[dict[str, Any]]:
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), found.names)
    return [
        {"box": [round(x, 2) for x in box], "score": round(score, 5), "label": label, "class": name}
        for box, score, label, name in rows
    ]
