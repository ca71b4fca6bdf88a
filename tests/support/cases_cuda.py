"""Calls that cross the limits of the CUDA kernels' tiles, chunks and batches."""

from functools import partial
from itertools import product

import numpy as np

from frcnn import workloads as w
from support import cases, cases_ssd
from support.cases import backward

OPS = (
    *("box_iou", "encode_boxes", "decode_boxes", "nms", "nms_with_mask", "grid_anchors"),
    *("check_valid", "random_choice", "roi_align", "roi_align_backward", "pyramid_roi_align"),
    *("pyramid_roi_align_backward", "assign_boxes", "rpn_targets", "sample_rois", "proposals"),
    *("detections", "ssd_targets"),
)
LARGE, FULL = {}, {}  # The second is too slow to emulate at every run.
register = partial(cases.register, into=LARGE)


def example(op):
    """One ordinary shared call of the op."""
    usual = [cases.CASES[name]() for name in cases.names(op) if "float16" not in name]
    return usual[-1]


def chain(rng, n):
    """Each box overlaps only its neighbours, so each decision hangs on the one before."""
    left = np.arange(n, dtype=np.float32)
    return (np.column_stack([left, 0 * left, left + 4, 0 * left + 1]), -left, 0.5), {}


def wide_classes(rng, n):
    """Classes that differ only in their upper half, and two that fall in one group."""
    args, kwargs = cases.nms(rng, "clustered", n)
    ids = rng.choice([*range(-20, 20), *(i << 32 for i in range(1, 20)), 0x514E28B7], n)
    return args, {**kwargs, "classes": ids}


register("box_iou", cases.iou, (33, 1028), (9, 1024), (2100, 4), (19, 127), (70, 129), (9, 2051))
register("nms", cases.nms, *product(["clustered"], [1024, 1025, 2048, 2049]))
register("nms", cases.nms, ("scattered", 4200, 0.3), ("ties", 4200, 0.5, 3))
register("nms", cases.nms, ("clustered", 33000, 0.3, 0, 150), ("clustered", 8200, 0.5, 30, 8192))
register("nms", cases.spoiled(cases.nms), ("clustered", 8300, 0.1, 600))
register("nms", chain, (2200,))
register("nms", wide_classes, (8200,))
register("nms_with_mask", cases.nms_with_mask, ("clustered", 2500))
register("random_choice", cases.random_choice, ((40000,), 0.9, 17000), ((3, 9000), 0.3, 900, True))


def rpn_outputs(rng, kind, pre_nms, max_output=300):
    (scores, deltas, *rest), kwargs = cases.proposals(rng, 1, max(pre_nms, 600), max_output)
    if kind == "equal":
        scores = [np.zeros_like(level) for level in scores]
    if kind == "empty":
        scores, deltas = ([*levels, levels[0][:, :, :0]] for levels in (scores, deltas))
    return (scores, deltas, *rest), {**kwargs, "pre_nms": pre_nms}


register("proposals", rpn_outputs, ("equal", 100), ("empty", 50), ("plain", 0), ("plain", 9, 0))
register("proposals", rpn_outputs, ("plain", 2300, 4000))


def many_anchors(rng, batch, count):
    (_, *rest), kwargs = cases.rpn_targets(rng, batch, count)
    return (w.anchors((128, 192)), *rest), kwargs


register("rpn_targets", many_anchors, (2, 70))
register("sample_rois", cases.sample_rois, (2, 4500, 40))
register("detections", cases.detections, (1, 420, 80, 0.0, 700), (2, 700, 2, 0.01, 300))
register("detections", cases.detections, (1, 50, 3, 0.05, 0))
register("ssd_targets", cases_ssd.ssd, (1, 40, 1100, 2))


def long_rois(rng, ratio, size):
    """Bins of up to 100 pixels, and RoIs that reach millions of pixels off the map."""
    rois = [[0, 3, 1, 290, 8], [0, -3e6, 2, 4e6, 7], [0, 280, 9, 5, 0], [0, -900, -1e5, 150, 3e4]]
    sampling = {"sampling_ratio": ratio, "mode": "aligned"}
    return (w.normal(rng, 1, 2, 11, 300), np.array(rois, np.float32), size), sampling


for op, wrap in (("roi_align", lambda _, build: build), ("roi_align_backward", backward)):
    register(op, wrap("roi_align", cases.roi_align), (260, 5), (1, 600, 2), (3, 4, (17, 9), -2))
    register(op, wrap("roi_align", long_rois), (0, 3), (-2, (1, 9)), (20, 2))


def full_pyramid(rng, channels_last):
    features = [w.normal(rng, 2, 256, *shape) for shape in w.level_shapes()[:4]]
    if channels_last:
        features = [level.transpose(0, 2, 3, 1).copy() for level in features]
    scales = [1 / stride for stride in w.STRIDES[:4]]
    return (features, w.rois(rng, 1024, 2), 7), {
        "spatial_scales": scales,
        "finest_scale": 28,
        "channels_last": channels_last,
    }


register = partial(cases.register, into=FULL)
register("box_iou", cases.iou, (245_520, 128))
register("nms", cases.nms, ("scattered", 100_000, 0.7), ("clustered", 400_000, 0.5))
register("nms", cases.nms, ("clustered", 30_000, 0.5, 1200), ("scattered", 600_000, 0.5, 2000))
register("detections", cases.detections, (2, 1000, 1203, 0.0, 300))
register("ssd_targets", cases_ssd.ssd, (32, 8732, 50, 80))
for op, wrap in (
    ("pyramid_roi_align", lambda _, build: build),
    ("pyramid_roi_align_backward", backward),
):
    register(op, wrap("pyramid_roi_align", full_pyramid), (False,), (True,))
