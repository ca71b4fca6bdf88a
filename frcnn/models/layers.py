"""Layers that hide where the model runs.

On the CPU, maps are channels-last and each layer is one native kernel. Its weight is (height,
width, in, out), or (in, out) for a dense layer, as in checkpoints. On accelerators, maps are
channels-first, the layers are MindSpore's own, and a weight is (out, in, height, width),
with the last three joined for a dense layer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from frcnn import ops
from frcnn.models import either, operators
from frcnn.models.config import ModelConfig
from frcnn.models.glue import Values, constant, counting, is_array
from frcnn.models.operators import cast
from frcnn.models.packed import PackedLayer

#: Each batch norm's scale and shift, in the order of their `number`. None if none is needed.
Folded = tuple[Sequence[Tensor], Sequence[Tensor]] | None


@ms.jit_class
class GraphConfig(ModelConfig):
    """The settings, in the form that graph mode reads while it compiles."""


@dataclass(frozen=True)
class Setup:
    """What the parts of one model are built from."""

    config: GraphConfig
    #: Native kernels on channels-last maps, or MindSpore's operators on channels-first ones.
    native: bool
    #: Whether the norms are already part of the weights.
    folded: bool
    #: Draws the first weights. Without it they are zero, to be loaded.
    random: np.random.Generator | None

    def draw(self, shape: tuple[int, ...], std: float) -> np.ndarray:
        values = np.zeros(shape, np.float32)
        if self.random is not None:
            self.random.random(dtype=np.float32, out=values)
            values -= 0.5
            values *= std * math.sqrt(12)
        return values


def _parameter(values: np.ndarray, requires_grad: bool = True) -> ms.Parameter:
    return ms.Parameter(Tensor.from_numpy(values), requires_grad=requires_grad)


class Part(nn.Cell):
    """A Cell that also takes NumPy arrays, which run as plain Python even in graph mode."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        first = args[0][0] if args and isinstance(args[0], list) else next(iter(args), None)
        return (self.construct if is_array(first) else super().__call__)(*args, **kwargs)


class FrozenNorm(nn.Cell):
    """The parameters of batch norm with fixed statistics. They fold into the layer before."""

    def __init__(self, setup: Setup, channels: int) -> None:
        super().__init__()
        self.gamma = _parameter(np.ones(channels, np.float32), setup.config.train_norm)
        self.beta = _parameter(np.zeros(channels, np.float32), setup.config.train_norm)
        self.mean = _parameter(np.zeros(channels, np.float32), False)
        self.variance = _parameter(np.ones(channels, np.float32), False)
        self.number = 0  # among the model's norms


class Convolution(Part):
    """A convolution, then a bias or batch norm, a residual, and ReLU.

    Args:
        size: side of the kernel, which is padded to keep the map's size.
        std: of the first weights. By default they keep the size of the signal.
    """

    def __init__(
        self,
        setup: Setup,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        norm: bool = False,
        relu: bool = False,
        std: float | None = None,
    ) -> None:
        super().__init__()
        self.native, self.kernel_shape = setup.native, (size, size, inputs, outputs)
        if std is None:
            std = math.sqrt((2 if relu else 1) / (size * size * inputs))
        self.weight = _parameter(self.to_device(setup.draw(self.saved_shape, std)))
        self.norm = FrozenNorm(setup, outputs) if norm and not setup.folded else None
        self.bias: Tensor = _parameter(np.zeros(outputs, np.float32)) if self.norm is None else None
        self.stride, self.padding, self.relu = stride, size // 2, relu
        self.epsilon = setup.config.norm_epsilon
        self.bfloat16 = setup.config.precision in ("bfloat16", "fast")
        self.compute_type = operators.compute_type(setup.config.precision)
        self.packed: PackedLayer | None = None

    def __call__(
        self, x: Values, residual: Values = None, norms: Folded = None, valid: Values = None
    ) -> Values:
        packed = self.packed
        if packed and isinstance(x, np.ndarray) and (form := packed.form(x)):
            return packed(x, form, residual, valid)
        return super().__call__(x, residual, norms, valid)

    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The scale and the bias of each output, which stand for any norm."""
        if self.norm is None:
            return np.ones(self.bias.shape, np.float32), self.bias.asnumpy()
        norm = self.norm
        scale = norm.gamma.asnumpy() / np.sqrt(norm.variance.asnumpy() + self.epsilon)
        return scale, norm.beta.asnumpy() - norm.mean.asnumpy() * scale

    @property
    def saved_shape(self) -> tuple[int, ...]:
        """Of the weight in a checkpoint."""
        return self.kernel_shape

    def to_device(self, saved: np.ndarray) -> np.ndarray:
        """A checkpoint's weight, or its momentum, in this layer's layout."""
        if self.native:
            return saved
        kernel = np.ascontiguousarray(saved.reshape(self.kernel_shape).transpose(3, 2, 0, 1))
        return kernel.reshape(len(kernel), -1) if saved.ndim == 2 else kernel

    def to_saved(self, weight: np.ndarray) -> np.ndarray:
        if self.native:
            return weight
        size, _, inputs, outputs = self.kernel_shape
        kernel = weight.reshape(outputs, inputs, size, size).transpose(2, 3, 1, 0)
        return kernel.reshape(self.saved_shape)

    def cast_weights(self) -> None:
        """Keeps the weight and the bias in the type of the products, for prediction alone."""
        if not self.native and self.compute_type != ms.float32:
            self.weight, self.bias = (
                ms.Parameter(old.astype(self.compute_type), old.name, requires_grad=False)
                for old in (self.weight, self.bias)
            )

    def construct(
        self, x: Values, residual: Values = None, norms: Folded = None, valid: Values = None
    ) -> Values:
        """Applies the layer to maps, or to rows that each hold one flattened window.

        A residual of half the output's size is enlarged. Rows that are not `valid` may be skipped,
        so their results mean nothing.
        """
        if not self.native:
            return self._with_mindspore(x, residual, norms)
        norm = self.norm
        return either.convolve(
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
            bfloat16=self.bfloat16,
        )

    def _with_mindspore(self, x: Tensor, residual: Tensor | None, norms: Folded) -> Tensor:
        weight, bias = self.weight, self.bias
        if norms is not None and self.norm is not None:
            scales, shifts = norms
            weight = weight * scales[self.norm.number].reshape(-1, 1, 1, 1)
            bias = shifts[self.norm.number]
        dtype = self.compute_type
        x, weight, bias = cast(x, dtype), cast(weight, dtype), cast(bias, dtype)
        if x.ndim == 2:
            y = operators.dense(
                x, weight if weight.ndim == 2 else weight.reshape(-1, x.shape[1]), bias
            )
        else:
            y = operators.convolve(x, weight, bias, self.stride, self.padding)
        if residual is not None:
            y = operators.add_enlarged(y, residual)
        return ops.relu(y) if self.relu else y


class Dense(Convolution):
    """A layer for rows alone: a convolution whose kernel covers its whole input."""

    @property
    def saved_shape(self) -> tuple[int, ...]:
        return math.prod(self.kernel_shape[:3]), self.kernel_shape[3]


class MaxPool(Part):
    """Halves a map, rounding up. Windows start `padding` cells before it."""

    def __init__(self, setup: Setup, size: int, padding: int = 0) -> None:
        super().__init__()
        self.native, self.size, self.padding = setup.native, size, padding

    def construct(self, x: Values) -> Values:
        if self.native:
            return either.max_pool_nhwc(x, self.size, stride=2, padding=self.padding)
        return operators.max_pool(x, self.size, self.padding)


class Normalize(Part):
    """Turns RGB pictures (B, H, W, 3) into the first map, with zeros outside their content."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.native = setup.native
        self.mean, self.std = setup.config.pixel_mean, setup.config.pixel_std

    def construct(self, images: Values, image_sizes: Values) -> Values:
        if self.native:
            return either.normalize_images(images, image_sizes, mean=self.mean, std=self.std)
        _, height, width, _ = images.shape
        x = ops.sub(operators.as_floats(images), constant(tuple(self.mean), images))
        x = x / constant(tuple(self.std), images)
        sizes = image_sizes.reshape(-1, 2, 1, 1)
        rows = counting(height, images).reshape(-1, 1) < sizes[:, :1]
        columns = counting(width, images) < sizes[:, 1:]
        inside = ops.logical_and(rows, columns)
        return ops.stop_gradient(ops.where(inside, x.transpose(0, 3, 1, 2), constant((0,), x)))
