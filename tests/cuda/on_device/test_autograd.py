"""PyTorch's autograd over the CUDA kernels. In the emulation, CPU tensors stand in for CUDA's."""

from unittest import mock

import numpy as np
import pytest
from support.cuda import Emulation
from support.pytorch import DIFFERENTIABLE, assert_autograd_gives_the_reference, examples

from frcnn import kernels
from frcnn.check import workloads as w
from frcnn.kernels import cuda_library

RNG = np.random.default_rng(0)
FEATURES, ROIS = w.normal(RNG, 2, 8, 24, 40), w.rois(RNG, 9, 2, (24, 40))
CPU_ONLY = {"convolve", "convolve_nchw", "max_pool_nhwc"}


@pytest.fixture
def any_torch(gpu, request):
    if isinstance(gpu, Emulation):
        with gpu.through(pytest.importorskip("torch")) as torch:
            yield torch
    else:
        yield request.getfixturevalue("torch")


@pytest.fixture
def put(any_torch):
    return lambda array: any_torch.tensor(array).cuda()


@pytest.mark.parametrize("op", sorted(set(DIFFERENTIABLE) - CPU_ONLY))
def test_every_declared_gradient_is_the_references(put, op):
    for call in examples(op, 2):
        with mock.patch.object(cuda_library, "launch", wraps=cuda_library.launch) as launch:
            assert_autograd_gives_the_reference(call, put)
        launched = [args[0].description.split()[0] for args, _ in launch.call_args_list]
        assert launched == [op, f"{op}_backward"]


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_narrow_and_channels_last_features(any_torch, put, kind):
    dtype, rois = getattr(any_torch, kind), put(ROIS)
    narrow = put(FEATURES).to(dtype, memory_format=any_torch.channels_last).requires_grad_()
    wide = narrow.detach().float().contiguous().requires_grad_()
    got, expected = (kernels.roi_align(x, rois, 3) for x in (narrow, wide))
    (got.sum() + expected.sum()).backward()
    assert got.dtype == dtype and got.equal(expected.to(dtype))
    assert narrow.grad.any() and narrow.grad.equal(wide.grad.to(dtype))


def test_ops_without_a_gradient(put):
    boxes = put(ROIS[:, 1:]).requires_grad_()
    keep = kernels.nms(boxes, boxes[:, 0], 0.1)
    assert keep.tolist() == kernels.nms(ROIS[:, 1:], ROIS[:, 1], 0.1).tolist()
    ious = kernels.box_iou(boxes, boxes)
    with pytest.raises(NotImplementedError, match="box_iou has no gradient"):
        ious.sum().backward()


def test_lists_changes_in_place_and_second_derivatives(any_torch, put):
    features, rois = put(FEATURES).requires_grad_(), put(ROIS)
    kernels.roi_align(features, ROIS.tolist(), 2).sum().backward()
    assert features.grad.any()
    out = kernels.roi_align(features, rois, 2)
    (grad,) = any_torch.autograd.grad(out.square().sum(), features, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        grad.sum().backward()
    rois.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_cpu_tensor_among_cuda_tensors_is_named(gpu, torch):
    with pytest.raises(ValueError, match=r"features is a torch.Tensor on the CPU, but"):
        kernels.roi_align(torch.tensor(FEATURES, requires_grad=True), gpu.put(ROIS), 2)


def test_autocast_with_a_gradient_scaler(gpu, torch):
    images, rois = gpu.put(FEATURES).requires_grad_(), gpu.put(ROIS)
    scaler = torch.amp.GradScaler(init_scale=64)
    with torch.autocast("cuda", torch.float16):
        pooled = kernels.roi_align(images @ torch.eye(40, device="cuda"), rois, 2)
        scaler.scale(pooled.sum()).backward()
    assert pooled.dtype == torch.float16
    expected = kernels.roi_align_backward(torch.full_like(pooled, 64), rois, images.shape)
    assert images.grad.equal(expected.float())


def test_a_cuda_graph_captures_forward_and_backward(gpu, torch):
    """Autograd runs the backward in a thread of its own, which must find the forward's stream."""

    def pool(features, rois):
        return kernels.roi_align(features, rois, 2)

    blank = (gpu.put(0 * FEATURES).requires_grad_(), gpu.put(0 * ROIS))
    graphed = torch.cuda.make_graphed_callables(pool, blank)
    features, rois = gpu.put(FEATURES).requires_grad_(), gpu.put(ROIS)
    got, expected = (
        torch.autograd.grad(f(features, rois).square().sum(), features)[0] for f in (graphed, pool)
    )
    assert expected.any() and got.equal(expected)
