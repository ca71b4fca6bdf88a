"""The AKG kernels in graph mode, as one more column in the rows of their ops."""

from functools import partial

import bench_anchors
import bench_box_coder
import bench_iou
import pytest
from harness import framework
from harness.cases import compare

import frcnn.ops


@pytest.fixture(autouse=True)
def elsewhere(tmp_path_factory, monkeypatch):
    """AKG writes its kernels and logs to the working directory."""
    monkeypatch.chdir(tmp_path_factory.getbasetemp())


def akg(build):
    return {"akg": lambda given: framework.running(build(given), graph=True, backend="akg")}


test_iou = compare(bench_iou.CASES, akg(partial(bench_iou.mindspore, frcnn.ops)))
test_encode = compare(
    bench_box_coder.ENCODE_CASES, akg(partial(bench_box_coder.mindspore_encode, frcnn.ops))
)
test_decode = compare(
    bench_box_coder.DECODE_CASES, akg(partial(bench_box_coder.mindspore_decode, frcnn.ops))
)
test_anchors = compare(bench_anchors.CASES, akg(bench_anchors.mindspore))
