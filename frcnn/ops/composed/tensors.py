"""Small tensor helpers with static shapes and explicit types."""

import mindspore as ms
from mindspore import Tensor, ops

from frcnn.ops import backend

Inputs = tuple[Tensor, ...]


@ops.constexpr(reuse_result=False)
def has_ascend_operator(op: str) -> bool:
    """Those operators can do more in one launch than the primitive's signature offers."""
    return backend.choose(op).implementation == "ascend.primitives"


def floats(x: Tensor) -> Tensor:
    """As float32, with no gradient."""
    return ops.stop_gradient(ops.cast(x, ms.float32))


def ints(x: Tensor) -> Tensor:
    return ops.cast(x, ms.int32)


def bools(x: Tensor) -> Tensor:
    return ops.cast(x, ms.bool_)


def where(keep: Tensor, x: Tensor, otherwise: float) -> Tensor:
    """`x` where `keep` holds. `keep` has the leading axes of `x`."""
    keep = keep.reshape(keep.shape + (1,) * (x.ndim - keep.ndim))
    return ops.select(ops.broadcast_to(keep, x.shape), x, ops.fill(x.dtype, x.shape, otherwise))


def padded(x: Tensor, count: int, axis: int = 0) -> Tensor:
    """`x` with zeros added along `axis` until it has at least `count` items."""
    if x.shape[axis] >= count:
        return x
    zeros = ops.zeros((*x.shape[:axis], count - x.shape[axis], *x.shape[axis + 1 :]), x.dtype)
    return ops.concat((x, zeros), axis) if x.shape[axis] else zeros


def areas(boxes: Tensor, offset: int) -> Tensor:
    sides = ops.relu(boxes[..., 2:] - boxes[..., :2] + offset)
    return sides[..., 0] * sides[..., 1]


def stacked(images: list[tuple[Tensor, Tensor, Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
    """Each image's three results as three batched ones."""
    return (
        ops.stack([image[0] for image in images]),
        ops.stack([image[1] for image in images]),
        ops.stack([image[2] for image in images]),
    )
