"""Labelled pictures: COCO files and MindRecord, checked, repaired and ready to load."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from frcnn.data.checking import check_pictures, repair_boxes
from frcnn.data.coco import read_coco
from frcnn.data.dataset import Dataset, Sample
from frcnn.data.layouts import require_split
from frcnn.data.mindrecord import read_mindrecord
from frcnn.files import PathLike

__all__ = ["Dataset", "Sample", "open_dataset"]


def open_dataset(
    data: PathLike,
    split: str = "train",
    *,
    images: PathLike | None = None,
    classes: Sequence[str] | None = None,
    pictures: bool = True,
) -> Dataset:
    """Reads a split of the folder `data`, or the annotation or MindRecord file `data`.

    `images` is the folder of pictures, where it cannot be told from the layout. `classes` chooses
    classes by name. Every picture is decoded once, unless `pictures` is false.
    """
    source = require_split(Path(data), split, None if images is None else Path(images))
    repairs: Counter[str] = Counter()
    if source.images is None:
        dataset = read_mindrecord(source.path, classes)
    else:
        dataset = read_coco(source.path, source.images, repairs)
    if not dataset.samples:
        raise ValueError(f"{dataset.name} lists no pictures")
    if classes:
        dataset = dataset.with_classes(classes)
    if pictures:
        dataset = check_pictures(dataset)
    return repair_boxes(dataset, repairs)
