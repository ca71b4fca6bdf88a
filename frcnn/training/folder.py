"""The folder of a training run: its config, checkpoints and metrics log."""

import fcntl
import logging
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from frcnn.checkpoint import Checkpoint, DamagedError
from frcnn.config import Config, read_settings
from frcnn.evaluation import results, scoring
from frcnn.evaluation.report import report_files
from frcnn.files import PARTIAL_SUFFIX, has_signature, replacing, require_replaceable, set_aside
from frcnn.training.validation import Record

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last = path / "last.ckpt"
        self.best = path / "best.ckpt"
        self.config = path / "run.toml"
        self.metrics = path / "metrics.csv"
        self.validations = path / "validation.csv"
        self.curves = path / "curves.png"
        self.results = path / "results.json"
        self.scores = path / "scores.json"
        self.report = path / "report"

    def _score_files(self) -> dict[Path, bytes]:
        own = {self.results: results.SIGNATURE, self.scores: scoring.SIGNATURE}
        return own | report_files(self.report)

    def require_own_scores(self) -> None:
        """Refuses a folder in which scoring the run would replace a file from elsewhere."""
        for path, signature in self._score_files().items():
            require_replaceable(path, signature, overwrite=True)

    def _numbered(self) -> dict[int, Path]:
        matches = (re.fullmatch(r"step-(\d+)\.ckpt", p.name) for p in self.path.glob("step-*.ckpt"))
        return dict(sorted((int(match[1]), self.path / match[0]) for match in matches if match))

    def _checkpoints(self) -> list[Path]:
        """The newest first."""
        return [self.last] * self.last.exists() + list(reversed(self._numbered().values()))

    def newest_checkpoint(self) -> Path | None:
        """The newest that is sound. It is an error if there are only damaged ones."""
        faults = []
        for path in self._checkpoints():
            try:
                Checkpoint.load(path, with_momentum=True)
                return path
            except DamagedError as error:
                faults.append(str(error))
        if faults:
            raise DamagedError("\n  ".join([f"{self.path} has no sound checkpoint:", *faults]))
        return None

    def stored(self, newest: Path) -> tuple[Config, Collection[str]]:
        """The run's config, with any edit to run.toml, and the limits that its user set."""
        checkpoint = Checkpoint.load(newest)
        edits = [read_settings(self.config)] if self.config.exists() else []
        return checkpoint.config.updated(*edits), checkpoint.progress.get("kept", ())

    def fall_back_to(self, sound: Path) -> None:
        """Makes `newest_checkpoint()` last.ckpt again, and sets the damaged newer ones aside."""
        checkpoints = self._checkpoints()
        for path in checkpoints[: checkpoints.index(sound)]:
            kept = set_aside(path, "damaged")
            log.warning("%s is damaged, and is kept as %s; using %s", path, kept.name, sound.name)
        if sound != self.last:
            _copy(sound, self.last)

    def require_free(self) -> None:
        """Refuses a folder in which a new run would replace anything."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file, not a folder")
        if self._checkpoints():
            raise ValueError(
                f"{self.path} already holds a run; "
                "pass --resume to go on with it, or choose another --out"
            )
        own = (self.best, self.config, self.metrics, self.validations, self.curves)
        for path in (*own, *self._score_files()):
            if path.exists():
                raise ValueError(f"a new run would replace {path}; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out. The system lifts the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"another process is training in {self.path}") from None
            yield

    def begin(self, config: Config) -> None:
        """Records the config, and removes what further steps put out of date."""
        for path in self._score_files():
            path.unlink(missing_ok=True)
        for leftover in self.path.glob(f".*.ckpt.*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        with replacing(self.config) as partial:
            partial.write_text(config.to_toml(), encoding="utf-8")

    def write_validations(self, records: Sequence[Record]) -> None:
        """The checkpoints hold these, so the file is never read."""
        header = ",".join(Record._fields) + "\n"
        if self.validations.exists() and not has_signature(
            self.validations, rb"\A" + header.encode()
        ):
            set_aside(self.validations, "changed")
        rows = (",".join([str(step), *(f"{x:.4f}" for x in aps)]) + "\n" for step, *aps in records)
        with replacing(self.validations) as partial:
            partial.write_text(header + "".join(rows), encoding="utf-8")

    def save(self, checkpoint: Checkpoint, step: int, keep: int) -> None:
        """Writes last.ckpt and a numbered copy, and only then removes the oldest copies."""
        checkpoint.save(self.last)
        if step == 0:
            return
        _copy(self.last, self.path / f"step-{step:07}.ckpt")
        for path in [path for number, path in self._numbered().items() if number <= step][:-keep]:
            path.unlink()


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)
