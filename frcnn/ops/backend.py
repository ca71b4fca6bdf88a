"""The one place that picks each op's implementation."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import mindspore as ms

from frcnn.kernels import cuda_library
from frcnn.ops.ascend import installation

PRIMITIVES = (
    "box_iou",
    "encode_boxes",
    "decode_boxes",
    "nms_with_mask",
    "grid_anchors",
    "check_valid",
    "random_choice",
    "roi_align",
)
STAGES = (
    "assign_boxes",
    "rpn_targets",
    "proposals",
    "sample_rois",
    "pyramid_roi_align",
    "detections",
    "ssd_targets",
)
AKG_KERNELS = ("box_iou", "encode_boxes", "decode_boxes", "grid_anchors")
ASCEND_KERNELS = (*AKG_KERNELS, "nms_with_mask", "roi_align")
PREFERENCES = ("auto", "composed", "stock", "akg")


class Choice(NamedTuple):
    implementation: str  # "native", or the module in frcnn.ops that has the op.
    reason: str


_BUILT_IN = Choice("native", "a CPU kernel is built in")


def _checked(name: str) -> str:
    if name not in PREFERENCES:
        raise ValueError(f"the back end must be one of {', '.join(PREFERENCES)}; got {name!r}")
    return name


_preference = _checked(os.environ.get("FRCNN_BACKEND") or "auto")


def preference() -> str:
    return _preference


@contextmanager
def use(name: str) -> Iterator[None]:
    """Within the block, runs and compiles ops with another preference than FRCNN_BACKEND.

    "auto" is the fastest form that the device has. "composed" builds the stages from MindSpore ops
    and frcnn's primitives. "stock" does the same with MindSpore's own primitives. "akg" is "auto"
    with the AKG kernels in place of those that they cover. A graph keeps the choices that it was
    compiled with.
    """
    global _preference
    before, _preference = _preference, _checked(name)
    try:
        yield
    finally:
        _preference = before


def device() -> str:
    """ "CPU", "GPU" or "Ascend"."""
    return str(ms.get_current_device().device_target)


def _on_ascend(op: str) -> Choice:
    if op not in ASCEND_KERNELS:
        return Choice("ascend.fallback", "there is no Ascend kernel, so tensor ops stand in")
    if obstacle := installation.obstacle():
        return Choice("ascend.fallback", obstacle)
    return Choice("ascend.primitives", "the Ascend operators are installed")


def choose(op: str) -> Choice:
    if _preference == "auto" and device() == "CPU":  # First, as every small call pays for this.
        return _BUILT_IN
    if _preference == "akg" and op in AKG_KERNELS:
        if device() == "Ascend":
            raise ValueError("the akg back end cannot run on Ascend: MindSpore has no AKG for it")
        return Choice("akg", "the akg back end was asked for")
    if device() == "Ascend" and op in PRIMITIVES:
        asked = Choice("ascend.fallback", "the stock back end was asked for")
        return asked if _preference == "stock" else _on_ascend(op)
    substitute = "composed" if op in STAGES else "stock"
    if _preference in (substitute, "stock"):
        return Choice(substitute, f"the {_preference} back end was asked for")
    if device() == "CPU":
        return _BUILT_IN
    if device() == "GPU":
        usable, text = cuda_library.status()
        return Choice("native" if usable else substitute, f"the CUDA kernels were {text}")
    return Choice(substitute, f"there is no kernel for {device()}")
