"""Layers that hide where the model runs.

On the CPU, maps are channels-last and each layer is one native kernel. On accelerators, maps are
channels-first and the layers are MindSpore's own. Parameters are the same on both: a convolution's
weight is (height, width, in, out) and a dense layer's is (in, out).
"""

import math
import os
from dataclasses import dataclass

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from frcnn import ops
from frcnn.models.config import ModelConfig


@ms.jit_class
class Constants(ModelConfig):
    """The settings, in the form that graph mode reads while it compiles."""


@dataclass(frozen=True)
class Layers:
    """What the parts of one model share."""

    config: Constants
    #: Native kernels on channels-last maps, or MindSpore's operators on channels-first ones.
    native: bool
    #: Draws the first weights. Without it they are zero, to be loaded.
    random: np.random.Generator | None

    def parameter(self, shape: tuple[int, ...], *, mean: float = 0, std: float = 0) -> ms.Parameter:
        values = np.zeros(shape, np.float32)
        if std and self.random is not None:
            self.random.random(dtype=np.float32, out=values)
            values -= 0.5
            values *= std * math.sqrt(12)
        if mean:
            values += mean
        return ms.Parameter(Tensor.from_numpy(values))


class FrozenNorm(nn.Cell):
    """The parameters of batch norm with fixed statistics. They fold into the layer before."""

    def __init__(self, layers: Layers, channels: int) -> None:
        super().__init__()
        self.gamma = layers.parameter((channels,), mean=1)
        self.beta = layers.parameter((channels,))
        self.mean = layers.parameter((channels,))
        self.variance = layers.parameter((channels,), mean=1)
        self.gamma.requires_grad = self.beta.requires_grad = layers.config.train_norm
        self.mean.requires_grad = self.variance.requires_grad = False


class Linear(nn.Cell):
    """A convolution or a dense layer, then a bias or batch norm, a residual, and ReLU.

    Args:
        size: side of the kernel, which is padded to keep the map's size. None makes a dense layer.
        std: of the first weights. By default they keep the size of the signal.
    """

    def __init__(
        self,
        layers: Layers,
        inputs: int,
        outputs: int,
        size: int | None = None,
        *,
        stride: int = 1,
        norm: bool = False,
        relu: bool = False,
        std: float | None = None,
    ) -> None:
        super().__init__()
        shape = (inputs, outputs) if size is None else (size, size, inputs, outputs)
        if std is None:
            std = math.sqrt((2 if relu else 1) / math.prod(shape[:-1]))
        self.weight = layers.parameter(shape, std=std)
        self.norm = FrozenNorm(layers, outputs) if norm else None
        self.bias: Tensor = None if norm else layers.parameter((outputs,))
        self.epsilon = layers.config.norm_epsilon
        self.stride, self.padding, self.relu = stride, (size or 0) // 2, relu
        self.native, self.precision = layers.native, layers.config.precision
        self.compute_type = getattr(ms, self.precision)

    def construct(
        self, x: Tensor, residual: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        """Applies the layer to a map, or to rows that each hold one flattened window.

        A residual of half the output's size is enlarged. Rows that are not `valid` may be skipped,
        so their results mean nothing.
        """
        if not self.native:
            return self._with_mindspore(x, residual)
        norm = self.norm
        return ops.convolve(
            x,
            self.weight,
            self.bias if norm is None else norm.beta,
            norm=None if norm is None else (norm.gamma, norm.mean, norm.variance),
            epsilon=self.epsilon,
            residual=residual,
            valid=valid,
            stride=self.stride,
            padding=self.padding,
            relu=self.relu,
            bfloat16=self.precision == "bfloat16",
        )

    def _with_mindspore(self, x: Tensor, residual: Tensor | None) -> Tensor:
        weight, bias, norm = self.weight, self.bias, self.norm
        if norm is not None:
            scale = norm.gamma / ops.sqrt(norm.variance + self.epsilon)
            weight, bias = weight * scale, norm.beta - norm.mean * scale
        x, weight = x.astype(self.compute_type), weight.astype(self.compute_type)
        if x.ndim == 2:
            y = ops.matmul(x, weight.reshape(x.shape[1], -1))
        else:
            weight = weight.transpose(3, 2, 0, 1)
            y = ops.conv2d(x, weight, stride=self.stride, pad_mode="pad", padding=self.padding)
        y = ops.bias_add(y, bias.astype(self.compute_type))
        if residual is not None:
            if residual.shape != y.shape:
                residual = ops.ResizeNearestNeighbor(y.shape[2:])(residual)
            y = y + residual
        return ops.relu(y) if self.relu else y


class MaxPool(nn.Cell):
    """Halves a map, rounding up. Windows start `padding` cells before it."""

    def __init__(self, layers: Layers, size: int, padding: int = 0) -> None:
        super().__init__()
        self.native, self.size, self.padding = layers.native, size, padding
        self.pool = ops.MaxPool(size, 2, "valid" if padding else "same")

    def construct(self, x: Tensor) -> Tensor:
        if self.native:
            return ops.max_pool_nhwc(x, self.size, stride=2, padding=self.padding)
        if self.padding:  # Zeros are harmless, as the map comes from a ReLU.
            x = ops.pad(x, (self.padding,) * 4)
        return self.pool(x)


class Normalize(nn.Cell):
    """Turns RGB pictures (B, H, W, 3) into the first map, with zeros outside their content."""

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.native = layers.native
        self.mean, self.std = layers.config.pixel_mean, layers.config.pixel_std

    def construct(self, images: Tensor, image_sizes: Tensor) -> Tensor:
        if self.native:
            return ops.normalize_images(images, image_sizes, mean=self.mean, std=self.std)
        _, height, width, _ = images.shape
        x = (images.astype(ms.float32) - Tensor(self.mean, ms.float32)) / Tensor(
            self.std, ms.float32
        )
        sizes = image_sizes.reshape(-1, 2, 1, 1)
        rows = ops.arange(height, dtype=ms.float32).reshape(-1, 1) < sizes[:, :1]
        columns = ops.arange(width, dtype=ms.float32) < sizes[:, 1:]
        inside = ops.logical_and(rows, columns).astype(ms.float32)
        return ops.stop_gradient(x.transpose(0, 3, 1, 2) * inside)


def flatten(maps: Tensor, channels_last: bool) -> Tensor:
    """Makes a row of each map, in the order y, x, channel."""
    if not channels_last:
        maps = maps.transpose(0, 2, 3, 1)
    return maps.reshape(maps.shape[0], -1)


def tune_cpu_runtime(native: bool) -> None:
    """Steers MindSpore round its slow paths on the CPU. The settings hold for the process."""
    # While a kernel runs asynchronously, the Python thread spins on a core that the kernel needs.
    ms.runtime.launch_blocking()
    if not native:
        # With AVX-512, MindSpore's oneDNN takes a reference loop for 3×3 convolution.
        os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")
