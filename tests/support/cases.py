"""The calls that every back end must answer as the reference does.

`CASES` maps a name such as "nms-ties-700" to a function that makes the call. Sizes lie around the
vector widths and the points where a kernel changes its method. `HOSTILE` calls hold NaN, infinite,
huge, subnormal and inverted values.
"""

import zlib
from functools import partial
from itertools import product

import numpy as np

from frcnn import reference
from frcnn.check import workloads as w
from frcnn.check.agreement import disagreement
from frcnn.check.workloads import Call
from frcnn.spec import OPS

CASES, HOSTILE = {}, {}
SMALL = (96, 160)
MODES = ("aligned", "legacy", "inclusive")
CODER = {"means": (0.1, -0.1, 0.2, 0.0), "stds": (0.1, 0.1, 0.2, 0.2)}
OTHER_CODER = {"means": (0.05, -0.1, 0.15, -0.2), "stds": (0.3, 0.4, 0.5, 0.6)}
OTHER_RULE = {"pos_iou": 0.55, "neg_iou": 0.2, "min_pos_iou": 0.1}
RPN = {"pos_iou": 0.7, "neg_iou": 0.3, "min_pos_iou": 0.3}
ODD_VALUES = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e19, 5e6, -4e6, 1e-42, 0.0, -0.0, -7.0]


def register(op, build, *variants, into=CASES):
    """Adds a case for each variant. `build(rng, *variant)` gives the args and kwargs."""
    for variant in variants:
        name = "-".join([op, *(str(v).replace(" ", "") for v in variant)])
        into[name] = partial(_make, op, build, name, variant)


def register_options(op, build, variant, **options):
    """Adds a case with options that `build` leaves alone. See options.py for why."""

    def with_options(rng, _, *variant):
        args, kwargs = build(rng, *variant)
        return args, kwargs | options

    register(op, with_options, ("options", *variant))


class Update(Call):
    """A call of an op that works in place. It works on copies, which are then its result."""

    def on(self, face):
        copies = tuple(array.copy() for array in self.args)
        Call(self.op, copies, self.kwargs).on(face)
        return copies


def _make(op, build, name, variant):
    kind = Update if op.endswith("_update") else Call
    return kind(op, *build(np.random.default_rng(zlib.crc32(name.encode())), *variant))


def names(*ops, of=CASES):
    return [name for name in of if name.split("-")[0] in ops]


def comparable(name, of=CASES):
    """The case, less any odd values in what it sums: the result would depend on their order."""
    call = (HOSTILE.get(name) or of[name])()
    if name not in HOSTILE or not OPS[call.op].tolerance.sums:
        return call
    return call._replace(args=(_tamed(call.args[0]), *call.args[1:]))


def _tamed(maps):
    return list(map(_tamed, maps)) if isinstance(maps, list) else np.nan_to_num(maps).clip(-9, 9)


def assert_agrees(got, call):
    problem = disagreement(got, call.on(reference), call.op)
    assert problem is None, problem


def is_exact(call):
    """Whether every instruction set must give the same bits. Long sums may fuse multiply-adds."""
    return not OPS[call.op].tolerance.sums


def assert_same_bits(got, expected):
    pairs = zip(got, expected) if isinstance(expected, tuple) else [(got, expected)]
    for a, b in pairs:
        np.testing.assert_array_equal(a, b, strict=True)


def spoil(rng, array, share=0.1):
    odd = rng.choice(np.array(ODD_VALUES, np.float32), array.shape)
    return np.where(rng.random(array.shape) < share, odd, array)


def spoiled(build):
    """`build`, with odd values in its float arrays. RoIs keep their image index."""

    def one(rng, value):
        if isinstance(value, list) and isinstance(value[0], np.ndarray):
            return [spoil(rng, level) for level in value]
        if not isinstance(value, np.ndarray) or value.dtype != np.float32:
            return value
        result = spoil(rng, value)
        if value.ndim == 2 and value.shape[1] == 5:
            result[:, 0] = value[:, 0]
        return result

    def wrapper(rng, *variant):
        args, kwargs = build(rng, *variant)
        return tuple(one(rng, value) for value in args), kwargs

    return wrapper


def iou(rng, n, m, mode="iou", offset=0, dtype="float32"):
    a, b = np.split(w.clustered(rng, n + m).astype(dtype), [n])
    return (a, b), {"mode": mode, "offset": offset}


register("box_iou", iou, (0, 3), (3, 0), (1, 1), (5, 15), (4, 16), (3, 17), (2, 513), (70, 1100))
register("box_iou", iou, (257, 1), (300, 3), (1001, 10), (290, 47), (700, 128))
register("box_iou", iou, *product([261], [7, 64], ["iou", "iof", "giou"], [0, 1]))
register("box_iou", iou, (300, 5, "iou", 1, "float16"), (9, 530, "giou", 0, "float16"))
register("box_iou", spoiled(iou), *product([300], [9, 70], ["iou", "iof", "giou"]), into=HOSTILE)


def encode(rng, n, offset=0, dtype="float32"):
    boxes = [w.scattered(rng, n).astype(dtype) for _ in range(2)]
    return tuple(boxes), {**CODER, "offset": offset}


def decode(rng, n, offset=0, dtype="float32", max_shape=None):
    args = (w.scattered(rng, n).astype(dtype), w.normal(rng, n, 4, scale=8).astype(dtype))
    return args, {**CODER, "offset": offset, "max_shape": max_shape}


for op, build in (("encode_boxes", encode), ("decode_boxes", decode)):
    register(op, build, (0,), (1,), (15,), (16, 1), (17, 1), (9001,), (67, 1, "float16"))
    register(op, spoiled(build), (333,), into=HOSTILE)
register_options("decode_boxes", decode, (40, 1, "float32", (700, 900)), wh_ratio_clip=0.3)
register("decode_boxes", decode, (99, 0, "float32", (700, 900)), (99, 1, "float32", (700, 900)))


def with_gradient(build):
    """The arguments of decoding's backward, from those that `build` makes for decoding."""

    def wrapper(rng, *variant):
        (anchors, deltas), options = build(rng, *variant)
        grad = rng.normal(size=deltas.shape) * (rng.random(deltas.shape) < 0.7)
        return (grad.astype(deltas.dtype), anchors, deltas), options | {"wh_ratio_clip": 0.15}

    return wrapper


decode_backward = with_gradient(decode)
register("decode_boxes_backward", decode_backward, (0,), (1,), (17, 1), (9001,), (67, 1, "float16"))
register(
    "decode_boxes_backward", decode_backward, *product([99], [0, 1], ["float32"], [(700, 900)])
)
register(
    "decode_boxes_backward", spoiled(decode_backward), (333, 0, "float32", (700, 900)), into=HOSTILE
)


def nms_boxes(rng, kind, n):
    if kind == "ties":  # Whole numbers give many equal scores, equal boxes and IoUs of exactly 1/2.
        near = rng.integers(0, 12, (n, 2))
        boxes = np.hstack([near, near + rng.integers(0, 5, (n, 2))])
        return boxes.astype(np.float32), rng.integers(-3, 3, n).astype(np.float32)
    if kind == "unit":
        return w.clustered(rng, n) / 1280 - 0.5, w.scores(rng, n)
    if kind == "outliers":
        scale = np.where(rng.random((n, 1)) < 0.01, 1e12, 1).astype(np.float32)
        return w.clustered(rng, n) * scale, w.scores(rng, n)
    return getattr(w, kind)(rng, n), w.scores(rng, n)


def nms(rng, kind, n, threshold=0.5, classes=0, max_output=None, offset=0, dtype="float32"):
    boxes, scores = (x.astype(dtype) for x in nms_boxes(rng, kind, n))
    ids = rng.integers(-1, classes - 1, n) if classes else None
    return (boxes, scores, threshold), {"classes": ids, "max_output": max_output, "offset": offset}


def nms_with_mask(rng, kind, n, threshold=0.5, dtype="float32"):
    return (np.column_stack(nms_boxes(rng, kind, n)).astype(dtype), threshold), {}


register("nms", nms, *product(["clustered"], [0, 1, 16, 17, 65, 385, 2100]))
register("nms", nms, *product(["scattered", "ties", "unit", "outliers"], [90, 900], [0, 0.5, 0.9]))
register("nms", nms, ("scattered", 1700, 0.8), ("outliers", 1700, 0.95), ("scattered", 1600, 1))
register("nms", spoiled(nms), ("scattered", 2500, 0.7, 1), ("ties", 2500, 0, 1), into=HOSTILE)
register("nms", nms, ("clustered", 500, 1), ("ties", 700, 0.5, 0, None, 1))
register(
    "nms", nms, *product(["clustered", "ties"], [1500], [0.5], [0, 2, 300], [None, 0, 20, 450])
)
register("nms", nms, ("clustered", 600, 0.5, 0, None, 0, "float16"))
register("nms", spoiled(nms), *product(["clustered"], [80, 900], [0, 0.5], [0, 3]), into=HOSTILE)
register("nms_with_mask", nms_with_mask, *product(["clustered", "ties"], [0, 1, 63, 64, 65, 1000]))
register(
    "nms_with_mask", nms_with_mask, ("clustered", 300, 0.7, "float16"), ("scattered", 3000, 0.1)
)
register("nms_with_mask", spoiled(nms_with_mask), ("clustered", 70), ("ties", 700), into=HOSTILE)


def base_anchors(rng, size, offset, rounded, center):
    return (size, [1, 8, 12.5], [0.5, 1, 2]), {
        "offset": offset,
        "rounded": rounded,
        "center": center,
    }


def grid_anchors(rng, count, shape, stride, dtype="float32"):
    return ((w.scattered(rng, count) - 300).astype(dtype), shape, stride), {}


register("base_anchors", base_anchors, *product([9, 16], [0, 1], [False, True], [None, (3, 4.5)]))
register(
    "grid_anchors", grid_anchors, (3, (0, 4), 8), (0, (2, 2), 8), (1, (1, 1), 16), (3, (7, 5), 4)
)
register("grid_anchors", grid_anchors, (9, (50, 83), (8, 10.5)), (3, (6, 7), 16, "float16"))
register("grid_anchors", spoiled(grid_anchors), (9, (3, 5), 8), into=HOSTILE)


def check_valid(rng, n, dtype="float32"):
    boxes = (w.scattered(rng, n) - 40).round().astype(dtype)
    return (boxes, np.array([300, 500, 2], np.float32)), {}


def random_choice(rng, shape, share, count, batched=False):
    return (rng.random(shape) < share, count, (7, -3)), {"batched": batched}


register("check_valid", check_valid, (0,), (1,), (17,), (20000,), (100, "float16"))
register("check_valid", spoiled(check_valid), (300,), into=HOSTILE)
register("random_choice", random_choice, *product([(0,), (15,), (30001,)], [0, 0.01, 1], [1, 256]))
register("random_choice", random_choice, ((5, 6, 7), 0.5, 20), ((3, 999), 0.4, 64, True))
register("random_choice", random_choice, ((2, 9, 4), 0.5, 30, True), ((5000,), 0.9, 3000))


def loose_rois(rng, count, batch, size):
    """RoIs of every size, some partly or wholly outside the picture and some inverted."""
    rois = w.rois(rng, count, batch, size)
    rois[::3, 1:] += rng.normal(0, size[0] / 2, rois[::3, 1:].shape)
    rois[1::7, 1:] = [-30, -20, 2 * size[1], 1.2 * size[0]]
    return rng.permutation(rois)


def roi_align(rng, channels, count, size=7, ratio=2, mode="aligned", dtype="float32"):
    features = w.normal(rng, 2, channels, 23, 41).astype(dtype)
    sampling = {"spatial_scale": 0.25, "sampling_ratio": ratio, "mode": mode}
    return (features, loose_rois(rng, count, 2, SMALL), size), sampling


def pyramid(
    rng, channels, count, channels_last, levels=4, ratio=2, offset=0, dtype="float32", size=(7, 5)
):
    shapes = [
        (2, *hw, channels) if channels_last else (2, channels, *hw) for hw in w.level_shapes(SMALL)
    ]
    rois = loose_rois(rng, count, 2, SMALL)
    rois[2::5, 0] = -1
    features = [w.normal(rng, *shape).astype(dtype) for shape in shapes[:levels]]
    return (features, rois, size), {
        "spatial_scales": tuple(1 / stride for stride in w.STRIDES[:levels]),
        "finest_scale": 6.0,
        "sampling_ratio": ratio,
        "mode": MODES[2 * offset],
        "offset": offset,
        "channels_last": channels_last,
    }


def backward(op, build):
    def wrapper(rng, *variant):
        (features, rois, size), kwargs = build(rng, *variant)
        pooled = getattr(reference, op)(features, rois, size, **kwargs)
        shape = [x.shape for x in features] if isinstance(features, list) else features.shape
        return (w.normal(rng, *pooled.shape).astype(pooled.dtype), rois, shape), kwargs

    return wrapper


for op, build in (
    ("roi_align", roi_align),
    ("roi_align_backward", backward("roi_align", roi_align)),
):
    register(op, build, (4, 0), (0, 3), (1, 9), (3, 9), (16, 1), (17, 20), (40, 60))
    register(op, build, *product([5], [24], [1, (3, 11), 14], [0, 1, 3], MODES))
    register(op, build, (5, 24, 3, -1), (5, 24, 3, -2, "inclusive"))
    register(op, build, (1, 9, (20, 18), 0, "legacy", "float16"), (3, 9, (33, 2), 2))
    register(op, build, (19, 12, 7, 2, "inclusive", "float16"), (2, 12, 4, 0, "legacy", "float16"))
    register(op, spoiled(build), *product([1, 18], [60], [3], [0, 2], MODES), into=HOSTILE)
for op, build in (
    ("pyramid_roi_align", pyramid),
    ("pyramid_roi_align_backward", backward("pyramid_roi_align", pyramid)),
):
    register(op, build, (2, 12, True, 2, 1, 1, "float32", (2, 3)))
    register(op, build, *product([3, 20, 144], [0, 40], [False, True]))
    register(
        op, build, (8, 30, False, 1), (8, 30, True, 5, 0, 1), (20, 30, True, 3, 2, 1, "float16")
    )
    register(op, spoiled(build), (18, 60, False), (18, 60, True, 4, 0), into=HOSTILE)


def truth(rng, batch, count):
    """Ground truth with padding, crowds and a repeated box."""
    boxes, labels = w.ground_truth(rng, batch, count, SMALL, classes=300)
    boxes = (boxes * [1, 1, 1.2, 1.3]).round().astype(np.float32)
    labels[:, 2::5], labels[:, 3::7] = 0, -1
    boxes[:, 4:5] = boxes[:, :1]
    return boxes, labels


def assign(rng, n, count, batch=0, claim="last", min_pos_iou=0.3, offset=0):
    boxes, labels = truth(rng, batch or 1, count)
    anchors = w.anchors(SMALL, offset)[:n]
    kwargs = {**RPN, "min_pos_iou": min_pos_iou, "claim": claim, "offset": offset}
    if not batch:
        return (anchors, boxes[0]), kwargs
    valid = rng.random((batch, len(anchors))) < 0.9
    return (anchors, boxes), {**kwargs, "gt_labels": labels, "valid": valid}


def rpn_targets(rng, batch, count, border=0.0, claim="last", offset=1, num_samples=64):
    sizes = w.image_sizes(batch, SMALL) - np.arange(batch, dtype=np.float32)[:, None] * 9
    args = (w.anchors(SMALL, offset), *truth(rng, batch, count), sizes, 5)
    quota = {"num_samples": num_samples, "max_positive": 16}
    return args, {**quota, "allowed_border": border, "claim": claim, "offset": offset}


def sample_rois(rng, batch, n, count, offset=1, min_pos_iou=0.5):
    boxes, labels = truth(rng, batch, count)
    objects = [np.vstack([own, w.scattered(rng, 9, SMALL)]) for own in boxes]
    proposals = np.stack([w.around(rng, own, n, 0.15) for own in objects])
    args = (proposals, rng.random((batch, n)) < 0.9, boxes, labels, (1, 2))
    return args, {
        "num_samples": 64,
        "max_positive": 16,
        "offset": offset,
        "min_pos_iou": min_pos_iou,
    }


register("rpn_targets", rpn_targets, (0, 3))
register_options("rpn_targets", rpn_targets, (1, 3), num_samples=0, max_positive=0)
register_options("sample_rois", sample_rois, (1, 9, 3), num_samples=0, max_positive=0)
register_options("assign_boxes", assign, (3000, 30, 1, "best", 0.1, 1), **OTHER_RULE)
register_options(
    "rpn_targets",
    rpn_targets,
    (1, 60, 8.0, "best", 1, 300),
    **OTHER_RULE,
    **OTHER_CODER,
    max_positive=140,
)
register_options(
    "sample_rois",
    sample_rois,
    (1, 60, 40),
    **OTHER_RULE,
    **OTHER_CODER,
    claim="best",
    max_positive=50,
)
register(
    "assign_boxes", assign, (0, 3), (100, 0), (1, 1), (63, 2), (65, 17), (9999, 8), (9999, 300)
)
register(
    "assign_boxes", assign, *product([9999], [20], [2], ["last", "best"], [0, 0.3, np.inf], [0, 1])
)
register(
    "assign_boxes",
    spoiled(assign),
    *product([9999], [40], [2], ["last", "best"], [0]),
    into=HOSTILE,
)
register(
    "rpn_targets", rpn_targets, (1, 0), (1, 1), (3, 40), (2, 9, 8.0), (2, 9, np.inf, "best", 0)
)
register("rpn_targets", rpn_targets, (2, 12, 0.0, "last", 1, 5000))
register("rpn_targets", spoiled(rpn_targets), (3, 40), (2, 40, np.inf), into=HOSTILE)
register(
    "sample_rois",
    sample_rois,
    (1, 0, 4),
    (2, 100, 0),
    (1, 20, 2),
    (3, 600, 30),
    (2, 300, 9, 0, np.inf),
)
register("sample_rois", spoiled(sample_rois), (3, 300, 30), into=HOSTILE)


def proposals(rng, batch, pre_nms, max_output, channels_last=False, offset=1, kind="float32"):
    size = (192, 320) if pre_nms > 500 else SMALL
    scores, deltas = w.rpn_outputs(rng, batch, size)
    if kind == "ties":
        scores = [level.round() for level in scores]
    if kind == "-inf":
        scores = [np.where(level < -1, -np.inf, level) for level in scores]
    if kind == "empty":
        scores, deltas = ([x[0], x[0][:, :, :0], *x[1:]] for x in (scores, deltas))
    if kind == "float16":
        scores, deltas = ([level.astype(kind) for level in levels] for levels in (scores, deltas))
    if channels_last:
        scores, deltas = (
            [level.transpose(0, 2, 3, 1).copy() for level in x] for x in (scores, deltas)
        )
    sizes = w.image_sizes(batch, size) - np.arange(batch, dtype=np.float32)[:, None] * 30
    limits = {"pre_nms": pre_nms, "max_output": max_output, "min_size": 9.0 * (1 - offset)}
    kwargs = {**limits, "channels_last": channels_last, "offset": offset}
    return (scores, deltas, w.anchors(size, offset), sizes), kwargs


def detections(rng, batch, n, classes, threshold=0.05, max_output=100, offset=1, kind="float32"):
    logits, deltas, boxes = w.head_outputs(rng, batch, n, classes, SMALL)
    if kind == "background":
        deltas = np.concatenate([w.normal(rng, batch, n, 4), deltas], axis=-1)
    if kind == "ties":
        logits[:] = logits[:, :1]
    if kind == "float16":
        logits, deltas = logits.astype(kind), deltas.astype(kind)
    args = (logits, deltas, boxes, rng.random((batch, n)) < 0.9, w.image_sizes(batch, SMALL))
    limits = {
        "score_threshold": threshold,
        "max_output": max_output,
        "min_size": 3.0 * (1 - offset),
    }
    return args, {**limits, "offset": offset}


DECODING = {**OTHER_CODER, "wh_ratio_clip": 0.8, "iou_threshold": 0.35}
register_options("proposals", proposals, (1, 60, 50, True), **DECODING, min_size=20.0)
register_options("detections", detections, (1, 90, 2, 0.2, 30), **DECODING, min_size=6.0)
register("proposals", proposals, (0, 9, 9), (1, 0, 9), (1, 9, 0))
register("proposals", proposals, *product([1], [40], [150], [False], [1], ["-inf", "empty"]))
register("detections", detections, (1, 9, 3, 0.05, 0))
register("proposals", proposals, (1, 1, 1), (2, 100, 700), (1, 600, 500), (2, 600, 900, True, 0))
register("proposals", proposals, *product([2], [80, 600], [200], [False], [1], ["ties", "float16"]))
register("proposals", spoiled(proposals), (3, 600, 300), (3, 100, 300, True), into=HOSTILE)
register("detections", detections, (1, 0, 3), (1, 1, 1), (2, 300, 1), (2, 200, 15), (1, 150, 16))
register("detections", detections, (1, 130, 80), (1, 40, 1203), (2, 200, 5, 0.0, 400, 0))
register(
    "detections",
    detections,
    *product([2], [140], [4], [0.05], [30], [0], ["background", "ties", "float16"]),
)


def odd_sizes(build):
    """`build` for five images, whose sizes are its last argument."""

    def wrapper(rng, _, *variant):
        args, kwargs = build(rng, 5, *variant)
        sizes = np.float32([[np.inf, 90], [1e19, 3e38], [np.nan, 90], [-7, 90], [0, -np.inf]])
        return (*args[:-1], sizes), kwargs

    return wrapper


register("proposals", odd_sizes(spoiled(proposals)), ("sizes", 20, 50), into=HOSTILE)
register("detections", odd_sizes(spoiled(detections)), ("sizes", 40, 2), into=HOSTILE)
register("detections", spoiled(detections), (3, 200, 3), (2, 60, 20, 0.0), into=HOSTILE)
