"""Choosing the settings that the user has left open, to suit the device and the data."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from frcnn import models
from frcnn.checkpoint import Checkpoint
from frcnn.config import MAX_SIDE, PRESETS, Config, DataConfig, preset
from frcnn.data.dataset import Dataset
from frcnn.data.ranging import ranged_for
from frcnn.data.transforms import PAD_MULTIPLE, resized_size
from frcnn.evaluation.limits import DETECTOR_LIMITS, cap_for, most_objects, room_for
from frcnn.models.config import STRIDES
from frcnn.ops import backend
from frcnn.training.objects import Objects
from frcnn.training.pretrained import COCO
from frcnn.training.schedule import total_steps

log = logging.getLogger(__name__)

Settings = Mapping[str, Any]


class Budget(NamedTuple):
    preset: str
    most_pixels: int  # that small objects may make a picture grow to
    least_steps: int
    most_steps: float  # but never less than an epoch


BUDGETS = {
    "CPU": Budget("r50-small", 768 * 1344, 600, 20_000),
    "GPU": Budget("r50-fpn", 1088 * 1920, 2000, math.inf),
    "Ascend": Budget("r50-fpn", 1088 * 1920, 2000, math.inf),
}
#: Pictures grow until the lower quartile and the median of the objects are so many pixels across.
WANTED_SIDES = {0.25: 12, 0.5: 24}
_MOST_ENLARGED = 2
_EVERY_OBJECT_ANCHORED = {"rpn_min_pos_iou": 0.0, "rpn_allowed_border": math.inf}
_MOST_ROIS = 512
_ENOUGH_OBJECTS = 10  # in a picture
_STEP_COUNTS = ("roi_samples", "roi_max_positive", "test_proposals")
_COCO_TUNING = {"learning_rate": 0.005}  # as in torchvision's tutorial, which also takes 2 pictures


def config_for_run(
    dataset: Dataset,
    given: Config | Settings,
    stored: tuple[Config, Collection[str]] | None,
    init: Checkpoint | None,
    ranks: int,
) -> tuple[Config, set[str]]:
    """A run's config, and the limits on detections that the user has set.

    `stored` is the same of the run that is resumed, for which nothing is chosen again.
    """
    kept = set(stored[1] if stored else ())
    if isinstance(given, Config):
        usual = PRESETS.get(given.preset, Config()).differences(given)
        config = _with_room(dataset, given, kept | {name.partition(".")[2] for name in usual})
        return ranged_for(dataset, config), kept
    if not stored:
        config = choose_config(dataset, given, init=init, ranks=ranks)
    elif given.get("preset") in (None, stored[0].preset):
        config = stored[0].updated(given)
    else:
        raise ValueError(f"the run has the preset {stored[0].preset}, not {given['preset']}")
    return ranged_for(dataset, config), kept | (DETECTOR_LIMITS.keys() & given.get("model", ()))


def starting_config(settings: Settings, init: Checkpoint | None = None) -> Config:
    """`settings` over their preset, or else over the device's. The data plays no part yet."""
    name, usual = settings.get("preset"), preset(BUDGETS[backend.device()].preset)
    if not init:
        return (usual if name is None else preset(name)).updated(settings)
    # The weights fix the model. The earlier run's length and schedule are its own affair.
    base = preset(name or (init.config.preset if init.config.preset in PRESETS else "r50-fpn"))
    data = base.data if name else replace(init.config.data, adapt_pixels=True, pixel_range=())
    config = replace(base, model=init.config.model, data=data)
    if init.config.preset == COCO and not name:
        # It knows objects of all sizes, so the work in a step can suit the device.
        counts = {key: getattr(usual.model, key) for key in _STEP_COUNTS}
        config = replace(config, data=usual.data).updated({"model": counts, "train": _COCO_TUNING})
    return config.updated(settings)


def choose_config(
    dataset: Dataset,
    settings: Settings | None = None,
    *,
    init: Checkpoint | None = None,
    ranks: int = 1,
) -> Config:
    """A config for a new run on `dataset`, in which all of `settings` hold. It logs its choices.

    Args:
        settings: as in a config file, such as {"preset": "r50-fpn", "train": {"epochs": 24}}.
        init: the checkpoint that the run will start from, which fixes the model and its anchors.
    """
    settings = settings or {}
    config, budget = starting_config(settings, init), BUDGETS[backend.device()]
    objects = Objects.of(dataset)
    fixed = {key for section in ("model", "data", "train") for key in settings.get(section, ())}

    def choose(section: str, **values: Any) -> None:
        """The values of one call belong together, so setting one of them keeps them all."""
        nonlocal config
        if not fixed & values.keys():
            config = config.updated({section: values})

    # Weights are used to their size, and a named preset that stretches is known by it.
    used = init and init.config.preset != COCO
    keeps_shape = used or ("preset" in settings and config.data.resize == "stretch")
    choose("data", size=_size(objects, config.data, budget, reshape=not keeps_shape))
    if not init:
        if config.train.backbone == "detr" and config.model.depth != 50:
            choose("train", backbone="imagenet")
        if config.train.backbone == "random":
            choose("model", frozen_stages=0)
        if config.train.backbone.endswith(".ckpt"):  # as the MindSpore model zoo trains them
            choose("model", pool_padding=0)
        choose("model", anchor_scales=_anchor_scales(objects, config))
        choose("model", anchor_ratios=_anchor_ratios(objects, config))
    if not init or _leaves_objects_out(objects, config):
        for name, value in _EVERY_OBJECT_ANCHORED.items():
            choose("model", **{name: value})
    if objects.count(0.5) >= _ENOUGH_OBJECTS:  # Mosaics would only make them smaller.
        choose("data", mosaic_probability=0.0)
    for values in _sample_counts(objects, config):
        choose("model", **values)
    config = _with_room(dataset, config, fixed)
    if not config.train.steps:
        choose("train", epochs=_epochs(len(dataset.samples), config, budget, ranks))
    log.info("%s", _summary(dataset, objects, config, ranks))
    return config


def _with_room(dataset: Dataset, config: Config, fixed: Collection[str]) -> Config:
    """Raises the limits on detections that are not `fixed`, if a picture's objects need more."""
    needed = room_for(cap_for(most_objects(dataset)), config)
    return config.updated({"model": {name: needed[name] for name in needed if name not in fixed}})


def growth_wanted(objects: Objects, config: DataConfig) -> float:
    """The factor by which the pictures' sides must grow for the objects' sake."""
    sides = objects.sides(config, *WANTED_SIDES)
    return max(wanted / side for wanted, side in zip(WANTED_SIDES.values(), sides))


def _size(
    objects: Objects, config: DataConfig, budget: Budget, *, reshape: bool
) -> tuple[int, int]:
    height, width = objects.picture_size()
    shaped, follows_pictures = config, config.resize == "shorter_side"
    if not follows_pictures:
        scale = math.sqrt(math.prod(config.size) / (height * width))
        shaped = replace(config, size=_whole_cells(scale * height, scale * width))
    first = shaped if reshape else config
    if growth_wanted(objects, first) <= 1:
        return first.size
    resized = resized_size((round(height), round(width)), shaped)
    most = min(budget.most_pixels, _MOST_ENLARGED**2 * height * width)
    scale = max(1, min(growth_wanted(objects, shaped), math.sqrt(most / math.prod(resized))))
    sides = config.size if follows_pictures else resized
    larger = replace(config, size=_whole_cells(*(scale * side for side in sides)))
    return min(first, larger, key=lambda choice: growth_wanted(objects, choice)).size


def _whole_cells(*sides: float) -> tuple[int, int]:
    """Rounded to the size that a batch is padded to anyway."""
    cells = min(max(1, round(max(sides) / PAD_MULTIPLE)), MAX_SIDE // PAD_MULTIPLE)
    first, second = (max(1, math.ceil(cells * side / max(sides) - 0.1)) for side in sides)
    return first * PAD_MULTIPLE, second * PAD_MULTIPLE


def _anchor_scales(objects: Objects, config: Config) -> tuple[float, ...]:
    small, large = objects.sides(config.data, 0.1, 0.9)
    return _widened(config.model.anchor_scales, small / STRIDES[0], large / STRIDES[-1], 2, 16)


def _anchor_ratios(objects: Objects, config: Config) -> tuple[float, ...]:
    wide, tall = objects.ratios(config.data, 0.15, 0.85)
    return _widened(config.model.anchor_ratios, wide, tall, 1 / 8, 8)


def _widened(
    values: Sequence[float], low: float, high: float, least: float, most: float
) -> tuple[float, ...]:
    """Adds halves and doubles, within bounds, while they are nearer to `low` and `high`."""
    values = list(values)
    while low * math.sqrt(2) < min(values) >= 2 * least:
        values.insert(0, min(values) / 2)
    while high / math.sqrt(2) > max(values) <= most / 2:
        values.append(2 * max(values))
    return tuple(values)


def _leaves_objects_out(objects: Objects, config: Config) -> bool:
    counts = objects.anchoring(models.FasterRCNN(config.model, 1, seed=None), config.data)
    return any(counts[name] for name in _EVERY_OBJECT_ANCHORED)


def _sample_counts(objects: Objects, config: Config) -> list[dict[str, int]]:
    """Enough anchors, proposals and RoIs for each object of a busy picture."""
    model, count = config.model, objects.count(0.9)
    # The best proposals crowd round the easy objects, so the others are reached only far down the
    # list. On a small picture a short list already covers all.
    height, width = map(round, objects.picture_size())
    pixels = math.prod(resized_size((height, width), config.data))
    proposals = max(5 * count, min(20 * count, pixels // 1000))

    def doubled(needed: int, *names: str, most: float = math.inf) -> dict[str, int]:
        """All of `names`, until the first is what is needed or the last would pass `most`."""
        values = [getattr(model, name) for name in names]
        while 0 < values[0] < needed and 2 * values[-1] <= most:
            values = [2 * value for value in values]
        return dict(zip(names, values))

    return [
        doubled(2 * count, "rpn_max_positive", "rpn_samples", most=4096),
        doubled(count, "roi_max_positive", "roi_samples", most=_MOST_ROIS),
        *(doubled(proposals, f"{stage}_proposals", most=5000) for stage in ("train", "test")),
        *(doubled(3 * proposals, f"{stage}_pre_nms", most=20_000) for stage in ("train", "test")),
    ]


def _epochs(pictures: int, config: Config, budget: Budget, ranks: int) -> int:
    steps_each = pictures / (config.train.batch_size * ranks)
    epochs = max(config.train.epochs, math.ceil(budget.least_steps / steps_each))
    return max(1, int(min(epochs, budget.most_steps / steps_each)))


def _summary(dataset: Dataset, objects: Objects, config: Config, ranks: int) -> str:
    model, data, train = config.model, config.data, config.train
    [median] = objects.sides(data, 0.5)
    steps = total_steps(train, len(dataset.samples), ranks)
    scales, ratios = (
        ", ".join(f"{value:g}" for value in values)
        for values in (model.anchor_scales, model.anchor_ratios)
    )
    rows = {
        "model": f"{config.preset}, on a ResNet-{model.depth}, by {train.optimizer}",
        "pictures": f"{data.size[0]}x{data.size[1]} ({data.resize}), "
        f"where the median object is {median:.0f} pixels across",
        "anchors": f"scales {scales}; ratios {ratios}",
        "proposals": f"{model.train_proposals} to train on with {model.roi_samples} RoIs, "
        f"{model.test_proposals} for {model.max_detections} detections; "
        f"a picture has up to {most_objects(dataset)} objects",
        "length": f"{steps * train.batch_size * ranks / len(dataset.samples):.3g} epochs, "
        f"in {steps} steps of {train.batch_size * ranks} pictures",
    }
    heading = f"for this data on the {backend.device()}, with what you have set:"
    return "\n".join([heading, *(f"  {name:10} {text}" for name, text in rows.items())])
