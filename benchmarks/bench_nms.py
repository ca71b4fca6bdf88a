"""Greedy NMS from unsorted boxes. In MindSpore it is NMSWithMask, which also sorts the rows."""

from dataclasses import replace

import numpy as np
from harness import framework, peers
from harness.boxes import KINDS
from harness.cases import (
    MINDSPORE,
    OVERHEAD,
    STOCK,
    Case,
    Entry,
    Target,
    arrays,
    call,
    compare,
    function,
)

from frcnn.check import workloads as w

QUADRATIC = ("numpy", *STOCK, "scalar", "torchvision", "onnxruntime")


def case(n, kind, threshold, *targets, without=()):
    def make(rng):
        return call("nms", KINDS[kind](rng, n), w.scores(rng, n), threshold)

    return Case(f"NMS {n:,} {kind} at {threshold}", make, targets, without)


def changing(same):
    """On one input, a branch predictor learns a few thousand decisions by heart."""
    return replace(same, name=f"{same.name}, new boxes each call", without=MINDSPORE, turns=32)


def class_case(n, classes):
    def make(rng):
        ids = rng.integers(classes, size=n)
        return call("nms", w.clustered(rng, n), w.scores(rng, n), 0.5, classes=ids)

    return Case(f"NMS {n:,} in {classes:,} classes", make)


def numpy(boxes, scores, threshold):
    order = np.argsort(-scores)
    x1, y1, x2, y2 = boxes[order].T.copy()
    areas, alive = (x2 - x1) * (y2 - y1), np.ones(len(order), bool)
    for i in range(len(order)):
        if alive[i]:
            rest = slice(i + 1, None)
            shared = np.maximum(np.minimum(x2[i], x2[rest]) - np.maximum(x1[i], x1[rest]), 0)
            shared *= np.maximum(np.minimum(y2[i], y2[rest]) - np.maximum(y1[i], y1[rest]), 0)
            alive[rest] &= shared / (areas[i] + areas[rest] - shared) <= threshold
    return order[alive]


def class_by_class(nms):
    def run(boxes, scores, threshold, classes):
        order = np.argsort(classes)
        groups = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
        keep = np.concatenate([own[nms(boxes[own], scores[own], threshold)] for own in groups])
        return keep[np.argsort(-scores[keep])]

    return function(run)


def mindspore(ops, given):
    boxes, scores, threshold = given.args
    rows = np.column_stack([boxes, scores])
    return framework.Program(
        ops.NMSWithMask(threshold), (rows,), lambda outputs: np.argsort(-scores)[outputs[2]]
    )


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    *inputs, threshold = (*given.args[:2], *given.kwargs.values(), given.args[2])
    tensors = [torch.from_numpy(x) for x in inputs]
    nms = vision.ops.batched_nms if given.kwargs else vision.ops.nms
    return Entry(lambda: nms(*tensors, threshold))


def graph(given):
    boxes, scores, threshold = given.args
    inputs = {"boxes": boxes[None], "scores": scores[None, None]}
    body = f"""
        limit = Constant<value = int64[1] {{{len(boxes)}}}>()
        threshold = Constant<value = float[1] {{{threshold}}}>()
        y = NonMaxSuppression(boxes, scores, limit, threshold)
    """
    return peers.onnx_model(body, inputs, "int64"), inputs, lambda rows: rows[:, 2]


test_nms = compare(
    [
        case(8, "clustered", 0.7, *OVERHEAD),
        case(100, "clustered", 0.5),
        case(1000, "COCO", 0.5, Target(3)),
        changing(case(1000, "COCO", 0.5)),
        case(2000, "clustered", 0.7, Target(3)),
        changing(case(2000, "clustered", 0.7, Target(3))),
        case(1000, "clustered", 0.7, Target(3)),
        case(1000, "scattered", 0.5, Target(3)),
        case(2000, "scattered", 0.7, Target(3)),
        case(3000, "clustered", 0.5, Target(3)),
        case(3000, "scattered", 0.7, Target(3)),
        case(20_000, "clustered", 0.7, Target(6)),
        case(20_000, "COCO", 0.5, without=STOCK),
        case(
            20_000, "scattered", 0.7, Target(6), without=("numpy", *STOCK, "scalar", "onnxruntime")
        ),
        case(25_000, "clustered", 0.7, Target(6), without=QUADRATIC),
        case(25_000, "scattered", 0.5, Target(6), without=QUADRATIC),
        case(100_000, "clustered", 0.7, without=QUADRATIC),
        case(200_000, "scattered", 0.7, without=(*QUADRATIC, "openvino")),
        case(40_000, "spread", 0.5, without=QUADRATIC),
        case(400_000, "spread", 0.5, without=(*QUADRATIC, "openvino")),
    ],
    {
        "arrays": arrays,
        **framework.swapped(mindspore),
        "numpy": function(numpy),
        "scalar": peers.scalar,
        "torchvision": torchvision,
        **peers.runtimes(graph),
    },
)
test_nms_by_class = compare(
    [class_case(5000, 80), class_case(30_000, 1200)],
    {
        "arrays": arrays,
        "numpy": class_by_class(numpy),
        "scalar": lambda given: class_by_class(peers.loops().nms)(given),
        "torchvision": torchvision,
    },
)
