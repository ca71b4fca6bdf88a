"""SSD's targets for SSD300's 8,732 anchors."""

import numpy as np
from harness import framework
from harness.boxes import KINDS
from harness.cases import COMPOSED, Case, Target, arrays, call, compare, function, numpy_reference

from frcnn import kernels, ops, reference
from frcnn.check import workloads as w

TARGETS = (Target(50, ("reference",)), Target(50, ("numpy",)))


def case(batch, count, kind, classes, *targets, without=()):
    def make(rng):
        boxes = KINDS[kind](rng, batch * count).reshape(batch, count, 4)
        boxes *= 300 / boxes.max()
        ids = rng.integers(classes or 20, size=(batch, count), dtype=np.int32)
        preds = w.normal(rng, batch, 8732, classes + 1) if classes else None
        inputs = (kernels.ssd_default_boxes(), preds, boxes, ids)
        return call("ssd_targets", *inputs, negative_mining_ratio=3 if classes else -1)

    name = (
        f"SSD targets, {batch} × {count} {kind}, {f'{classes} classes' if classes else 'no mining'}"
    )
    return Case(name, make, targets, without)


def numpy_matches(corners, boxes):
    """Each anchor's box or -1, and its best IoU. Anchors run along rows, where NumPy is quick."""
    (x1, y1, x2, y2), (left, top, right, bottom) = corners, boxes.T[..., None]
    shared = np.maximum(np.minimum(x2, right) - np.maximum(x1, left), 0)
    shared *= np.maximum(np.minimum(y2, bottom) - np.maximum(y1, top), 0)
    ious = shared / ((x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared)
    best, best_box, peaks = ious.max(axis=0), ious.argmax(axis=0), ious.max(axis=1)
    matches = np.where((best >= 0.5) | (best >= peaks[best_box]), best_box, -1)
    for _ in boxes:
        box = peaks.argmax()
        anchor = ious[box].argmax()
        matches[anchor] = box
        stale = ious[:, anchor] == peaks
        ious[box] = ious[:, anchor] = -1
        peaks[stale] = ious[stale].max(axis=1)
    return matches, best


def numpy(anchors, preds, gt_boxes, gt_ids, negative_mining_ratio):
    """NumPy tuned for these inputs, and so quicker than `frcnn.reference`."""
    corners = reference.center_to_corner(anchors)
    classes = np.full((len(gt_ids), len(anchors)), 0 if preds is None else -1, np.int32)
    targets, masks = np.zeros((2, *classes.shape, 4), np.float32)
    for image, (boxes, ids) in enumerate(zip(gt_boxes, gt_ids)):
        matches, best = numpy_matches(corners.T.copy(), boxes)
        rows = np.flatnonzero(matches >= 0)
        classes[image, rows], masks[image, rows] = ids[matches[rows]] + 1, 1
        targets[image, rows] = reference.encode_boxes(
            corners[rows], boxes[matches[rows]], stds=(0.1, 0.1, 0.2, 0.2)
        )
        if preds is not None:
            logits = preds[image].T.copy()
            logits -= logits.max(axis=0)
            ease = logits[0] - np.log(np.exp(logits).sum(axis=0))
            ease[(matches >= 0) | (best >= 0.5)] = np.inf
            quota = min(negative_mining_ratio * len(rows), np.isfinite(ease).sum())
            classes[image, np.argpartition(ease, quota)[:quota]] = 0
    return classes, targets, masks


def mindspore(given):
    if given.args[1] is not None:
        return framework.stage(given)

    def targets(anchors, boxes, ids):
        return ops.ssd_targets(anchors, None, boxes, ids, negative_mining_ratio=-1)

    return framework.Program(targets, (given.args[0], *given.args[2:]))


test_ssd_targets = compare(
    [
        case(1, 8, "COCO", 0),
        case(32, 8, "scattered", 20, *TARGETS),
        case(32, 40, "COCO", 80, *TARGETS, without=COMPOSED),
    ],
    {
        "arrays": arrays,
        **framework.composed(mindspore),
        "numpy": function(numpy),
        "reference": numpy_reference,
    },
)
