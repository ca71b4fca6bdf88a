"""The CPU's channels-last layers, with their gradients. Other devices use MindSpore's own."""

from typing import Any

from mindspore import Tensor, ops
from mindspore.common import _Function

from frcnn.kernels.conv import given
from frcnn.kernels.normalize import Colour
from frcnn.ops import backend
from frcnn.ops.custom import Options, call, compiling
from frcnn.ops.dispatch import frozen
from frcnn.ops.graph_gradient import Gradient, call_with


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    norm: tuple[Tensor, Tensor, Tensor] | None = None,
    epsilon: float = 1e-5,
    residual: Tensor | None = None,
    valid: Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    relu: bool = False,
    bfloat16: bool = False,
) -> Tensor:
    """See `frcnn.kernels.convolve`."""
    optional, flags = given(norm, residual, valid)
    options = (stride, padding, epsilon, relu, bfloat16, flags[0], flags[1], flags[2])
    return _differentiable("convolve", (x, weight, bias, *optional), options)


def max_pool_nhwc(x: Tensor, size: int, *, stride: int = 1, padding: int = 0) -> Tensor:
    """See `frcnn.kernels.max_pool_nhwc`."""
    return _differentiable("max_pool_nhwc", (x,), (size, stride, padding))


def normalize_images(images: Tensor, image_sizes: Tensor, *, mean: Colour, std: Colour) -> Tensor:
    """See `frcnn.kernels.normalize_images`. It passes no gradient back."""
    options = (frozen(mean), frozen(std))
    return ops.stop_gradient(call("normalize_images", (images, image_sizes), options))


def _differentiable(name: str, inputs: tuple[Tensor, ...], options: Options) -> Tensor:
    if compiling():
        return call_with(_InGraph, name, inputs, options)
    if backend.device() != "CPU":
        raise ValueError(f"{name} runs on the CPU only, but the device is {backend.device()}")
    return _Eager.apply(name, options, *inputs)


def _gradients(
    name: str, options: Options, inputs: tuple[Tensor, ...], out: Tensor, grad: Tensor, of_x: bool
) -> tuple[Tensor | None, ...]:
    """One for each input, or None for x if it is not wanted, statistics and masks."""
    if name == "max_pool_nhwc":
        return (call("max_pool_nhwc_backward", (inputs[0], grad), options),)
    grads = call("convolve_backward", (*inputs, out, grad), (*options, of_x))
    grads = grads if of_x else (None, *grads)
    return grads + (None,) * (len(inputs) - len(grads))


class _Eager(_Function):
    """Unlike an operator's `bprop`, this learns which gradients are wanted."""

    @staticmethod
    def forward(context: Any, name: str, options: Options, *inputs: Tensor) -> Tensor:
        out = call(name, inputs, options)
        context.call = name, options
        context.save_for_backward(*inputs, out)
        return out

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, out = context.saved_tensors
        name, options = context.call
        of_x = context.needs_input_grad[2]
        return None, None, *_gradients(name, options, tuple(inputs), out, grad, of_x)


class _InGraph(Gradient):
    def gradients(
        self, inputs: tuple[Tensor, ...], out: Tensor, dout: Tensor
    ) -> tuple[Tensor | None, ...]:
        return _gradients(self.op, self.options, inputs, out, dout, True)
