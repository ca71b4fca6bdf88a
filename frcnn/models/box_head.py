"""The second stage, which classifies and refines RoIs."""

import mindspore as ms
from mindspore import Tensor, nn

from frcnn import ops
from frcnn.models.config import STRIDES
from frcnn.models.layers import Layers, Linear, flatten
from frcnn.models.losses import box_loss, class_loss, pick


class BoxHead(nn.Cell):
    """ROIAlign, two dense layers, and a score and a box for each class."""

    def __init__(self, layers: Layers, num_classes: int) -> None:
        super().__init__()
        self.config = config = layers.config
        self.channels_last = layers.native
        inputs, width = config.roi_size**2 * config.pyramid_channels, config.head_channels
        self.fc1 = Linear(layers, inputs, width, relu=True, std=(inputs + width) ** -0.5 * 2**0.5)
        self.fc2 = Linear(layers, width, width, relu=True, std=width**-0.5)
        self.score = Linear(layers, width, num_classes + 1, std=0.01)
        self.box = Linear(layers, width, 4 * (num_classes + config.background_box), std=0.001)
        self.scales = tuple(1 / stride for stride in STRIDES[:4])

    def construct(
        self, levels: list[Tensor], boxes: Tensor, valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A row of logits and a row of deltas for each of `boxes` (B, R, 4) that is `valid`."""
        config = self.config
        image = ops.arange(boxes.shape[0], dtype=ms.float32).reshape(-1, 1)
        rois = ops.cat([ops.where(valid, image, -1.0).unsqueeze(2), boxes], 2).reshape(-1, 5)
        pooled = ops.pyramid_roi_align(
            levels[:4],
            rois,
            config.roi_size,
            spatial_scales=self.scales,
            finest_scale=config.finest_scale,
            sampling_ratio=config.roi_sampling_ratio,
            mode=config.roi_mode,
            offset=config.offset,
            channels_last=self.channels_last,
        )
        x, valid = flatten(pooled, self.channels_last), valid.reshape(-1)
        x = self.fc2(self.fc1(x, None, valid), None, valid)
        logits, deltas = self.score(x, None, valid), self.box(x, None, valid)
        return logits.astype(ms.float32), deltas.astype(ms.float32)

    def sample(
        self, proposals: Tensor, valid: Tensor, boxes: Tensor, labels: Tensor, seed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The RoIs to train on: their boxes (B, S, 4), labels (B, S) and deltas (B, S, 4)."""
        config = self.config
        return ops.sample_rois(
            proposals,
            valid,
            boxes,
            labels,
            seed,
            pos_iou=config.roi_pos_iou,
            neg_iou=config.roi_neg_iou,
            min_pos_iou=config.roi_min_pos_iou,
            claim=config.claim,
            num_samples=config.roi_samples,
            max_positive=config.roi_max_positive,
            stds=config.roi_stds,
            offset=config.offset,
        )

    def losses(
        self, levels: list[Tensor], rois: Tensor, labels: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The class and box losses of the sampled RoIs."""
        logits, deltas = self.construct(levels, rois, labels >= 0)
        labels = labels.reshape(-1)
        column = labels if self.config.background_box else labels - 1
        deltas = pick(deltas, column.clamp(min=0), 4)
        return (
            class_loss(logits, labels),
            box_loss(deltas, targets.reshape(-1, 4), labels, self.config.roi_beta),
        )

    def detect(
        self, levels: list[Tensor], proposals: Tensor, valid: Tensor, image_sizes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best boxes of each picture after NMS within each class, their scores and labels."""
        config = self.config
        batch, count = valid.shape
        logits, deltas = self.construct(levels, proposals, valid)
        return ops.detections(
            logits.reshape(batch, count, -1),
            deltas.reshape(batch, count, -1),
            proposals,
            valid,
            image_sizes + config.overhang,
            score_threshold=config.score_threshold,
            iou_threshold=config.detection_iou,
            max_output=config.max_detections,
            min_size=config.detection_min_size,
            stds=config.roi_stds,
            offset=config.offset,
        )
