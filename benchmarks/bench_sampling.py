"""RPN targets and RoI sampling. Samples are random, so each is held to the rule instead."""

import numpy as np
from harness import framework, peers
from harness.boxes import coco_pictures, exclusive
from harness.cases import Case, Entry, Target, arrays, call, compare, numpy_reference

from frcnn import kernels
from frcnn.check import workloads as w

SEED, ROI_STDS = np.int32([7, 1]), (0.1, 0.1, 0.2, 0.2)
TORCHVISION_RULE = {"min_pos_iou": 0.0, "claim": "best", "allowed_border": np.inf}


def rpn_counts(result, given):
    anchors, gt_boxes, gt_labels, *_ = given.args
    rule = {"pos_iou": 0.7, "neg_iou": 0.3, "min_pos_iou": 0.0, "claim": "best", "offset": 1}
    counts = []
    for rows, labels, deltas, boxes, kinds in zip(*result, gt_boxes, gt_labels):
        assigned = kernels.assign_boxes(anchors, boxes, gt_labels=kinds, **rule)
        positives, negatives = rows[labels == 1], rows[labels == 0]
        assert (assigned[positives] >= 0).all() and (assigned[negatives] == -1).all()
        decoded = kernels.decode_boxes(anchors[positives], deltas[labels == 1], offset=1)
        np.testing.assert_allclose(decoded, boxes[assigned[positives]], atol=0.01)
        counts.append([len(set(positives)), len(set(negatives))])
    return counts


def rpn_case(count):
    def make(rng):
        objects = coco_pictures(2, count).round(), np.ones((2, count), np.int32)
        inputs = w.anchors(), *objects, w.image_sizes(2), SEED
        return call("rpn_targets", *inputs, offset=1, **TORCHVISION_RULE)

    name = f"RPN targets, 2 COCO photos of {count} objects"
    return Case(name, make, (Target(50, ("torchvision",)),), (), rpn_counts)


def loop_rpn(given):
    """The classic anchor target layer, with its assignment and encoding as compiled loops."""
    loops, rng = peers.loops(), np.random.default_rng(0)
    anchors, images = given.args[:2]

    def one(boxes):
        assigned = loops.assign_boxes(anchors, boxes, 0.7, 0.3, 0, "best", 1)
        positives = rng.permutation(np.flatnonzero(assigned >= 0))[:128]
        negatives = rng.choice(np.flatnonzero(assigned == -1), 256 - len(positives), replace=False)
        rows = np.concatenate([positives, negatives])
        return (
            rows,
            assigned[rows] >= 0,
            loops.encode_boxes(anchors[rows], boxes[assigned[rows].clip(0)], 1),
        )

    return Entry(lambda: [*map(one, images)], lambda results: zip(*results))


def torchvision_rpn(given):
    torch, vision = peers.torch_and_vision()
    anchors, boxes = (torch.from_numpy(exclusive(x)) for x in given.args[:2])
    rpn = vision.models.detection.rpn.RegionProposalNetwork(
        None, None, 0.7, 0.3, 256, 0.5, {}, {}, 0.7
    )
    grids, targets = [anchors] * len(boxes), [{"boxes": own} for own in boxes]

    def run():
        labels, matched = rpn.assign_targets_to_anchors(grids, targets)
        return *rpn.fg_bg_sampler(labels), rpn.box_coder.encode(matched, grids)

    def read(result):
        images = []
        for positive, negative, deltas in zip(*result):
            rows = np.flatnonzero(positive | negative)
            images.append((rows, positive.numpy()[rows], deltas.numpy()[rows]))
        return zip(*images)

    return Entry(run, read)


def roi_counts(result, given):
    counts = []
    for rois, labels, deltas, boxes, kinds in zip(*result, *given.args[2:4]):
        boxes, kinds, positive = boxes[kinds > 0], kinds[kinds > 0], labels > 0
        ious = kernels.box_iou(rois, boxes, offset=1)
        decoded = kernels.decode_boxes(rois, deltas, stds=ROI_STDS, offset=1)
        right = (
            (ious >= 0.5) & (kernels.box_iou(decoded, boxes) > 0.999) & (labels[:, None] == kinds)
        )
        assert right[positive].any(axis=1).all() and (ious[labels == 0] < 0.5).all()
        counts.append([positive.sum(), (labels == 0).sum()])
    return counts


def roi_case(count):
    def make(rng):
        boxes, labels = w.ground_truth(rng, 2, count)
        boxes = boxes.round()  # Whole numbers, so that every library finds the same ties.
        near = np.stack([w.around(rng, own, 500, 0.15) for own in boxes])
        proposals = np.hstack([near, w.ground_truth(rng, 2, 1500)[0]]).round()
        return call(
            "sample_rois", proposals, np.ones((2, 2000), bool), boxes, labels, SEED, offset=1
        )

    return Case(f"RoI sampling, 2 × 2,000, {count} boxes", make, digest=roi_counts)


def torchvision_rois(given):
    torch, vision = peers.torch_and_vision()
    heads = vision.models.detection.roi_heads.RoIHeads(
        None, None, None, 0.5, 0.5, 512, 0.25, None, 0.05, 0.5, 100
    )
    proposals = list(torch.from_numpy(exclusive(given.args[0])))
    targets = [
        {
            "boxes": torch.tensor(exclusive(boxes[kinds > 0])),
            "labels": torch.tensor(kinds[kinds > 0]).long(),
        }
        for boxes, kinds in zip(*given.args[2:4])
    ]

    def read(result):
        rois, _, labels, deltas = (np.stack(part) for part in result)
        return rois - [0, 0, 1, 1], labels, deltas

    return Entry(lambda: heads.select_training_samples(proposals, targets), read)


COMMON = {"arrays": arrays, **framework.composed(framework.stage), "reference": numpy_reference}
test_rpn_targets = compare(
    [rpn_case(7), rpn_case(20)],  # A COCO photo has 7 objects on average.
    {**COMMON, "scalar": loop_rpn, "torchvision": torchvision_rpn},
)
test_sample_rois = compare(
    [roi_case(10), roi_case(100)], {**COMMON, "torchvision": torchvision_rois}
)
