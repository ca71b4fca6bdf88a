"""Arguments in any usual form give one result, and bad ones an error that names the cause."""

import inspect

import numpy as np
import pytest
from support.cases import CASES, RPN, assert_same_bits, names

from frcnn import kernels, reference

BOXES = np.float32([[0, 0, 10, 10], [5, 0, 15, 10], [1, 2, 3, 4]])
MAP, ROIS = np.ones((1, 2, 5, 5), np.float32), np.float32([[0, 1, 1, 3, 3]])
OPS = sorted({name.split("-")[0] for name in CASES})


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        memoryview,
        np.ma.array,
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: tuple(x),
        *(lambda x, kind=kind: x.astype(kind) for kind in ("f8", ">f4", "i8", "i2", "u1", "f2")),
    ],
)
def test_other_forms_are_converted(form):
    same = BOXES.astype(np.result_type(np.asarray(form(BOXES)).dtype, np.float32))
    assert_same_bits(kernels.box_iou(form(BOXES), BOXES), kernels.box_iou(same, same))


def test_options_may_be_lists_arrays_and_numpy_scalars():
    expected = kernels.decode_boxes(BOXES, BOXES, stds=(1, 1, 2, 2), max_shape=(9, 9), offset=1)
    got = kernels.decode_boxes(
        BOXES, BOXES, stds=np.array([1, 1, 2, 2]), max_shape=[9, 9], offset=np.int8(1)
    )
    assert_same_bits(got, expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda k: k.box_iou(BOXES, BOXES[:, :3]),
            ValueError,
            r"b must have shape \(any, 4\), got \(3, 3\)",
        ),
        (lambda k: k.box_iou(BOXES[0], BOXES), ValueError, r"a must have shape .* got \(4,\)"),
        (
            lambda k: k.box_iou(None, BOXES),
            TypeError,
            "a must hold real numbers, got object in NoneType",
        ),
        (lambda k: k.box_iou([["1"] * 4], BOXES), TypeError, "a must hold real numbers"),
        (
            lambda k: k.box_iou(BOXES * 1j, BOXES),
            TypeError,
            "a must hold real numbers, got complex64",
        ),
        (
            lambda k: k.box_iou([[1, 2, 3, 4], [1]], BOXES),
            ValueError,
            "a is not a rectangular array",
        ),
        (
            lambda k: k.box_iou(BOXES, BOXES, mode="IoU"),
            ValueError,
            "mode must be one of 'iou'.* got 'IoU'",
        ),
        (
            lambda k: k.box_iou(BOXES, BOXES, offset=0.5),
            ValueError,
            "offset must be a whole number, got 0.5",
        ),
        (lambda k: k.encode_boxes(BOXES, BOXES[:2]), ValueError, r"boxes must have shape \(3, 4\)"),
        (
            lambda k: k.encode_boxes(BOXES, BOXES, stds=(1, 0, 1, 1)),
            ValueError,
            "stds must not be zero",
        ),
        (
            lambda k: k.encode_boxes(BOXES, BOXES, means=(0, 0)),
            ValueError,
            "means must be 4 numbers",
        ),
        (
            lambda k: k.decode_boxes(BOXES, BOXES, wh_ratio_clip=0),
            ValueError,
            "wh_ratio_clip must be",
        ),
        (
            lambda k: k.decode_boxes(BOXES, BOXES, max_shape=(5, 5, 3)),
            ValueError,
            "max_shape must be 2 numbers",
        ),
        (
            lambda k: k.nms(BOXES, [1, 2], 0.5),
            ValueError,
            r"scores must have shape \(3,\), got \(2,\)",
        ),
        (
            lambda k: k.nms(BOXES, [1, 2, 3], np.nan),
            ValueError,
            "iou_threshold must be from 0 to 1, got nan",
        ),
        (
            lambda k: k.nms(BOXES, [1, 2, 3], "0.5"),
            TypeError,
            "iou_threshold must be a number, got '0.5'",
        ),
        (
            lambda k: k.nms(BOXES, [1, 2, 3], 0.5, classes=[0, 1.5, 2]),
            ValueError,
            "classes must hold whole numbers.* 1.5",
        ),
        (lambda k: k.nms(BOXES, [1, 2, 3], 0.5, max_output=-1), ValueError, "max_output must be"),
        (
            lambda k: k.base_anchors(4, [8], [0]),
            ValueError,
            "ratios must be positive and finite, got 0",
        ),
        (
            lambda k: k.grid_anchors(BOXES, (10**6, 10**6), 4),
            ValueError,
            "more than 2147483647 anchors",
        ),
        (lambda k: k.random_choice([True], 1, 0.5), TypeError, "seed must be an integer"),
        (
            lambda k: k.random_choice([True], 1, 0, batched=True),
            ValueError,
            "mask needs at least 2 dimensions",
        ),
        (
            lambda k: k.roi_align(MAP, ROIS[:, 1:], 2),
            ValueError,
            r"rois must have shape \(any, 5\)",
        ),
        (
            lambda k: k.roi_align(MAP, ROIS, 0),
            ValueError,
            "output_size must be from 1 to 4096, got 0",
        ),
        (
            lambda k: k.roi_align(MAP, ROIS, 2, sampling_ratio=10**9),
            ValueError,
            "sampling_ratio must be",
        ),
        (
            lambda k: k.roi_align_backward(MAP, ROIS, (1, 3, 5, 5)),
            ValueError,
            r"feature_shape must have shape \(any, 2, any, any\)",
        ),
        (
            lambda k: k.roi_align_backward(MAP, ROIS, (1, 2, -5, 5)),
            ValueError,
            "feature_shape must be a shape",
        ),
        (
            lambda k: k.roi_align_backward(MAP, ROIS, (1, 2, 4 * 10**6, 4 * 10**6)),
            ValueError,
            "too large",
        ),
        (
            lambda k: k.pyramid_roi_align([], ROIS, 2, spatial_scales=[]),
            ValueError,
            "number of levels",
        ),
        (
            lambda k: k.pyramid_roi_align([MAP] * 2, ROIS, 2, spatial_scales=[1]),
            ValueError,
            "spatial_scales must be 2 numbers",
        ),
        (
            lambda k: k.pyramid_roi_align([MAP] * 2, ROIS, 2, spatial_scales=1),
            ValueError,
            "spatial_scales must list one number for each level",
        ),
        (
            lambda k: k.assign_boxes(BOXES, BOXES, **{**RPN, "neg_iou": 0.9}),
            ValueError,
            "neg_iou must not be above pos_iou",
        ),
        (
            lambda k: k.rpn_targets(BOXES, BOXES, [1] * 3, [[9, 9]], 0),
            ValueError,
            r"gt_boxes must have shape \(any, any, 4\)",
        ),
        (
            lambda k: k.sample_rois([BOXES], [[1] * 3], [BOXES], [[1] * 3], 0, num_samples=8),
            ValueError,
            "max_positive must be from 0 to 8, got 128",
        ),
        (
            lambda k: k.proposals([MAP], [MAP], BOXES, [[9, 9]]),
            ValueError,
            r"deltas must have shape \(1, 8, 5, 5\)",
        ),
        (
            lambda k: k.proposals([MAP], [MAP.repeat(4, 1)], BOXES, [[9, 9]]),
            ValueError,
            r"anchors must have shape \(50, 4\)",
        ),
        (
            lambda k: k.detections([BOXES], [BOXES], [BOXES], [[1] * 3], [[9, 9]]),
            ValueError,
            "deltas must have 12 or 16 columns, got 4",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(kernels)


@pytest.mark.parametrize("op", OPS)
def test_wrong_shapes_never_crash_and_inputs_never_change(op):
    call = CASES[names(op)[-1]]()
    copies = [np.copy(x) if isinstance(x, np.ndarray) else x for x in call.args]
    refused = 0
    for position, value in enumerate(call.args):
        if not isinstance(value, np.ndarray):
            continue
        changes = [value[None], value[..., :0], value[:0], value[1:], value[..., 1:], value.flat[0]]
        for changed in changes:
            try:
                call._replace(args=(*call.args[:position], changed, *call.args[position + 1 :])).on(
                    kernels
                )
            except ValueError:
                refused += 1
        np.testing.assert_array_equal(value, copies[position])
    any_shape = op in ("sample_naive", "sum_of_squares")
    assert refused or any_shape or not any(isinstance(value, np.ndarray) for value in call.args)


@pytest.mark.parametrize("name", reference.__all__)
def test_the_reference_has_the_same_signature(name):
    assert inspect.signature(getattr(reference, name)) == inspect.signature(getattr(kernels, name))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((BOXES,), {}, "missing 1 required positional argument: 'b'"),
        ((BOXES, BOXES, "iou", 0, 0), {}, "positional arguments but 5 were given"),
        ((BOXES, BOXES), {"ofset": 1}, "unexpected keyword argument 'ofset'"),
        ((BOXES, BOXES), {"a": BOXES}, "multiple values for argument 'a'"),
    ],
)
def test_a_call_that_does_not_fit_the_signature(args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        kernels.box_iou(*args, **kwargs)
