"""ROIAlign and its backward on NCHW features, in the mode that every peer has.

The backward is the operator that each framework's autodiff calls, without the forward.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from harness import framework, peers
from harness.boxes import inclusive_rois
from harness.cases import (
    MINDSPORE,
    OVERHEAD,
    Case,
    Entry,
    Target,
    arrays,
    call,
    compare,
    numpy_reference,
)
from mindspore.ops.operations._grad_ops import ROIAlignGrad

import frcnn.ops
from frcnn import kernels
from frcnn.check import workloads as w

SCALE, RATIO = 1 / 8, 2
NEAR_A_COPY = Target(1 / 1.5, ("copy",))


def case(count, size, shape, *targets, backward=False, scale=SCALE, without=()):
    sampling = {"spatial_scale": scale, "sampling_ratio": RATIO, "mode": "legacy"}

    def make(rng):
        rois = w.rois(rng, count, shape[0], (shape[2] / scale, shape[3] / scale))
        if not backward:
            return call("roi_align", w.normal(rng, *shape), rois, size, **sampling)
        grad = w.normal(rng, count, shape[1], size, size)
        return call("roi_align_backward", grad, rois, shape, **sampling)

    name = f"ROIAlign{' backward' * backward} {count:,} RoIs, {size}×{size}"
    without += () if NEAR_A_COPY in targets else ("copy",)
    return Case(f"{name}, on {'×'.join(map(str, shape))}", make, targets, without)


def crops(size, backward=False):
    """From an RGB picture of 24 megapixels."""
    others = (*MINDSPORE, "reference")
    target = Target(3, ("torchvision",))
    return case(300, size, (1, 3, 4000, 6000), target, backward=backward, scale=1, without=others)


@contextmanager
def copy(given):
    """Moves as many bytes in all as the op's input and output hold, on as many threads."""
    threads = kernels.num_threads()
    source = np.ones(
        (threads, (given.args[0].nbytes + given.on(kernels).nbytes) // 2 // threads), "u1"
    )
    target = source.copy()
    with ThreadPoolExecutor(threads) as pool:
        yield Entry(lambda: list(pool.map(np.copyto, target, source)))


def mindspore(ops, given):
    size = given.args[2]
    return framework.Program(ops.ROIAlign(size, size, SCALE, RATIO, 0), given.args[:2])


def mindspore_backward(ops, given):
    grad, rois, shape = given.args
    stock = ROIAlignGrad(*grad.shape[2:], SCALE, RATIO)

    def own(grad, rois, features):
        return frcnn.ops.roi_align_backward(
            grad, rois, features, spatial_scale=SCALE, sampling_ratio=RATIO, mode="legacy"
        )

    def theirs(grad, rois):
        return stock(grad, rois, shape)

    if ops is frcnn.ops:
        return framework.Program(own, (grad, rois, np.zeros(shape, np.float32)))
    return framework.Program(theirs, (grad, inclusive_rois(rois, SCALE)))


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    features, rois = map(torch.from_numpy, given.args[:2])
    size, scale = given.args[2], given.kwargs["spatial_scale"]
    return Entry(lambda: vision.ops.roi_align(features, rois, size, scale, RATIO))


def torchvision_backward(given):
    torch, vision = peers.torch_and_vision()
    grad, rois = map(torch.from_numpy, given.args[:2])
    features = torch.zeros(given.args[2], requires_grad=True)
    pooled = vision.ops.roi_align(
        features, rois, grad.shape[2], given.kwargs["spatial_scale"], RATIO
    )
    return Entry(lambda: torch.autograd.grad(pooled, features, grad, retain_graph=True)[0])


def graph(given):
    features, rois, size = given.args
    inputs = {"x": features, "rois": rois[:, 1:].copy(), "images": rois[:, 0].astype(np.int64)}
    body = f"""
        y = RoiAlign<output_height = {size}, output_width = {size}, sampling_ratio = {RATIO},
            spatial_scale = {float(given.kwargs["spatial_scale"])},
            coordinate_transformation_mode = "output_half_pixel">(x, rois, images)
    """
    return peers.onnx_model(body, inputs), inputs, np.asarray


LARGE = (2, 256, 96, 160)
COMMON = {"reference": numpy_reference, "scalar": peers.scalar, "copy": copy}
test_roi_align = compare(
    [
        case(8, 2, (1, 4, 16, 16), *OVERHEAD),
        case(10, 7, (1, 256, 96, 160)),
        case(100, 14, (1, 100, 50, 76)),
        case(1000, 7, LARGE, Target(8), NEAR_A_COPY),
        crops(32),
        crops(224),
    ],
    {
        "arrays": arrays,
        **framework.swapped(mindspore),
        **COMMON,
        "torchvision": torchvision,
        **peers.runtimes(graph),
    },
)
test_roi_align_backward = compare(
    [
        case(100, 14, (1, 100, 50, 76), backward=True),
        case(1000, 7, LARGE, Target(25, ("torchvision",)), Target(25), NEAR_A_COPY, backward=True),
        crops(32, backward=True),
        crops(224, backward=True),
    ],
    {
        "arrays": arrays,
        **framework.swapped(mindspore_backward),
        **COMMON,
        "torchvision": torchvision_backward,
    },
)
