"""`frcnn.kernels` on PyTorch's CPU tensors: kinds, types, layouts and memory."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from support import cases
from support.pytorch import arrays_in, examples, moved, to_arrays

from frcnn import kernels
from frcnn.check import workloads as w
from frcnn.kernels import dispatch
from frcnn.spec import OPS

torch = pytest.importorskip("torch")

# The optimiser takes float32 alone, and has a test of its own below.
WITH_CASES = [
    n for n in OPS if cases.names(n) and OPS[n].inputs and "sgd" not in OPS[n].bind.__module__
]
BOXES = w.clustered(np.random.default_rng(0), 40)
SCORES = w.scores(np.random.default_rng(0), 40)


def pooling(dtype=torch.float32, channels=19):
    rng = np.random.default_rng(0)
    features = torch.from_numpy(w.normal(rng, 2, channels, 24, 41)).to(dtype)
    return features, torch.from_numpy(w.rois(rng, 9, 2, (24, 41)))


@pytest.mark.parametrize("op", WITH_CASES)
def test_tensors_give_tensors_with_the_bits_of_arrays(op):
    (call,) = examples(op, 1)
    got = moved(call, torch.tensor).on(kernels)
    assert all(type(x) is torch.Tensor for x in arrays_in(got)) or not arrays_in(call[1:])
    cases.assert_same_bits(to_arrays(got) if arrays_in(call[1:]) else got, call.on(kernels))


@pytest.mark.parametrize("op", WITH_CASES)
def test_every_op_reads_bfloat16_as_the_float32_that_it_is(op):
    def narrow(x):  # Whole numbers up to 256, such as a RoI's image, stay as they are.
        return torch.tensor(x).bfloat16() if x.dtype == "f4" else torch.tensor(x)

    call = moved(examples(op, 1)[0], narrow)
    wide = moved(call, lambda x: x.float() if x.is_floating_point() else x)
    for got, expected in zip(arrays_in(call.on(kernels)), arrays_in(wide.on(kernels))):
        got, expected = torch.as_tensor(got), torch.as_tensor(expected)
        expected = expected.bfloat16() if "roi_align" in op or op == "max_pool_nhwc" else expected
        torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("channels", [1, 19, 150])
@pytest.mark.parametrize("channels_last", [False, True])
def test_bfloat16_features_give_the_float32_result_rounded(target, channels, channels_last):
    features, rois = pooling(torch.bfloat16, channels)
    features[0, 0, 5, 5:8] = torch.tensor([torch.nan, torch.inf, 3e38])
    features = features.permute(0, 2, 3, 1) if channels_last else features
    options = {"spatial_scales": [1], "channels_last": channels_last}

    def same(got, wide):
        torch.testing.assert_close(got, wide.bfloat16(), rtol=0, atol=0, equal_nan=True)

    pooled, wide = (
        kernels.pyramid_roi_align([x], rois, 7, **options) for x in (features, features.float())
    )
    same(pooled, wide)
    (grad,), (wide,) = (
        kernels.pyramid_roi_align_backward(x, rois, [features.shape], **options)
        for x in (pooled, pooled.float())
    )
    same(grad, wide)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("wants_gradient", [False, True])
def test_nothing_is_copied(dtype, wants_gradient):
    features, rois = pooling(dtype)
    features = features.to(memory_format=torch.channels_last).requires_grad_(wants_gradient)
    seen = []

    def kernel(arguments):
        seen.append(arguments["features"][0])
        seen.append(unable_to_convert(arguments))
        return seen[-1]

    unable_to_convert = dispatch._native.kernel("pyramid_roi_align", None, False)
    with mock.patch.dict(dispatch.KERNELS, pyramid_roi_align=kernel):
        levels = [features.permute(0, 2, 3, 1)]
        out = kernels.pyramid_roi_align(levels, rois, 7, spatial_scales=[1], channels_last=True)
    assert [x.ctypes.data for x in seen] == [features.data_ptr(), out.data_ptr()]
    assert out.dtype == dtype


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_any_layout_gives_the_same_result_and_gradient(dtype):
    features, rois = pooling(dtype)

    def result_and_gradient(arrange):
        leaf = features.clone().requires_grad_()
        out = kernels.roi_align(arrange(leaf), rois.T.contiguous().T, 3)
        out.transpose(0, 1).mul_(2).sum().backward()
        return out, leaf.grad

    expected = result_and_gradient(lambda x: x)
    for arrange in (
        lambda x: x.to(memory_format=torch.channels_last),
        lambda x: torch.stack([x, x], -1)[..., 1],
        lambda x: torch.cat([x[0, 0, 0, :1], x.flatten()])[1:].view(x.shape),
    ):
        assert all(map(torch.equal, result_and_gradient(arrange), expected))


def test_one_tensor_among_arrays_and_lists_gives_tensors():
    boxes, scores = torch.tensor(BOXES), torch.tensor(SCORES)
    for other in (BOXES, BOXES.astype("f2").tolist()):
        expected = torch.tensor(kernels.box_iou(other, BOXES))
        assert torch.equal(kernels.box_iou(other, boxes), expected)
        assert torch.equal(kernels.box_iou(boxes, other), expected.T)
    assert torch.equal(kernels.nms(BOXES, scores, 0.5), kernels.nms(boxes, SCORES, 0.5))
    assert type(kernels.match_composite(np.int32([-1]), torch.tensor([3]))) is torch.Tensor
    assert type(kernels.random_choice(SCORES > 0.5, 3, torch.tensor([1, 2]))[0]) is np.ndarray


def test_bad_tensors_are_named():
    boxes = torch.tensor(BOXES)
    with pytest.raises(ValueError, match=r"b must have shape \(any, 4\), got \(40, 3\)"):
        kernels.box_iou(BOXES, boxes[:, :3])
    with pytest.raises(TypeError, match=r"b must be a dense tensor on the CPU .* on meta"):
        kernels.box_iou(boxes, boxes.to("meta"))
    with pytest.raises(TypeError, match=r"a must be a dense tensor .*sparse"):
        kernels.box_iou(boxes.to_sparse(), boxes)
    with pytest.raises(TypeError, match="a must hold real numbers"):
        kernels.box_iou(boxes.cfloat(), boxes)


def test_an_update_in_place_is_neither_lost_nor_unnoticed():
    weights, factors = torch.ones(4, requires_grad=True), [0.5, 0, 0, 1]
    loss = (weights * weights).sum()
    with torch.no_grad():
        kernels.sgd_update(weights, torch.zeros(4), torch.ones(4), factors)
    assert weights.tolist() == [0.5] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="weights must be contiguous"):
        kernels.sgd_update(torch.ones(8)[::2], torch.zeros(4), torch.ones(4), factors)
    with pytest.raises(TypeError, match="weights must be float32"):
        kernels.sgd_update(torch.ones(4).bfloat16(), torch.zeros(4), torch.ones(4), factors)


def test_frcnn_does_not_import_pytorch():
    script = (
        "import sys; from frcnn import kernels; kernels.nms([[0, 0, 1, 1]], [1], 0.5);"
        "assert not {'torch', 'mindspore'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
