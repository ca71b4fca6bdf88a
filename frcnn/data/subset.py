"""A small, seeded COCO set cut from a large one."""

import http.client
import itertools
import logging
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from frcnn.data import pictures
from frcnn.data.checking import repair_boxes
from frcnn.data.coco import folder_reader, id_key, parse_coco
from frcnn.data.dataset import Dataset, Sample
from frcnn.data.layouts import Source, find_split, require_split
from frcnn.files import new_folder, read_json, write_json
from frcnn.progress import map_in_threads

log = logging.getLogger(__name__)

MAX_DOWNLOAD_BYTES = 1 << 28
_ATTEMPTS = 3


@dataclass(frozen=True)
class _Pool:
    """A split to draw from. The file's own entries are kept: they hold masks and licences."""

    document: dict[str, Any]
    dataset: Dataset


def make_subset(
    data: Path,
    out: Path,
    *,
    train: int,
    val: int,
    classes: Sequence[str] | None = None,
    images: Path | None = None,
    seed: int = 0,
) -> None:
    """Writes `train` and `val` pictures that each hold at least one of `classes` to `out`.

    Validation pictures come from the validation split, or else from the unused training pictures.
    """
    if min(train, val, seed) < 0 or train + val == 0:
        raise ValueError("the counts and the seed cannot be negative, nor both counts zero")
    train_source = require_split(data, "train" if train else "val", images)
    val_source = find_split(data, "val", images) if val else None
    rng = np.random.default_rng(seed)
    with new_folder(out) as folder:
        pool = _open(train_source, classes)
        chosen = _choose(pool.dataset, train, rng)
        if chosen:
            _write(pool, chosen, folder, "train2017")
        if val_source in (None, train_source):
            used = set(chosen)
            unused = [sample for sample in pool.dataset.samples if sample not in used]
            pool = replace(pool, dataset=replace(pool.dataset, samples=unused))
        elif val_source:
            pool = _open(val_source, classes)
        if val:
            _write(pool, _choose(pool.dataset, val, rng), folder, "val2017")


def _open(source: Source, classes: Sequence[str] | None) -> _Pool:
    if source.images is None:
        raise ValueError(f"{source.path} is MindRecord, and subsets are cut from COCO files")
    document = read_json(source.path)
    repairs: Counter[str] = Counter()
    dataset = parse_coco(document, str(source.path), folder_reader(source.images), repairs)
    return _Pool(document, repair_boxes(dataset.with_classes(classes or dataset.classes), repairs))


def _choose(dataset: Dataset, count: int, rng: np.random.Generator) -> list[Sample]:
    """The classes take turns to pick a picture, so that a rare one is not crowded out."""
    holders: list[list[int]] = [[] for _ in dataset.classes]
    for index in rng.permutation(len(dataset.samples)).tolist():
        sample = dataset.samples[index]
        for label in set(sample.labels[~sample.crowd].tolist()):
            holders[label - 1].append(index)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*holders))
    order = list(dict.fromkeys(index for index in turns if index is not None))
    if len(order) < count:
        raise ValueError(
            f"{count} pictures were asked for, but {dataset.name} has "
            f"only {len(order)} left with those classes"
        )
    return [dataset.samples[index] for index in sorted(order[:count])]


def _write(pool: _Pool, samples: list[Sample], folder: Path, split: str) -> None:
    entries = {id_key(image["id"]): image for image in pool.document["images"]}
    names = dict(zip(samples, _safe_names(samples)))
    (folder / split).mkdir()

    def fetch(sample: Sample) -> dict[str, Any]:
        entry = entries[id_key(sample.id)]
        try:
            data = pool.dataset.read(sample)
        except FileNotFoundError as error:
            if not entry.get("coco_url"):
                raise FileNotFoundError(f"{error}, and has no coco_url") from None
            data = _download(str(entry["coco_url"]))
        pictures.measure(data, sample.file_name)
        (folder / split / names[sample]).write_bytes(data)
        return entry | {"file_name": names[sample]}

    images = list(map_in_threads(fetch, samples, split, threads=8))
    image_keys = {id_key(sample.id) for sample in samples}
    class_keys = set(map(id_key, pool.dataset.category_ids))
    categories = [c for c in pool.document["categories"] if id_key(c["id"]) in class_keys]
    annotations = [
        a
        for a in pool.document["annotations"]
        if id_key(a["image_id"]) in image_keys and id_key(a["category_id"]) in class_keys
    ]
    kept = {"images": images, "annotations": annotations, "categories": categories}
    write_json(folder / "annotations" / f"{split}.json", pool.document | kept)
    log.info("%s: %d pictures, %d boxes", split, len(images), len(annotations))


def _safe_names(samples: list[Sample]) -> list[str]:
    """Distinct names without folders, so that none can lead outside the output."""
    names: dict[str, str] = {}
    for sample in samples:
        name = base = PurePosixPath(sample.file_name).name
        if base in ("", "..") or "\0" in base or len(base.encode(errors="replace")) > 240:
            name = base = "picture"
        copies = itertools.count(2)
        while name.casefold() in names:
            name = f"{next(copies)}-{base}"
        names[name.casefold()] = name
    return list(names.values())


def _download(url: str) -> bytes:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"coco_url {url!r} is not an http or https address")
    for attempt in range(_ATTEMPTS):
        time.sleep(attempt)
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                data = response.read(MAX_DOWNLOAD_BYTES + 1)
                if len(data) > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"{url} is larger than {MAX_DOWNLOAD_BYTES >> 20} MiB")
                if response.length:
                    raise http.client.IncompleteRead(data, response.length)
                return data
        except (OSError, http.client.HTTPException) as error:
            cause = error
            if isinstance(error, urllib.error.HTTPError) and error.code in (401, 403, 404, 410):
                break
    raise OSError(f"cannot download {url}: {cause}")
