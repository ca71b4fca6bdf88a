"""Soft-NMS. Of the peers only OpenVINO has it, and only the Gaussian form."""

import numpy as np
from harness import peers
from harness.boxes import KINDS
from harness.cases import Case, Entry, arrays, call, compare, numpy_reference

from frcnn.check import workloads as w

MIN_SCORE = 0.01


def final_scores(result, given):
    """By box. Rounding may swap two equal scores, or put one on either side of the lowest."""
    scores = np.full(len(given.args[0]), MIN_SCORE, np.float32)
    scores[result[0]] = result[1]
    return scores


def case(n, kind, method, without=()):
    def make(rng):
        options = {"method": method, "sigma": 0.5, "min_score": MIN_SCORE}
        return call("soft_nms", KINDS[kind](rng, n), w.scores(rng, n), 0.3, **options)

    without += ("openvino",) if method == "linear" else ()
    return Case(f"Soft-NMS {n:,} {kind}, {method}", make, (), without, final_scores)


def large(name, odd=None):
    """One odd box should cost nothing."""

    def make(rng):
        boxes = KINDS["spread"](rng, 100_000)
        if odd:
            boxes[0] = np.multiply(odd, [-1, -1, 1, 1])
        return call("soft_nms", boxes, w.scores(rng, 100_000), 0.3, min_score=MIN_SCORE)

    without = ("reference", "scalar", "openvino")
    return Case(f"Soft-NMS 100,000 spread, {name}", make, (), without, final_scores)


def openvino(given):
    runtime, nodes = peers.need("openvino"), peers.need("openvino.opset9")
    inputs = [given.args[0][None], given.args[1][None, None]]
    parameters = [nodes.parameter(x.shape, np.float32) for x in inputs]
    # Its weight is exp(-IoU² / (2 sigma)), and at a threshold of 1 it removes no box outright.
    settings = np.float32([1, MIN_SCORE, given.kwargs["sigma"] / 2])
    constants = map(nodes.constant, [np.int64(len(given.args[0])), *settings])
    node = nodes.non_max_suppression(*parameters, *constants)
    entry = peers.openvino(runtime.Model(node.outputs()[:2], parameters), inputs)
    return Entry(entry.run, lambda outputs: [rows[:, 2] for rows in entry.read(outputs)])


test_soft_nms = compare(
    [
        case(10, "clustered", "gaussian"),
        case(1000, "COCO", "linear"),
        case(2000, "clustered", "linear"),
        case(2000, "clustered", "gaussian"),
        case(10_000, "scattered", "gaussian", ("reference",)),
        large("all ordinary"),
        large("one infinite", np.inf),
        large("one huge", 1e18),
        large("one NaN", np.nan),
    ],
    {"arrays": arrays, "reference": numpy_reference, "scalar": peers.scalar, "openvino": openvino},
)
