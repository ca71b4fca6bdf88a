"""The best 100 detections from a box head's outputs for 1,000 proposals."""

import numpy as np
from harness import framework, peers
from harness.cases import COMPOSED, Case, Entry, Target, arrays, call, compare, numpy_reference

from frcnn.check import workloads as w
from frcnn.reference.arrays import padded

MIN_SIZE = 1e-2  # torchvision's


def case(classes, without=()):
    def make(rng):
        logits, deltas, proposals = w.head_outputs(rng, 1, 1000, classes)
        deltas = np.dstack([w.normal(rng, 1, 1000, 4), deltas])  # torchvision's background box
        inputs = (logits, deltas, proposals, np.ones((1, 1000), bool), w.image_sizes(1))
        return call("detections", *inputs, min_size=MIN_SIZE)

    name = f"detections, {classes:,} class{'es' * (classes > 1)}"
    return Case(name, make, (Target(10, ("torchvision",)),), without)


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    heads = vision.models.detection.roi_heads.RoIHeads(
        None, None, None, 0.5, 0.5, 512, 0.25, None, 0.05, 0.5, 100
    )
    logits, deltas, proposals = (torch.from_numpy(x[0]) for x in given.args[:3])

    @torch.inference_mode()
    def run():
        return heads.postprocess_detections(logits, deltas, [proposals], [w.PICTURE])

    return Entry(run, lambda result: [padded(part, 100)[None] for [part] in result])


test_detections = compare(
    [case(1), case(3), case(80), case(1203, without=COMPOSED)],
    {
        "arrays": arrays,
        **framework.composed(framework.stage),
        "reference": numpy_reference,
        "torchvision": torchvision,
    },
)
