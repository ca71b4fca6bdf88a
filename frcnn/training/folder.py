"""The folder of a training run: its config, checkpoints and metrics log."""

import fcntl
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from frcnn.checkpoint import Checkpoint
from frcnn.config import Config
from frcnn.files import PARTIAL_SUFFIX, replacing


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last = path / "last.ckpt"
        self.config = path / "run.toml"
        self.metrics = path / "metrics.csv"
        self.curves = path / "curves.png"
        self.results = path / "results.json"
        self.scores = path / "scores.json"

    def _numbered(self) -> dict[int, Path]:
        matches = (re.fullmatch(r"step-(\d+)\.ckpt", p.name) for p in self.path.glob("step-*.ckpt"))
        return dict(sorted((int(match[1]), self.path / match[0]) for match in matches if match))

    def newest_checkpoint(self) -> Path | None:
        return self.last if self.last.exists() else next(reversed(self._numbered().values()), None)

    def require_free(self) -> None:
        """Refuses a folder in which a new run would replace anything."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file, not a folder")
        if self.newest_checkpoint():
            raise ValueError(
                f"{self.path} already holds a run; "
                "pass --resume to go on with it, or choose another --out"
            )
        for path in (self.config, self.metrics, self.curves, self.results, self.scores):
            if path.exists():
                raise ValueError(f"a new run would replace {path}; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out. The system lifts the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"another process is training in {self.path}") from None
            yield

    def begin(self, config: Config, step: int) -> None:
        """Records the config, and removes what going on from `step` puts out of date."""
        self.results.unlink(missing_ok=True)
        self.scores.unlink(missing_ok=True)
        for leftover in self.path.glob(f".*.ckpt.*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        with replacing(self.config) as partial:
            partial.write_text(config.to_toml(), encoding="utf-8")
        if self.metrics.exists():
            header, *rows = self.metrics.read_text().splitlines(keepends=True) or [""]
            rows = [row for row in rows if row.endswith("\n") and int(row.split(",")[0]) <= step]
            with replacing(self.metrics) as partial:
                partial.write_text("".join([header, *rows]) if rows else "")

    def log(self, row: Mapping[str, float]) -> None:
        with self.metrics.open("a") as file:
            header = "" if file.tell() else ",".join(row) + "\n"
            values = (str(v) if isinstance(v, int) else f"{v:.6g}" for v in row.values())
            file.write(header + ",".join(values) + "\n")

    def save(self, checkpoint: Checkpoint, step: int, keep: int) -> None:
        """Writes last.ckpt and a numbered copy, and only then removes the oldest copies."""
        checkpoint.save(self.last)
        if step == 0:
            return
        with replacing(self.path / f"step-{step:07}.ckpt") as partial:
            shutil.copyfile(self.last, partial)
        for path in [path for number, path in self._numbered().items() if number <= step][:-keep]:
            path.unlink()
