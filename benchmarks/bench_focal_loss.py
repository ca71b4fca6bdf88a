"""Focal loss, alone and with its gradient. torchvision's one-hot array is made beforehand."""

import mindspore as ms
import numpy as np
from harness import framework, peers
from harness.cases import COMPOSED, Case, Entry, Target, call, compare, with_forward

from frcnn import ops
from frcnn.check import workloads as w


def case(count, classes, gamma, backward):
    def make(rng):
        labels = rng.integers(1, classes + 1, count, np.int32) * (rng.random(count) < 0.02)
        inputs = w.normal(rng, count, classes, scale=2) - 4, labels
        if backward:
            return call("focal_loss_backward", w.normal(rng, count), *inputs, gamma=gamma)
        return call("focal_loss", *inputs, gamma=gamma)

    name = f"focal loss{' and gradient' * backward}, {count:,} × {classes}, gamma {gamma}"
    return Case(name, make, (Target(10, ("torchvision",)),), COMPOSED * (count * classes > 10**6))


def mindspore(given):
    if given.op == "focal_loss":
        return framework.stage(given)
    gamma = given.kwargs["gamma"]

    def loss(weights, logits, labels):
        return (ops.focal_loss(logits, labels, gamma=gamma) * weights).sum()

    return framework.Program(ms.value_and_grad(loss, 1), given.args, lambda result: result[1])


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    *grad, logits, labels = map(torch.from_numpy, given.args)
    hot = (labels[:, None] == torch.arange(1, logits.shape[1] + 1)).float()

    def loss():
        return vision.ops.sigmoid_focal_loss(logits, hot, **given.kwargs).sum(1)

    if not grad:
        return Entry(loss)
    logits.requires_grad_()
    return Entry(lambda: torch.autograd.grad(loss(), logits, grad)[0])


SIZES = ((100, 20, 2), (25_200, 1, 2), (8400, 80, 1.5), (1917, 81, 2), (67_995, 81, 2))
test_focal_loss = compare(
    [case(*size, backward) for size in SIZES for backward in (False, True)],
    {"arrays": with_forward, **framework.composed(mindspore), "torchvision": torchvision},
)
