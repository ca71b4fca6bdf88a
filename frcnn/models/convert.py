"""Detectors from torchvision and the MindSpore model zoo, as a config and weights of ours."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frcnn.config import DataConfig
from frcnn.models import foreign
from frcnn.models.arrays import Arrays, take
from frcnn.models.config import ModelConfig
from frcnn.models.faster_rcnn import FasterRCNN
from frcnn.models.resnet import BLOCKS, FIRST_BOTTLENECK_DEPTH
from frcnn.models.weights import shapes

#: Where torchvision's Faster R-CNN differs from the defaults.
TORCHVISION = ModelConfig(
    train_norm=False,
    pool_padding=1,
    offset=0,
    anchor_grid="corner",
    claim="best",
    rpn_min_pos_iou=0.0,
    rpn_allowed_border=math.inf,
    proposal_min_size=1e-3,
    roi_min_pos_iou=math.inf,
    roi_beta=1 / 9,
    roi_mode="legacy",
    background_box=True,
    detection_min_size=1e-2,
)
TORCHVISION_DATA = DataConfig(resize="shorter_side", size=(800, 1333), antialias=False)
MINDSPORE_DATA = DataConfig(resize="stretch", size=(768, 1280), antialias=False)

# COCO's categories in the order of their ids, from 1. The ids with a number for a name are unused.
_COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
fire hydrant, 12, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
bear, zebra, giraffe, 26, backpack, umbrella, 29, 30, handbag, tie, suitcase, frisbee, skis,
snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket,
bottle, 45, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli,
carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, 66, dining table, 68, 69,
toilet, 71, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink,
refrigerator, 83, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"""


class Converted(NamedTuple):
    config: ModelConfig
    num_classes: int
    weights: dict[str, np.ndarray]


def from_torchvision(arrays: Arrays, *, norm_epsilon: float | None = None) -> Converted:
    """Converts the state dict of a `fasterrcnn_resnet50_fpn`, or of one on another ResNet.

    Args:
        norm_epsilon: a state dict does not hold it. torchvision uses 0 when it loads its published
            COCO weights and 1e-5 otherwise, and by default so does this.
    """
    converted = _convert(arrays, foreign.TORCHVISION, TORCHVISION)
    if norm_epsilon is None:
        # The published file is older than torchvision's present names.
        published = "rpn.head.conv.weight" in arrays and converted.num_classes == 90
        norm_epsilon = 0.0 if published else TORCHVISION.norm_epsilon
    return converted._replace(config=replace(converted.config, norm_epsilon=norm_epsilon))


def from_mindspore(arrays: Arrays) -> Converted:
    """Converts a checkpoint of the MindSpore model zoo's Faster R-CNN on a ResNet v1.5."""
    return _convert(arrays, foreign.MINDSPORE, ModelConfig(overhang=1))


def usual_names(count: int) -> tuple[str, ...]:
    """For a model's classes: COCO's if there are 80 or 90, and otherwise numbers."""
    by_id = tuple(name.strip() for name in _COCO.split(","))
    for names in (by_id, tuple(name for name in by_id if not name.isdigit())):
        if len(names) == count:
            return names
    return tuple(str(label) for label in range(1, count + 1))


def _convert(arrays: Arrays, library: foreign.Library, config: ModelConfig) -> Converted:
    arrays = foreign.normalize_names(arrays)

    def outputs(layer: str) -> int:
        return len(take(arrays, library.name(f"{layer}.bias"), (None,)))

    width = len(take(arrays, library.name("backbone.stem.weight"), (None, 3, 7, 7)))
    num_classes = outputs("head.score") - 1
    config = replace(
        config,
        depth=_depth(arrays, library),  # type: ignore[arg-type]
        width=width,
        pyramid_channels=outputs("rpn.hidden"),
        head_channels=outputs("head.fc2"),
        background_box=outputs("head.box") != 4 * num_classes,
    )
    wanted = shapes(FasterRCNN(config, num_classes, seed=None))
    return Converted(config, num_classes, foreign.translate(arrays, library, wanted))


def _depth(arrays: Arrays, library: foreign.Library) -> int:
    """The depth whose convolutions are most like those present, so that a gap can be named."""
    present = {n for n in arrays if n.startswith(library.backbone + "layer") and ".conv" in n}

    def differences(depth: int) -> int:
        names = {
            library.name(f"backbone.stages.{stage}.{block}.branch.{conv}.weight")
            for stage, count in enumerate(BLOCKS[depth])
            for block in range(count)
            for conv in range(3 if depth >= FIRST_BOTTLENECK_DEPTH else 2)
        }
        return len(names ^ present)

    return min(BLOCKS, key=differences)
