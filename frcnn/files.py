"""Reading JSON, and writing files and folders that appear whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(path.read_bytes(), object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON in UTF-8: {error}") from None


def write_json(path: Path, document: Any, *, indent: int | None = None) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(document, indent=indent) + "\n")


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:50]}.{os.getpid()}{PARTIAL_SUFFIX}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` once it is safely on disk."""
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    partial = _partial(path)
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} already exists and is not an empty folder; choose another")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, whose contents move into `folder` if nothing goes wrong."""
    require_unused(folder)
    # Inside the target, which may be a mount point or the working directory.
    partial = _partial(folder / "contents")
    partial.mkdir()
    try:
        yield partial
        for entry in list(partial.iterdir()):
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(partial)
