"""The region proposal network."""

import numpy as np

from frcnn import kernels, ops
from frcnn.models import either
from frcnn.models.config import STRIDES
from frcnn.models.glue import Values, constant, detached, is_array, is_symbolic, table
from frcnn.models.layers import Convolution, Part, Setup
from frcnn.models.losses import box_loss, objectness_loss

Boxes = tuple[tuple[float, ...], ...]

_NEIGHBOURS = tuple((x, y, x, y) for y in (-1, 0, 1) for x in (-1, 0, 1))


class RegionProposalNetwork(Part):
    """Scores and refines a grid of anchors on each level, with one head for all levels."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.config = config = setup.config
        self.channels_last = setup.native
        self.per_cell = len(config.anchor_scales) * len(config.anchor_ratios)
        channels = config.pyramid_channels
        self.hidden = Convolution(setup, channels, channels, 3, relu=True, std=0.01)
        self.score = Convolution(setup, channels, self.per_cell, 1, std=0.01)
        self.box = Convolution(setup, channels, 4 * self.per_cell, 1, std=0.01)

        centred = config.anchor_grid == "centre"
        self.base_anchors = tuple(
            _as_tuples(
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
        )
        self.base_cells = tuple(((0, 0, stride, stride),) * self.per_cell for stride in STRIDES)

    def construct(self, x: Values) -> tuple[Values, Values]:
        """The head: a logit and four deltas for each anchor of a map, or of 3×3 windows."""
        x = self.hidden(x)
        return self.score(x), self.box(x)

    def anchors(self, height: int, width: int, like: Values) -> Values:
        """All anchors (N, 4) of a picture, in the order level, y, x, anchor."""
        stretched = self.config.anchor_grid == "corner"
        return _grids(is_array(like), self.base_anchors, height, width, stretched)

    def propose(
        self, levels: list[Values], anchors: Values, limits: Values, training: bool
    ) -> tuple[Values, Values]:
        """The best boxes (B, P, 4), and which of them are not padding. They get no gradient."""
        config = self.config
        outputs = [self.construct(detached(level, anchors)) for level in levels]
        found = either.proposals(
            [detached(scores, anchors) for scores, _ in outputs],
            [detached(deltas, anchors) for _, deltas in outputs],
            anchors,
            limits,
            pre_nms=config.train_pre_nms if training else config.test_pre_nms,
            max_output=config.train_proposals if training else config.test_proposals,
            iou_threshold=config.proposal_iou,
            min_size=config.proposal_min_size,
            stds=config.rpn_stds,
            offset=config.offset,
            channels_last=self.channels_last,
        )
        return found[0], found[2]  # An export warns of a result that is unpacked to `_`.

    def sample(
        self, anchors: Values, image_sizes: Values, boxes: Values, labels: Values, seed: Values
    ) -> tuple[Values, Values, Values]:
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
        levels: list[Values],
        height: int,
        width: int,
        indices: Values,
        labels: Values,
        targets: Values,
    ) -> tuple[Values, Values]:
        """The objectness and box losses of the sampled anchors.

        They depend only on the 3×3 window round each of those anchors. So the head runs again on
        the windows, and its backward pass costs a few hundred cells instead of the whole pyramid.
        """
        indices = indices.reshape(-1).clip(0, None)
        cells = _grids(is_array(indices), self.base_cells, height, width, False)[indices]
        windows = self._windows(levels, height, width, cells.reshape(len(labels), -1, 1, 4))
        logits, deltas = self.construct(windows)
        anchor, labels = indices % self.per_cell, labels.reshape(-1)
        return (
            objectness_loss(logits, anchor, labels),
            box_loss(deltas, anchor, targets.reshape(-1, 4), labels, self.config.rpn_beta),
        )

    def _windows(self, levels: list[Values], height: int, width: int, cells: Values) -> Values:
        """A row of features for each of the cells (B, S, 1, 4) and its eight neighbours.

        ROIAlign does the gathering. A RoI that covers one cell has its only sample on the cell's
        centre, and its size selects the cell's level. Outside the map the features are zero.
        """
        batch, count = cells.shape[:2]
        boxes = cells + constant(_NEIGHBOURS, cells) * (cells[..., 2:3] - cells[..., :1])
        boxes = boxes.reshape(batch, count * 9, 4)
        corners = boxes[..., :2]
        inside = either.logical_and(
            corners >= constant((0, 0), cells), corners < constant((width, height), cells)
        )
        features = either.pyramid_roi_align(
            levels,
            either.as_rois(boxes, inside.all(2)),
            1,
            spatial_scales=tuple([1 / stride for stride in STRIDES]),
            finest_scale=0.75 * STRIDES[0],
            sampling_ratio=1,
            channels_last=self.channels_last,
        )
        if not self.channels_last:
            features = features.reshape(batch * count, 9, -1).transpose(0, 2, 1)
        return features.reshape(batch * count, -1)


def _as_tuples(boxes: np.ndarray) -> Boxes:
    return tuple(map(tuple, boxes.tolist()))


@table
def _grids(bases: tuple[Boxes, ...], height: Values, width: Values, stretched: bool) -> np.ndarray:
    """Each level's base boxes on each of its cells, which are a stride apart unless `stretched`."""
    grids, grid_anchors = [], (height.ops if is_symbolic(height) else kernels).grid_anchors
    for base, stride in zip(bases, STRIDES):
        rows, columns = (height + stride - 1) // stride, (width + stride - 1) // stride
        spacing = (height // rows, width // columns) if stretched else (stride, stride)
        grids.append(grid_anchors(np.array(base, np.float32), (rows, columns), spacing))
    return np.concatenate(grids)
