"""The region proposal network."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from frcnn import kernels, ops
from frcnn.models.config import STRIDES
from frcnn.models.layers import Layers, Linear
from frcnn.models.losses import box_loss, objectness_loss, pick


class RegionProposalNetwork(nn.Cell):
    """Scores and refines a grid of anchors on each level, with one head for all levels."""

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.config = config = layers.config
        self.channels_last = layers.native
        self.per_cell = len(config.anchor_scales) * len(config.anchor_ratios)
        channels = config.pyramid_channels
        self.hidden = Linear(layers, channels, channels, 3, relu=True, std=0.01)
        self.score = Linear(layers, channels, self.per_cell, 1, std=0.01)
        self.box = Linear(layers, channels, 4 * self.per_cell, 1, std=0.01)

        centred = config.anchor_grid == "centre"
        self.base_anchors = [
            Tensor(
                kernels.base_anchors(
                    stride,
                    config.anchor_scales,
                    config.anchor_ratios,
                    offset=config.offset,
                    center=((stride - config.offset) / 2,) * 2 if centred else (0, 0),
                    rounded=True,
                )
            )
            for stride in STRIDES
        ]
        self.base_cells = [Tensor([[0, 0, stride, stride]], ms.float32) for stride in STRIDES]
        steps = [[x, y, x, y] for y in (-1, 0, 1) for x in (-1, 0, 1)]
        self.window = Tensor(np.array(steps, np.float32))

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The head: a logit and four deltas for each anchor of a map, or of 3×3 windows."""
        x = self.hidden(x)
        return self.score(x).astype(ms.float32), self.box(x).astype(ms.float32)

    def anchors(self, height: int, width: int) -> Tensor:
        """All anchors (N, 4) of a picture, in the order level, y, x, anchor."""
        grids = []
        for base, stride in zip(self.base_anchors, STRIDES):
            rows, columns = _map_shape(height, width, stride)
            corner = self.config.anchor_grid == "corner"
            spacing = (height // rows, width // columns) if corner else (stride, stride)
            grids.append(ops.grid_anchors(base, (rows, columns), spacing))
        return ops.cat(grids)

    def propose(
        self, levels: list[Tensor], anchors: Tensor, image_sizes: Tensor, training: bool
    ) -> tuple[Tensor, Tensor]:
        """The best boxes (B, P, 4), and which of them are not padding. They get no gradient."""
        config = self.config
        outputs = [self.construct(level) for level in levels]
        boxes, _, valid = ops.proposals(
            [ops.stop_gradient(scores) for scores, _ in outputs],
            [ops.stop_gradient(deltas) for _, deltas in outputs],
            anchors,
            image_sizes + config.overhang,
            pre_nms=config.train_pre_nms if training else config.test_pre_nms,
            max_output=config.train_proposals if training else config.test_proposals,
            iou_threshold=config.proposal_iou,
            min_size=config.proposal_min_size,
            stds=config.rpn_stds,
            offset=config.offset,
            channels_last=self.channels_last,
        )
        return boxes, valid

    def sample(
        self, anchors: Tensor, image_sizes: Tensor, boxes: Tensor, labels: Tensor, seed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The anchors to train on: their indices (B, S), labels (B, S) and deltas (B, S, 4)."""
        config = self.config
        return ops.rpn_targets(
            anchors,
            boxes,
            labels,
            image_sizes,
            seed,
            pos_iou=config.rpn_pos_iou,
            neg_iou=config.rpn_neg_iou,
            min_pos_iou=config.rpn_min_pos_iou,
            claim=config.claim,
            num_samples=config.rpn_samples,
            max_positive=config.rpn_max_positive,
            allowed_border=config.rpn_allowed_border,
            stds=config.rpn_stds,
            offset=config.offset,
        )

    def losses(
        self,
        levels: list[Tensor],
        height: int,
        width: int,
        indices: Tensor,
        labels: Tensor,
        targets: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The objectness and box losses of the sampled anchors.

        They depend only on the 3×3 window round each of those anchors. So the head runs again on
        the windows, and its backward pass costs a few hundred cells instead of the whole pyramid.
        """
        indices = indices.clamp(min=0)
        windows = self._windows(levels, height, width, indices // self.per_cell)
        logits, deltas = self.construct(windows)
        anchor, labels = (indices % self.per_cell).reshape(-1), labels.reshape(-1)
        return (
            objectness_loss(pick(logits, anchor, 1).reshape(-1), labels),
            box_loss(pick(deltas, anchor, 4), targets.reshape(-1, 4), labels, self.config.rpn_beta),
        )

    def _windows(self, levels: list[Tensor], height: int, width: int, cells: Tensor) -> Tensor:
        """The features (B * S, 9 * channels) round cells (B, S), with zeros outside the map.

        ROIAlign does the gathering. A RoI that covers one cell has its only sample on the cell's
        centre, and its size selects the cell's level.
        """
        batch, count = cells.shape
        grids = [
            ops.grid_anchors(base, _map_shape(height, width, stride), stride)
            for base, stride in zip(self.base_cells, STRIDES)
        ]
        centres = ops.gather(ops.cat(grids), cells, 0).reshape(batch, count, 1, 4)
        boxes = centres + self.window * (centres[..., 2:3] - centres[..., :1])  # (B, S, 9, 4)
        x, y = boxes[..., :1], boxes[..., 1:2]
        outside = ops.logical_or(ops.minimum(x, y) < 0, ops.maximum(x - width, y - height) >= 0)
        image = ops.arange(batch, dtype=ms.float32).reshape(-1, 1, 1, 1)
        rois = ops.cat([ops.where(outside, -1.0, image), boxes], 3).reshape(-1, 5)
        features = ops.pyramid_roi_align(
            levels,
            rois,
            1,
            spatial_scales=tuple([1 / stride for stride in STRIDES]),
            finest_scale=0.75 * STRIDES[0],
            sampling_ratio=1,
            channels_last=self.channels_last,
        )
        return features.reshape(batch * count, -1)


def _map_shape(height: int, width: int, stride: int) -> tuple[int, int]:
    return (height + stride - 1) // stride, (width + stride - 1) // stride
