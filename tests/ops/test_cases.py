"""The shared cases through MindSpore: native, composed, and over the stock primitives."""

import numpy as np
import pytest
from support.cases import CASES, HOSTILE, assert_agrees, assert_same_bits, comparable, names
from support.ops import STAGES
from support.options import arrays_in
from support.tensors import through_ops

from frcnn import kernels
from frcnn.check.workloads import Call
from frcnn.ops import backend, functions

OPS = [op for op in functions.__all__ if op != "base_anchors" and not op.endswith("_update")]


@pytest.mark.parametrize(
    "name", [name for name in names(*STAGES, of=CASES | HOSTILE) if "1203" not in name]
)
def test_composed_in_pynative(name):
    call = comparable(name)
    for array in arrays_in(call.args):
        if array.dtype == np.float32:  # MindSpore's operators take subnormals for zero.
            array[np.abs(array) < 1e-38] *= 0
    with backend.use("composed"):
        assert_agrees(through_ops(call), call)


@pytest.mark.parametrize(
    "name",
    [
        *(f"box_iou-261-7-{mode}-{offset}" for mode in ("iou", "iof", "giou") for offset in (0, 1)),
        *(f"box_iou-261-7-{mode}-{offset}" for mode in ("diou", "ciou") for offset in (0, 1)),
        "encode_boxes-15",
        "encode_boxes-17-1",
        "decode_boxes-17-1",
        "decode_boxes-99-0-float32-(700,900)",
        "decode_boxes-99-1-float32-(700,900)",
        "nms_with_mask-clustered-1000",
        "grid_anchors-9-(50,83)-(8,10.5)",
        "check_valid-20000",
        *(f"roi_align-5-24-(3,11)-3-{mode}" for mode in ("aligned", "legacy", "inclusive")),
        "assign_boxes-9999-20-2-last-0.3-1",
        "proposals-1-600-500",
        "detections-2-200-15",
    ],
)
def test_stock_baseline_means_the_same(name):
    call = CASES[name]()
    with backend.use("stock"):
        assert_agrees(through_ops(call), call)


@pytest.mark.parametrize("name", names(*OPS, of=CASES | HOSTILE))
def test_pynative_gives_the_bits_of_the_array_api(name):
    call = (CASES | HOSTILE)[name]()
    assert_same_bits(through_ops(call), call.on(kernels))


def test_subnormals_survive_mindspores_threads(mode):
    boxes = np.tile(np.float32([0, 0, 1e-21, 1e-21]), (600, 1))
    assert (through_ops(Call("box_iou", (boxes, boxes), {})) == 1).all()
