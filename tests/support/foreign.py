"""Tiny random detectors, with the parameter names and layouts of other libraries."""

import numpy as np


class _Arrays(dict):
    def __init__(self, norm_names):
        self.rng, self.norm_names = np.random.default_rng(0), norm_names

    def layer(self, name, *shape, bias=None):
        self[f"{name}.weight"] = self.rng.normal(0, 0.1, shape).astype(np.float32)
        if bias:
            self[f"{name}.bias"] = self.rng.normal(0, 0.1, bias).astype(np.float32)

    def conv(self, name, norm, *shape):
        self.layer(name, *shape)
        for leaf in self.norm_names:
            self[f"{norm}.{leaf}"] = self.rng.uniform(0.5, 1, shape[0]).astype(np.float32)

    def resnet(self, root, shortcut, shortcut_norm):
        self.conv(f"{root}conv1", f"{root}bn1", 4, 3, 7, 7)
        for stage, (inputs, width) in enumerate([(4, 4), (4, 8), (8, 16), (16, 32)], 1):
            block = f"{root}layer{stage}.0."
            self.conv(block + "conv1", block + "bn1", width, inputs, 3, 3)
            self.conv(block + "conv2", block + "bn2", width, width, 3, 3)
            if stage > 1:
                self.conv(block + shortcut, block + shortcut_norm, width, inputs, 1, 1)


def torchvision_arrays(classes=3, inner=".0"):
    """`inner=""` gives the older names, which the published COCO file has."""
    arrays = _Arrays(("weight", "bias", "running_mean", "running_var"))
    arrays.resnet("backbone.body.", "downsample.0", "downsample.1")
    for i in range(4):
        arrays.layer(f"backbone.fpn.inner_blocks.{i}{inner}", 8, 4 << i, 1, 1, bias=8)
        arrays.layer(f"backbone.fpn.layer_blocks.{i}{inner}", 8, 8, 3, 3, bias=8)
    arrays.layer(f"rpn.head.conv{inner}{inner}", 8, 8, 3, 3, bias=8)
    arrays.layer("rpn.head.cls_logits", 3, 8, 1, 1, bias=3)
    arrays.layer("rpn.head.bbox_pred", 12, 8, 1, 1, bias=12)
    arrays.layer("roi_heads.box_head.fc6", 10, 8 * 49, bias=10)
    arrays.layer("roi_heads.box_head.fc7", 10, 10, bias=10)
    arrays.layer("roi_heads.box_predictor.cls_score", classes + 1, 10, bias=classes + 1)
    arrays.layer("roi_heads.box_predictor.bbox_pred", 4 * classes + 4, 10, bias=4 * classes + 4)
    return dict(arrays)


def zoo_arrays(classes=3, boxes=3, neck="fpn_neck", level=0):
    arrays = _Arrays(("gamma", "beta", "moving_mean", "moving_variance"))
    arrays.resnet("backbone.", "conv_down_sample", "bn_down_sample")
    for i in range(4):
        arrays.layer(f"{neck}.lateral_convs_list.{i}", 8, 4 << i, 1, 1, bias=8)
        arrays.layer(f"{neck}.fpn_convs_list.{i}", 8, 8, 3, 3, bias=8)
    rpn = f"rpn_with_loss.rpn_convs_list.{level}"
    arrays.layer(f"{rpn}.rpn_conv", 8, 8, 3, 3, bias=8)
    arrays.layer(f"{rpn}.rpn_cls", 3, 8, 1, 1, bias=3)
    arrays.layer(f"{rpn}.rpn_reg", 12, 8, 1, 1, bias=12)
    arrays.layer("rcnn.shared_fc_0", 8 * 49, 10, bias=10)
    arrays.layer("rcnn.shared_fc_1", 10, 10, bias=10)
    arrays.layer("rcnn.cls_scores", 10, classes + 1, bias=classes + 1)
    arrays.layer("rcnn.reg_scores", 10, 4 * boxes, bias=4 * boxes)
    return dict(arrays)
