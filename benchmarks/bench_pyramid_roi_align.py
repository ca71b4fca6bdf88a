"""ROIAlign over four NCHW levels of 256 channels. The composed form pools each RoI on all four."""

from functools import partial

import numpy as np
from harness import framework, peers
from harness.boxes import inclusive_rois
from harness.cases import Case, Entry, Target, arrays, call, compare, numpy_reference
from mindspore.ops.operations._grad_ops import ROIAlignGrad

import frcnn.ops
from frcnn.check import workloads as w

SCALES = tuple(1 / stride for stride in w.STRIDES[:4])
OPTIONS = {"spatial_scales": SCALES, "mode": "legacy"}


def case(batch, size, count, *targets, backward=False):
    def make(rng):
        shapes = tuple((batch, 256, *hw) for hw in w.level_shapes(size)[:4])
        rois = w.rois(rng, count, batch, size)
        # Sides up to two thirds of the picture's height, so that the coarse levels have RoIs too.
        rois[:, 3:] = np.minimum(2 * rois[:, 3:] - rois[:, 1:3], size[::-1])
        if backward:
            grad = w.normal(rng, count, 256, 7, 7)
            return call("pyramid_roi_align_backward", grad, rois, shapes, **OPTIONS)
        return call(
            "pyramid_roi_align", [w.normal(rng, *shape) for shape in shapes], rois, 7, **OPTIONS
        )

    name = f"pyramid ROIAlign{' backward' * backward}, {count:,} on {batch} × {size[0]} × {size[1]}"
    return Case(name, make, targets, ("composed_pynative",) if count > 1000 else ())


def mindspore(given):
    def pool(rois, *features):
        return frcnn.ops.pyramid_roi_align(features, rois, 7, spatial_scales=SCALES, mode="legacy")

    return framework.Program(pool, (given.args[1], *given.args[0]))


def mindspore_backward(ops, given):
    """The operators that autodiff calls, without the forward."""
    grad, rois, shapes = given.args
    stock = [ROIAlignGrad(7, 7, scale, 2) for scale in SCALES]

    def own(grad, rois, *features):
        return frcnn.ops.pyramid_roi_align_backward(
            grad, rois, features, spatial_scales=SCALES, mode="legacy"
        )

    def theirs(grad, masks, rois):
        return [stock[i](grad * masks[i], rois[i], shapes[i]) for i in range(4)]

    if ops is frcnn.ops:
        return framework.Program(own, (grad, rois, *[np.zeros(x, np.float32) for x in shapes]))
    sides = np.sqrt(np.prod(rois[:, 3:] - rois[:, 1:3], axis=1))
    masks = np.float32(np.digitize(sides, [112, 224, 448]) == np.arange(4)[:, None])
    by_level = np.stack([inclusive_rois(rois, scale) for scale in SCALES])
    return framework.Program(theirs, (grad, masks[..., None, None, None], by_level))


def multi_scale(features, rois):
    torch, vision = peers.torch_and_vision()
    levels, (batch, _, height, width) = dict(zip("0123", features)), features[0].shape
    boxes = [torch.from_numpy(rois[rois[:, 0] == image, 1:]) for image in range(batch)]
    pool = vision.ops.MultiScaleRoIAlign(list(levels), 7, 2)
    return lambda: pool(levels, boxes, [(4 * height, 4 * width)] * batch)


def torchvision(given):
    torch, _ = peers.torch_and_vision()
    return Entry(multi_scale([torch.from_numpy(x) for x in given.args[0]], given.args[1]))


def torchvision_backward(given):
    torch, _ = peers.torch_and_vision()
    features = [torch.zeros(shape, requires_grad=True) for shape in given.args[2]]
    pooled, grad = multi_scale(features, given.args[1])(), torch.from_numpy(given.args[0])
    return Entry(lambda: torch.autograd.grad(pooled, features, grad, retain_graph=True))


SMALL, LARGE = (2, (256, 320), 256), (2, w.PICTURE, 1024)
test_pyramid_roi_align = compare(
    [case(*SMALL), case(*LARGE, Target(10, ("torchvision",)))],
    {
        "arrays": arrays,
        **framework.composed(mindspore),
        "reference": numpy_reference,
        "torchvision": torchvision,
    },
)
test_pyramid_roi_align_backward = compare(
    [case(*SMALL, backward=True), case(*LARGE, Target(25, ("torchvision",)), backward=True)],
    {
        "arrays": arrays,
        **framework.composed(
            partial(mindspore_backward, frcnn.ops), partial(mindspore_backward, None)
        ),
        "reference": numpy_reference,
        "torchvision": torchvision_backward,
    },
)
