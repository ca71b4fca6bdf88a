"""ResNet with frozen batch norm."""

import math

from mindspore import Tensor, nn

from frcnn import ops
from frcnn.models.layers import Layers, Linear, MaxPool

#: Blocks in each stage, by depth.
BLOCKS = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
FIRST_BOTTLENECK_DEPTH = 50


class Block(nn.Cell):
    """A residual block: two 3×3 convolutions, or a 3×3 between two 1×1 (a bottleneck)."""

    def __init__(self, layers: Layers, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 1) -> Linear:
            std = gain * math.sqrt(2 / (size * size * inputs))
            return Linear(
                layers, inputs, outputs, size, stride=stride, norm=True, relu=True, std=std
            )

        # A branch that starts near zero lets random weights train without batch statistics.
        if outputs == width:
            branch = [conv(inputs, width, 3, stride), conv(width, outputs, 3, gain=0.1)]
        else:
            first, second = (stride, 1) if layers.config.stride_first else (1, stride)
            branch = [
                conv(inputs, width, 1, first),
                conv(width, width, 3, second),
                conv(width, outputs, 1, gain=0.1),
            ]
        self.branch = nn.CellList(branch)
        self.last = len(branch) - 1
        self.shortcut = None
        if stride != 1 or inputs != outputs:
            self.shortcut = Linear(layers, inputs, outputs, 1, stride=stride, norm=True)

    def construct(self, x: Tensor) -> Tensor:
        y = x
        for i in range(self.last):
            y = self.branch[i](y)
        return self.branch[self.last](y, x if self.shortcut is None else self.shortcut(x))


class ResNet(nn.Cell):
    """Gives the maps of its four stages, at strides 4 to 32, with `channels` channels."""

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        config = layers.config
        self.stem = Linear(layers, 3, config.width, 7, stride=2, norm=True, relu=True)
        self.pool = MaxPool(layers, 3, config.pool_padding)

        self.channels = []
        stages, inputs = [], config.width
        for i, count in enumerate(BLOCKS[config.depth]):
            width = config.width * 2**i
            outputs = width * (4 if config.depth >= FIRST_BOTTLENECK_DEPTH else 1)
            blocks = [Block(layers, inputs, width, outputs, 2 if i else 1)]
            blocks += [Block(layers, outputs, width, outputs, 1) for _ in range(count - 1)]
            stages.append(nn.SequentialCell(blocks))
            self.channels.append(outputs)
            inputs = outputs
        self.stages = nn.CellList(stages)

        self.frozen = config.frozen_stages
        for part in [self.stem, *stages][: self.frozen]:
            for parameter in part.get_parameters():
                parameter.requires_grad = False

    def construct(self, x: Tensor) -> list[Tensor]:
        x = self.pool(self.stem(x))
        maps = []
        for i, stage in enumerate(self.stages):
            x = stage(x)
            if i + 1 < self.frozen:
                x = ops.stop_gradient(x)
            maps.append(x)
        return maps
