"""Naming the settings that keep a data set's objects from being learnt or found."""

from collections.abc import Iterator

from frcnn import models
from frcnn.config import Config
from frcnn.data.dataset import Dataset
from frcnn.evaluation.limits import most_objects
from frcnn.training.choosing import growth_wanted
from frcnn.training.objects import Objects

_TOO_SMALL = 8  # pixels: two cells of the finest level
_SGD_RATE, _ADAMW_DECAY = 0.005, 0.01
_NOTABLE = 0.1  # of the objects


def obstacles(dataset: Dataset, config: Config, model: "models.FasterRCNN") -> Iterator[str]:
    """A sentence for each, with its cure."""
    objects, rules, size = Objects.of(dataset), config.model, config.data.size
    height, width = objects.picture_size()
    if config.data.resize == "fit" and (size[0] / size[1] - 1) * (height / width - 1) < -0.05:
        yield f"data.size = {list(size)} is height and width, and the pictures lie the other way"

    quartile, median = objects.sides(config.data, 0.25, 0.5)
    if median < _TOO_SMALL or quartile < _TOO_SMALL / 2:
        growth = growth_wanted(objects, config.data)
        yield (
            f"data.size = {list(size)} leaves the median object {median:.1f} pixels across, and a "
            f"quarter of them {quartile:.1f} or less, so little can be learnt; they need "
            f"{growth:.1f} times that size, or pictures that are cut into tiles"
        )

    counts = objects.anchoring(model, config.data)
    of_all = f"of {counts['all']} sampled objects"
    for name, cure in (("rpn_min_pos_iou", "0"), ("rpn_allowed_border", "inf")):
        if counts[name]:
            yield (
                f"model.{name} = {getattr(rules, name):g} leaves {counts[name]} {of_all} "
                f"without an anchor to learn from; in a new run, set it to {cure}"
            )
    if (ill_served := counts["unfitted"] + counts["shared"]) > _NOTABLE * counts["all"]:
        yield (
            f"model.anchor_scales = {list(rules.anchor_scales)} and model.anchor_ratios = "
            f"{list(rules.anchor_ratios)} give {ill_served} {of_all} no anchor of their own with "
            f"an IoU of {rules.rpn_neg_iou:g}; add to them, or change data.size"
        )

    if config.train.optimizer == "adamw" and (rate := config.train.learning_rate) >= _SGD_RATE:
        yield f"train.learning_rate = {rate:g} suits SGD, and this run uses AdamW; try 0.001"
    if config.train.optimizer == "sgd" and (decay := config.train.weight_decay) >= _ADAMW_DECAY:
        yield (
            f"train.weight_decay = {decay:g} suits AdamW, and this run uses SGD; "
            "try 0.0001, with train.learning_rate = 0.01"
        )
    for name in ("rpn_max_positive", "roi_max_positive"):
        if not getattr(rules, name):
            yield f"model.{name} = 0 leaves no object to learn from"
    most = most_objects(dataset)
    for name in ("max_detections", "test_proposals", "train_proposals"):
        if (limit := getattr(rules, name)) < most:
            yield f"model.{name} = {limit} is too few for a picture with {most} objects"
