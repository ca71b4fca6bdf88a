"""The layers' arithmetic in MindSpore's own operators, on channels-first maps.

Ascend takes the `mint` forms, which are CANN's ready-built calls. The older forms would be compiled
there for each picture size, and the `mint` forms have no kernels elsewhere.
"""

from itertools import accumulate
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops
from mindspore.mint.nn import functional

from frcnn.models.config import Precision
from frcnn.models.glue import Values, constant, is_array
from frcnn.ops import backend
from frcnn.ops.runtime.internals import compiling


@ops.constexpr(reuse_result=False)
def on_ascend() -> bool:
    return bool(ms.get_current_device().device_target == "Ascend")


def compute_type(precision: Precision) -> Any:
    """MindSpore has bfloat16 layers only for Ascend, so float32 stands in elsewhere."""
    if precision == "fast":  # On the CPU it rests on the native kernels.
        return ms.float32 if backend.device() == "CPU" else ms.float16
    return ms.float32 if precision == "bfloat16" and not on_ascend() else getattr(ms, precision)


def cast(x: Tensor, dtype: Any) -> Tensor:
    if compiling():  # There, Parameters of one shape can become one if a function returns them.
        return ops.cast(x, dtype)
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Values) -> Values:
    return x if is_array(x) else cast(x, ms.float32)


def as_floats(images: Tensor) -> Tensor:
    """On the GPU an eager cast uploads its type and waits. A product of two types does not."""
    if not compiling() and images.dtype == ms.uint8 and backend.device() == "GPU":
        return ops.mul(images, constant((1,), images))
    return cast(images, ms.float32)


def convolve(x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
    if on_ascend():
        return functional.conv2d(x, weight, bias, stride, padding)
    return ops.bias_add(ops.conv2d(x, weight, None, stride, "pad", padding), bias)


def dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if on_ascend():
        return ops.dense(x, weight, bias)
    return ops.bias_add(ops.MatMul(transpose_b=True)(x, weight), bias)


def add_enlarged(x: Tensor, residual: Tensor) -> Tensor:
    """Adds a map of the same size, or of half the size with each cell repeated."""
    if residual.shape != x.shape:
        resize = functional.interpolate if on_ascend() else ops.interpolate
        residual = resize(residual, x.shape[2:])
    return ops.add(x, residual)  # On the GPU, `+` uploads a factor and waits.


def max_pool(x: Tensor, size: int, padding: int) -> Tensor:
    """Halves a map, rounding up. With `padding`, it must come from a ReLU."""
    if on_ascend():
        exact = x.astype(ms.float32) if x.dtype == ms.bfloat16 else x  # It takes no bfloat16.
        pooled = functional.max_pool2d(exact, size, 2, padding, ceil_mode=size > 1 and not padding)
        return cast(pooled, x.dtype)
    if padding:
        return ops.MaxPool(size, 2, "valid")(ops.pad(x, (padding,) * 4))
    return ops.MaxPool(size, 2, "same")(x)


def split(x: Tensor, lengths: tuple[int, ...]) -> tuple[Tensor, ...]:
    """Consecutive pieces of a vector. On Ascend they are views, which cost no launch."""
    if on_ascend():
        return mint.split(x, lengths)
    cut = ops.Slice()  # In a graph, ops.split would nest one call for each piece.
    return tuple([cut(x, (start,), (n,)) for start, n in zip(_starts(lengths), lengths)])


@ops.constexpr
def _starts(lengths: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(accumulate(lengths, initial=0))
