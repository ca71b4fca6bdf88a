"""SSD's training targets, as a chain of their parts."""

import numpy as np
from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array, Four
from frcnn.reference import ssd_parts as parts
from frcnn.reference.arrays import as_floats, as_rows, quiet
from frcnn.reference.assign import has_area
from frcnn.reference.iou import box_iou


@quiet
def ssd_targets(
    anchors: ArrayLike,
    cls_preds: ArrayLike | None,
    gt_boxes: ArrayLike,
    gt_ids: ArrayLike,
    *,
    iou_thresh: float = 0.5,
    neg_thresh: float = 0.5,
    negative_mining_ratio: float = 3,
    stds: Four = (0.1, 0.1, 0.2, 0.2),
) -> tuple[Array, Array, Array]:
    corners, gt_boxes = parts.center_to_corner(as_rows(anchors)), as_floats(gt_boxes)
    gt_ids = np.reshape(gt_ids, gt_boxes.shape[:2])
    ious = np.zeros((len(gt_boxes), len(corners), gt_boxes.shape[1]), np.float32)
    in_crowd = np.zeros(ious.shape[:2], bool)
    for image, (boxes, ids) in enumerate(zip(gt_boxes, gt_ids)):
        ious[image][:, ids >= 0] = box_iou(corners, boxes[ids >= 0])
        crowds = boxes[(ids < -1) & has_area(boxes, 0)]
        in_crowd[image] = (box_iou(corners, crowds, mode="iof") > 0.5).any(axis=1)

    matches = parts.match_composite(
        parts.match_bipartite(ious, share_max=False), parts.match_maximum(ious, iou_thresh)
    )
    if cls_preds is not None and negative_mining_ratio > 0:
        best = np.where(in_crowd, np.inf, ious.max(axis=2, initial=0))
        samples = parts.sample_hard_negatives(
            matches, cls_preds, best, ratio=negative_mining_ratio, thresh=neg_thresh
        )
    else:
        samples = np.where(in_crowd & (matches < 0), 0, parts.sample_naive(matches))
    box_targets, box_masks = parts.encode_matches(samples, matches, corners, gt_boxes, stds=stds)
    return parts.encode_classes(samples, matches, gt_ids), box_targets, box_masks
