"""The second stage, which classifies and refines RoIs."""

from frcnn import ops
from frcnn.models import either
from frcnn.models.config import STRIDES
from frcnn.models.glue import Values, at_least, constant, detached
from frcnn.models.layers import Dense, Part, Setup
from frcnn.models.losses import added, box_loss, class_loss
from frcnn.models.operators import widened


class BoxHead(Part):
    """ROIAlign, two dense layers, and a score and a box for each class."""

    def __init__(self, setup: Setup, num_classes: int) -> None:
        super().__init__()
        self.config = config = setup.config
        self.channels_last = setup.native
        channels, width = config.pyramid_channels, config.head_channels
        std = (config.roi_size**2 * channels + width) ** -0.5 * 2**0.5
        self.fc1 = Dense(setup, channels, width, config.roi_size, relu=True, std=std)
        self.fc2 = Dense(setup, width, width, 1, relu=True, std=width**-0.5)
        self.score = Dense(setup, width, num_classes + 1, 1, std=0.01)
        boxes = 1 if config.shared_box else num_classes + config.background_box
        self.box = Dense(setup, width, 4 * boxes, 1, std=0.001)
        self.scales = tuple(1 / stride for stride in STRIDES[:4])
        self.each_class = ((0,),) * num_classes

    def construct(
        self, levels: list[Values], boxes: Values, valid: Values
    ) -> tuple[Values, Values]:
        """A row of logits and a row of deltas for each of `boxes` (B, R, 4) that is `valid`."""
        config = self.config
        pooled = either.pyramid_roi_align(
            levels[:4],
            either.as_rois(boxes, valid),
            config.roi_size,
            spatial_scales=self.scales,
            finest_scale=config.finest_scale,
            sampling_ratio=config.roi_sampling_ratio,
            mode=config.roi_mode,
            offset=config.offset,
            channels_last=self.channels_last,
        )
        x, valid = pooled.reshape(pooled.shape[0], -1), valid.reshape(-1)
        x = self.fc2(self.fc1(x, valid=valid), valid=valid)
        return self.score(x, valid=valid), self.box(x, valid=valid)

    def sample(
        self, proposals: Values, valid: Values, boxes: Values, labels: Values, seed: Values
    ) -> tuple[Values, Values, Values]:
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
        self,
        levels: list[Values],
        proposals: Values,
        valid: Values,
        limits: Values,
        gt_boxes: Values,
        gt_labels: Values,
        seed: Values,
    ) -> tuple[Values, Values]:
        """The class and box losses, summed over the passes."""
        rois, labels, targets = self.sample(proposals, valid, gt_boxes, gt_labels, seed)
        classes, boxes, deltas = self._losses(levels, rois, labels, targets)
        for _ in range(self.config.refinements):
            moved = self._moved(rois, detached(deltas, rois), limits)
            valid = at_least(labels, 0)
            rois, labels, targets = self.sample(moved, valid, gt_boxes, gt_labels, seed)
            more_classes, more_boxes, deltas = self._losses(levels, rois, labels, targets)
            classes, boxes = added(classes, more_classes), added(boxes, more_boxes)
        return classes, boxes

    def _losses(
        self, levels: list[Values], rois: Values, labels: Values, targets: Values
    ) -> tuple[Values, Values, Values]:
        """Of one pass over sampled RoIs, and then its deltas."""
        logits, deltas = self.construct(levels, rois, at_least(labels, 0))
        labels, targets = labels.reshape(-1), targets.reshape(-1, 4)
        column = labels if self.config.background_box else labels - 1
        if self.config.shared_box:
            column = labels - labels
        return (
            class_loss(logits, labels),
            box_loss(deltas, column, targets, labels, self.config.roi_beta),
            deltas,
        )

    def detect(
        self,
        levels: list[Values],
        proposals: Values,
        valid: Values,
        limits: Values,
        threshold: float | None,
    ) -> tuple[Values, Values, Values]:
        """The best boxes of each picture after NMS within each class, their scores and labels."""
        config = self.config
        batch, count = valid.shape
        logits, deltas = self.construct(levels, proposals, valid)
        for _ in range(config.refinements):
            proposals = self._moved(proposals, deltas, limits)
            logits, deltas = self.construct(levels, proposals, valid)
        if config.shared_box:
            logits, each = widened(logits), constant(self.each_class, deltas)
            deltas = either.add(widened(deltas).reshape(-1, 1, 4), each)
        return either.detections(
            logits.reshape(batch, count, -1),
            deltas.reshape(batch, count, -1),
            proposals,
            valid,
            limits,
            score_threshold=config.score_threshold if threshold is None else threshold,
            iou_threshold=config.detection_iou,
            max_output=config.max_detections,
            min_size=config.detection_min_size,
            stds=config.roi_stds,
            offset=config.offset,
        )

    def _moved(self, boxes: Values, deltas: Values, limits: Values) -> Values:
        """Boxes (B, R, 4) after their deltas (B * R, 4), within their pictures' `limits` (B, 2)."""
        config = self.config
        moved = either.decode_boxes(
            boxes.reshape(-1, 4), widened(deltas), stds=config.roi_stds, offset=config.offset
        )
        limits = either.add(limits, constant((-config.offset,), boxes)).reshape(-1, 1, 2)
        ends = either.where(
            constant((True, False) * 2, boxes, "bool"), limits[..., 1:], limits[..., :1]
        )
        moved = moved.reshape(boxes.shape[0], -1, 4)
        return either.minimum(either.maximum(moved, constant((0,), boxes)), ends)
