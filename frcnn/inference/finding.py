"""Finding the pictures in files and folders, with an account of all that is passed over."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from frcnn import drawing
from frcnn.data import pictures
from frcnn.data.dataset import listing
from frcnn.files import has_signature

log = logging.getLogger(__name__)

# Pictures all the same, so that one which cannot be decoded is a fault.
_OTHER_PICTURES = ".arw .cr2 .cr3 .dcm .dng .exr .heic .heif .jp2 .jxl .nef .orf .psd .raf .rw2"
_SUFFIXES = pictures.SUFFIXES | set(_OTHER_PICTURES.split())
_VIDEOS = ".3gp .asf .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv"


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEOS.split()


@dataclass
class Search:
    """`names` has each picture's name within the folder given. `skipped` goes by reason."""

    names: dict[Path, Path] = field(default_factory=dict)
    faults: dict[Path, str] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def pictures_in(folder: Path) -> list[Path]:
    """In the order of their names. What cannot be looked at is an error."""
    search = find_pictures([folder], folder)
    if search.faults or not search.names:
        raise ValueError("\n".join(search.faults.values()) or f"found no pictures in {folder}")
    return list(search.names)


def find_pictures(inputs: Sequence[Path], out: Path, *, videos: bool = False) -> Search:
    """Searches folders to any depth and through links. Our drawings in `out` are no inputs."""
    search = Search()
    for given in inputs:
        if given.is_dir():
            _search_folder(given, out.resolve(), videos, search)
        elif given.is_file():
            search.names[given] = Path(given.name)
        else:
            raise FileNotFoundError(f"there is no file or folder {given}")
    for reason, paths in search.skipped.items():
        log.warning("skipped %d (%s): %s", len(paths), reason, listing(paths, 5))
    return search


def _search_folder(root: Path, out: Path, videos: bool, search: Search) -> None:
    seen: set[Path] = set()
    pending = [root]
    while pending:
        path = pending.pop()
        try:
            if path != root and path.name.startswith("."):
                search.skipped["hidden"].append(str(path))
            elif not path.is_dir():
                if reason := _reason_to_skip(path, root, out, videos):
                    search.skipped[reason].append(str(path))
                else:
                    search.names[path] = path.relative_to(root)
            elif path.resolve() in seen:
                search.skipped["folders reached twice through links"].append(str(path))
            else:
                seen.add(path.resolve())
                pending += sorted(path.iterdir(), reverse=True)
        except OSError as error:
            search.faults[path] = str(error)


def _reason_to_skip(path: Path, root: Path, out: Path, videos: bool) -> str | None:
    if not path.exists():
        raise FileNotFoundError(f"{path} is a link to {path.readlink()}, which is missing")
    suffix = path.suffix.lower()
    if is_video(path) and not videos:
        return "videos, which `frcnn predict` takes with the `video` extra"
    if not (path.is_file() and (suffix in _SUFFIXES or is_video(path) or _opens_as_picture(path))):
        return f"no pictures, named *{suffix}"
    if out in path.resolve().parents and out != root.resolve():
        return "drawn earlier" if has_signature(path, drawing.SIGNATURE) else None
    return None


def _opens_as_picture(path: Path) -> bool:
    try:
        with Image.open(path, formats=pictures.FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
