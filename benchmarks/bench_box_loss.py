"""IoU losses, alone and with the gradient of the boxes."""

import mindspore as ms
from harness import framework, peers
from harness.cases import Case, Entry, Target, call, compare, with_forward

from frcnn import ops
from frcnn.check import workloads as w

NAMES = {"giou": "generalized", "diou": "distance", "ciou": "complete"}


def case(count, mode, backward):
    def make(rng):
        if backward:
            return call("box_loss_backward", w.normal(rng, count), *w.paired(rng, count), mode=mode)
        return call("box_loss", *w.paired(rng, count), mode=mode)

    name = f"{mode} loss{' and gradient' * backward}, {count:,} pairs"
    digest = (lambda result, _: result[0]) if backward else (lambda result, _: result)
    return Case(name, make, (Target(10, ("torchvision",)),), digest=digest)


def mindspore(given):
    if given.op == "box_loss":
        return framework.stage(given)
    mode = given.kwargs["mode"]

    def loss(weights, boxes, targets):
        return (ops.box_loss(boxes, targets, mode=mode) * weights).sum()

    return framework.Program(ms.value_and_grad(loss, 1), given.args, lambda result: result[1:])


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    loss = getattr(vision.ops, f"{NAMES[given.kwargs['mode']]}_box_iou_loss")
    *grad, boxes, targets = map(torch.from_numpy, given.args)
    if not grad:
        return Entry(lambda: loss(boxes, targets))
    boxes.requires_grad_()
    return Entry(lambda: torch.autograd.grad(loss(boxes, targets), boxes, grad))


test_box_loss = compare(
    [
        case(count, mode, backward)
        for count, mode in ((100, "giou"), (8400, "giou"), (8400, "ciou"), (134_400, "ciou"))
        for backward in (False, True)
    ],
    {"arrays": with_forward, **framework.composed(mindspore), "torchvision": torchvision},
)
