"""One call of each op, at sizes that a detector meets and that MindSpore finishes in a second."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from frcnn import reference
from frcnn.check import workloads as w
from frcnn.check.workloads import Call


def _call(op: str, *args: Any, **kwargs: Any) -> Call:
    return Call(op, args, kwargs)


def trials() -> Iterator[tuple[str, Call]]:
    """Each call with a few words on its size."""
    rng = np.random.default_rng(0)
    anchors, sizes = w.anchors(), w.image_sizes(1)
    count, truth = len(anchors), w.ground_truth(rng, 1, 16)
    boxes, deltas = w.scattered(rng, count), w.normal(rng, count, 4, scale=0.2)
    every = f"{count:,} anchors"

    yield f"{count:,} × 16", _call("box_iou", truth[0][0], anchors, offset=1)
    yield every, _call("encode_boxes", anchors, boxes, offset=1)
    yield every, _call("decode_boxes", anchors, deltas, max_shape=w.PICTURE, offset=1)
    yield every, _call("decode_boxes_backward", deltas[::-1].copy(), anchors, deltas, offset=1)
    rows = np.column_stack([w.clustered(rng, 2000), w.scores(rng, 2000)])
    yield "2,000 boxes", _call("nms_with_mask", rows, 0.7)
    yield "192 × 320 × 3", _call("grid_anchors", w.cell_anchors(4), (192, 320), 4)
    yield every, _call("check_valid", anchors, np.array([*w.PICTURE, 1], np.float32))
    yield f"256 of {count:,}", _call("random_choice", rng.random(count) < 0.9, 256, 0)

    maps = [w.normal(rng, 1, 64, *shape) for shape in w.level_shapes()[:4]]
    rois, pooled = w.rois(rng, 512, 1), "512 RoIs, 64 channels"
    sampling = {"spatial_scale": 1 / 8, "mode": "inclusive"}
    yield pooled, _call("roi_align", maps[1], rois, 7, **sampling)
    grad = w.normal(rng, 512, 64, 7, 7)
    yield pooled, _call("roi_align_backward", grad, rois, maps[1].shape, **sampling)

    rule = {"pos_iou": 0.7, "neg_iou": 0.3, "min_pos_iou": 0.3}
    yield f"{count:,} × 16", _call("assign_boxes", anchors, truth[0][0], **rule, offset=1)
    yield f"{count:,} × 16", _call("rpn_targets", anchors, *truth, sizes, 0, offset=1)
    yield every, _call("proposals", *w.rpn_outputs(rng, 1), anchors, sizes, offset=1)
    proposed, valid = w.around(rng, truth[0][0], 2000, 0.3)[None], np.ones((1, 2000), bool)
    yield "2,000 × 16", _call("sample_rois", proposed, valid, *truth, 0, offset=1)
    scales = tuple(1 / stride for stride in w.STRIDES[:4])
    yield pooled, _call("pyramid_roi_align", maps, rois, 7, spatial_scales=scales, mode="inclusive")
    head = w.head_outputs(rng, 1, 1000, 20)
    yield "1,000 × 20 classes", _call("detections", *head, valid[:, :1000], sizes, offset=1)
    defaults, ssd_truth = reference.ssd_default_boxes(), w.ground_truth(rng, 4, 8, (300, 300), 20)
    scores = w.normal(rng, 4, len(defaults), 21)
    yield "4 × 8,732", _call("ssd_targets", defaults, scores, ssd_truth[0], ssd_truth[1] - 1)

    yolo = w.yolo_head(rng, 1, 16, 80, (640, 640))
    yield "8,400 × 16", _call("task_aligned_assign", *w.as_task_aligned(yolo))
    yield "8,400 × 16", _call("simota_assign", *yolo)
    turned, ranks = w.rotated(rng, 500).astype(np.float32), w.scores(rng, 500)
    yield "500 × 100", _call("rotated_iou", turned, turned[:100])
    yield "500 boxes", _call("rotated_nms", turned, ranks, 0.3)
    yield "100 of 500 boxes", _call("rotated_nms_padded", turned, ranks, 0.3, max_output=100)
    yield "8,400 pairs", _call("box_loss", *w.paired(rng, 8400), mode="ciou")
    labels = rng.integers(0, 21, scores.shape[:2], np.int32)
    yield "4 × 8,732 × 21", _call("focal_loss", scores, labels)
    yield "2,100 × 10 classes", _call("dense_detections", *w.dense_outputs(rng, 1, 2100, 10))
