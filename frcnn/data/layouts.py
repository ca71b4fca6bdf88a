"""Finding a split's annotations and pictures in the folder layouts that people have."""

import re
from dataclasses import dataclass
from pathlib import Path

from frcnn.data.dataset import listing

_ROBOFLOW_FILE = "_annotations.coco.json"
_SPELLINGS = {"val": "val|valid|validation"}


@dataclass(frozen=True)
class Source:
    """A COCO file with its folder of pictures, or (`images` is None) a MindRecord shard."""

    path: Path
    images: Path | None


def find_split(data: Path, split: str, images: Path | None = None) -> Source | None:
    """The split of the folder `data`, or None if it has none. A file stands for itself.

    "train" also finds train2017, and "val" also val2017, valid and validation.
    """
    if data.is_file():
        return _source(data, images)
    if not data.is_dir():
        raise FileNotFoundError(f"there is no file or folder {data}")
    splits = _splits(data)
    pattern = re.compile(rf"({_SPELLINGS.get(split, re.escape(split))})(\d{{4}})?", re.IGNORECASE)
    found = [path for name, path in splits if name == split]
    found = found or [path for name, path in splits if pattern.fullmatch(name)]
    if len(found) > 1:
        raise ValueError(
            f"{data} has several {split} splits: {listing([str(path) for path in found])}; "
            "name the file to use"
        )
    return _source(found[0], images) if found else None


def require_split(data: Path, split: str, images: Path | None = None) -> Source:
    if source := find_split(data, split, images):
        return source
    if names := [name for name, _ in _splits(data)]:
        raise ValueError(f"{data} has no {split} split; it has {listing(names)}")
    raise ValueError(
        f"{data} has no {split} split. Expected annotations/{split}2017.json, "
        f"annotations/instances_{split}2017.json, {split}/{_ROBOFLOW_FILE} or MindRecord files; "
        "or give the annotation file itself in place of the folder"
    )


def _splits(root: Path) -> list[tuple[str, Path]]:
    found = [(_split_name(path), path) for path in sorted(root.glob("annotations/*.json"))]
    found += [(path.parent.name, path) for path in sorted(root.glob(f"*/{_ROBOFLOW_FILE}"))]
    # Any one shard leads to the others.
    shards = {
        index.name.partition(".")[0]: index for index in sorted(root.glob("*.mindrecord*.db"))
    }
    for name, index in shards.items():
        # The MindSpore model zoo writes FasterRcnn.mindrecord and FasterRcnn_eval.mindrecord.
        if re.match("faster_?rcnn", name, re.IGNORECASE):
            name = "val" if name.endswith("eval") else "train"
        found.append((name, index.with_suffix("")))
    return found


def _split_name(annotations: Path) -> str:
    return annotations.stem.removeprefix("instances_")


def _source(path: Path, images: Path | None) -> Source:
    if path.with_name(path.name + ".db").exists():
        return Source(path, None)
    if re.search(r"\.mindrecord\d*$", path.name):
        raise FileNotFoundError(f"{path} cannot be read without its index, {path.name}.db")
    if images is not None:
        return Source(path, images)
    folder = path.absolute().parent
    if path.name == _ROBOFLOW_FILE:
        return Source(path, path.parent)
    root = folder.parent if folder.name == "annotations" else folder
    name = _split_name(path)
    # train2017_small.json describes pictures in train2017.
    names = (name, name.partition("_")[0])
    guesses = [parent / name for name in names for parent in (root, root / "images")]
    return Source(path, next((g for g in (*guesses, root / "images") if g.is_dir()), root))
