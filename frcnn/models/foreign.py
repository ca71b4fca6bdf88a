"""What torchvision and the MindSpore model zoo call our parameters, and how they lay them out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from frcnn.models.arrays import Arrays, refuse_unknown, take


@dataclass(frozen=True)
class Library:
    """Names as `normalize_names` leaves them."""

    backbone: str
    shortcut: str
    shortcut_norm: str
    norm: Mapping[str, str]
    layers: Mapping[str, str]
    #: Whether dense weights are (out, in).
    transposed_dense: bool

    def name(self, ours: str) -> str:
        layer, _, leaf = ours.replace(".norm.", ".").rpartition(".")
        if not layer.startswith("backbone."):
            key = next(key for key in self.layers if layer.startswith(key))
            return f"{self.layers[key]}{layer.removeprefix(key)}.{leaf}"
        block, conv, norm = "", "conv1", "bn1"
        if found := re.fullmatch(
            r"backbone\.stages\.(\d)\.(\d+)\.(?:shortcut|branch\.(\d))", layer
        ):
            block = f"layer{int(found[1]) + 1}.{found[2]}."
            conv, norm = self.shortcut, self.shortcut_norm
            if found[3]:
                conv, norm = f"conv{int(found[3]) + 1}", f"bn{int(found[3]) + 1}"
        leaf = f"{conv}.weight" if leaf == "weight" else f"{norm}.{self.norm[leaf]}"
        return self.backbone + block + leaf


TORCHVISION = Library(
    backbone="backbone.body.",
    shortcut="downsample.0",
    shortcut_norm="downsample.1",
    norm={"gamma": "weight", "beta": "bias", "mean": "running_mean", "variance": "running_var"},
    layers={
        "pyramid.lateral": "backbone.fpn.inner_blocks",
        "pyramid.output": "backbone.fpn.layer_blocks",
        "rpn.hidden": "rpn.head.conv",
        "rpn.score": "rpn.head.cls_logits",
        "rpn.box": "rpn.head.bbox_pred",
        "head.fc1": "roi_heads.box_head.fc6",
        "head.fc2": "roi_heads.box_head.fc7",
        "head.score": "roi_heads.box_predictor.cls_score",
        "head.box": "roi_heads.box_predictor.bbox_pred",
    },
    transposed_dense=True,
)

MINDSPORE = Library(
    backbone="backbone.",
    shortcut="conv_down_sample",
    shortcut_norm="bn_down_sample",
    norm={"gamma": "gamma", "beta": "beta", "mean": "moving_mean", "variance": "moving_variance"},
    layers={
        "pyramid.lateral": "fpn_neck.lateral_convs_list",
        "pyramid.output": "fpn_neck.fpn_convs_list",
        "rpn.hidden": "rpn_with_loss.rpn_convs_list.0.rpn_conv",
        "rpn.score": "rpn_with_loss.rpn_convs_list.0.rpn_cls",
        "rpn.box": "rpn_with_loss.rpn_convs_list.0.rpn_reg",
        "head.fc1": "rcnn.shared_fc_0",
        "head.fc2": "rcnn.shared_fc_1",
        "head.score": "rcnn.cls_scores",
        "head.box": "rcnn.reg_scores",
    },
    transposed_dense=False,
)

#: Other spellings of the same parameters, from other releases of the two libraries.
_SPELLINGS = (
    (r"(_blocks\.\d)\.0\.", r"\1."),
    (r"rpn\.head\.conv\.0\.0\.", "rpn.head.conv."),
    (r"fpn_ncek\.", "fpn_neck."),
    (r"rpn_convs_list\.\d\.", "rpn_convs_list.0."),  # the levels share one head
    (r"down_sample_layer\.0\.", "conv_down_sample."),
    (r"down_sample_layer\.1\.", "bn_down_sample."),
)
_TRAINING_STATE = re.compile(
    r"(moments?\d?|accum|stat|adam_[mv])\..*|.*num_batches_tracked|"
    r"global_step|learning_rate|momentum|scale_sense|loss_scale|(cur_)?(epoch|step)_num"
)


def normalize_names(arrays: Arrays) -> dict[str, np.ndarray]:
    """Drops the optimiser's state and the names of wrappers, and settles on one spelling."""
    named = {}
    for name, array in arrays.items():
        if not _TRAINING_STATE.fullmatch(name):
            for pattern, replacement in _SPELLINGS:
                name = re.sub(pattern, replacement, name)
            named[name] = array
    wrappers = (re.match(r"(.*?)backbone\.(body\.)?(layer\d|conv1)\.", name) for name in named)
    prefix = next((found[1] for found in wrappers if found), "")
    return {name.removeprefix(prefix): array for name, array in named.items()}


def backbone_state(arrays: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Our backbone's parameters, from a classifier or a detector of either library."""
    arrays = normalize_names(arrays)
    library = MINDSPORE if any(name.endswith(".gamma") for name in arrays) else TORCHVISION
    resnet = {}
    for name, array in arrays.items():
        if found := re.search(r"(layer\d\.|conv1\.|bn1\.).*", name):
            resnet[library.backbone + found[0]] = array
    return translate(resnet, library, shapes)


def translate(
    arrays: Arrays, library: Library, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    """Our parameters of the given names and shapes. Errors use the library's names and shapes."""
    ours = {}
    for name, shape in shapes.items():
        theirs = library.name(name)
        if len(shape) == 4:
            array = take(arrays, theirs, (shape[3], shape[2], *shape[:2])).transpose(2, 3, 1, 0)
        elif library.transposed_dense:
            array = take(arrays, theirs, shape[::-1]).T
        else:
            array = take(arrays, theirs, shape)
        if name == "head.fc1.weight":  # Its rows go from the order channel, y, x to y, x, channel.
            channels = shapes["rpn.hidden.bias"][0]
            array = array.reshape(channels, -1, shape[1]).transpose(1, 0, 2).reshape(shape)
        if not np.isfinite(array).all():
            raise ValueError(f"parameter {theirs} holds NaN or infinity")
        ours[name] = np.ascontiguousarray(array, np.float32)
    refuse_unknown(arrays.keys() - set(map(library.name, shapes)))
    return ours
