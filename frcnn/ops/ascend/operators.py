"""The operators in custom_ops/ascend as MindSpore primitives. They take only tensors."""

from functools import cache
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

# MindSpore allocates the outputs, so it needs the shapes that op_host infers too.
_SHAPES = {
    "DetIou": lambda a, b, _: (a[0], b[0]),
    "DetEncode": lambda anchors, *_: anchors,
    "DetDecode": lambda anchors, *_: anchors,
    "DetNmsMask": lambda _, groups, __: groups,
    "DetGridAnchors": lambda base, ys, xs: (ys[0] * xs[0] * base[0], 4),
    "DetRoiAlign": lambda features, rois, bins, _: (rois[0], *bins, features[3]),
    "DetRoiAlignBackward": lambda _, __, features, ___: features,
}


def _entry(name: str) -> str:
    return f"aclnn{name}"


def _roi_align_gradient() -> Any:
    backward = create("DetRoiAlignBackward")

    def bprop(
        features: Tensor, rois: Tensor, bins: Tensor, params: Tensor, out: Tensor, dout: Tensor
    ) -> tuple[Tensor, ...]:
        grad = backward(ops.cast(dout, ms.float32), rois, features, params)
        rest = ops.zeros_like(rois), ops.zeros_like(bins), ops.zeros_like(params)
        return ops.cast(grad, features.dtype), *rest

    return bprop


@cache
def create(name: str) -> ops.Custom:
    dtype = ms.int32 if name == "DetNmsMask" else lambda first, *_: first
    bprop = _roi_align_gradient() if name == "DetRoiAlign" else None
    return ops.Custom(_entry(name), _SHAPES[name], dtype, "aot", bprop)


@ops.constexpr(reuse_result=False)
def operator(name: str) -> ops.Custom:
    return create(name)
