"""One training step: gradients, averaged over the ranks, clipped, and applied by momentum SGD."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, ops

from frcnn import models
from frcnn.config import Config
from frcnn.data.loader import Batch
from frcnn.distributed import Group
from frcnn.training import sgd

LOSS_NAMES = ("rpn_cls", "rpn_box", "cls", "box")

# Healthy losses start under 10. With clipped gradients a ruined model may never reach NaN.
_HOPELESS_LOSS = 1e4
_FLOAT16_LOSS_SCALE = 2.0**14
_STEPS_BEFORE_DOUBLING = 500


class Gradients(NamedTuple):
    losses: np.ndarray  # in the order of LOSS_NAMES, averaged over the ranks
    norm: float  # of the true gradient, before clipping
    scaled: Sequence[Tensor]  # the true gradient times the loss scale, for each parameter


class Trainer:
    """Holds the optimiser's state. `step` is `gradients` followed by `apply`."""

    def __init__(self, model: "models.FasterRCNN", config: Config, group: Group | None = None):
        self.model = model
        self.config = config.train
        self.group = group or Group()
        self.parameters = list(model.trainable_params())
        self.momentum = [
            Parameter(Tensor(np.zeros(p.shape, np.float32)), f"momentum.{p.name}", False)
            for p in self.parameters
        ]
        automatic = _FLOAT16_LOSS_SCALE if config.model.precision == "float16" else 1.0
        self.full_loss_scale = self.loss_scale = self.config.loss_scale or automatic
        self.steps_since_overflow = 0
        self._backward = ms.value_and_grad(self._objective, None, self.parameters, has_aux=True)

    def _objective(self, weights: Tensor, *batch: Tensor) -> tuple[Tensor, Tensor]:
        losses = ops.stack(self.model.losses(*batch))
        return (losses * weights).sum(), losses

    def step(self, batch: Batch, learning_rate: float) -> Gradients:
        gradients = self.gradients(batch)
        self.apply(gradients, learning_rate)
        return gradients

    def losses(self, batch: Batch) -> np.ndarray:
        """The losses alone, averaged over the ranks."""
        return self._mean(ops.stack(self.model.losses(*map(Tensor.from_numpy, batch))))

    def gradients(self, batch: Batch) -> Gradients:
        weights = np.array(self.config.loss_weights, np.float32) * self.loss_scale / self.group.size
        (_, losses), scaled = self._backward(*map(Tensor.from_numpy, (weights, *batch)))
        scaled = self.group.sum_tensors(scaled)
        norm = sgd.global_norm(scaled)
        return Gradients(self._mean(losses), norm / self.loss_scale, scaled)

    def _mean(self, losses: Tensor) -> np.ndarray:
        return self.group.sum(losses.asnumpy()) / self.group.size

    def has_diverged(self, losses: np.ndarray, norm: float = 0.0) -> bool:
        """An infinite gradient is mere overflow for as long as the loss scale can still fall."""
        hopeless = not losses.sum() < _HOPELESS_LOSS
        return hopeless or (not math.isfinite(norm) and self.loss_scale <= 1)

    def apply(self, gradients: Gradients, learning_rate: float) -> None:
        """Updates the weights. After an overflow it halves the loss scale instead."""
        if not math.isfinite(gradients.norm):
            self.loss_scale, self.steps_since_overflow = max(1.0, self.loss_scale / 2), 0
            return
        limit = self.config.clip_norm or math.inf
        scale = (limit / gradients.norm if gradients.norm > limit else 1.0) / self.loss_scale
        # The rate that new layers need would wipe out much of what a pretrained backbone knows.
        slower = 1.0 if self.config.backbone == "random" else self.config.backbone_rate
        split = sum(parameter.name.startswith("backbone.") for parameter in self.parameters)
        for part, factor in ((slice(split), slower), (slice(split, None), 1.0)):
            sgd.update(
                self.parameters[part],
                self.momentum[part],
                gradients.scaled[part],
                rate=factor * learning_rate,
                momentum=self.config.momentum,
                decay=self.config.weight_decay,
                scale=scale,
            )
        self.steps_since_overflow += 1
        if self.steps_since_overflow % _STEPS_BEFORE_DOUBLING == 0:
            self.loss_scale = min(self.full_loss_scale, 2 * self.loss_scale)

    def state(self) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """The momentum of each parameter, and the state of the loss scale."""
        momentum = {p.name: m.asnumpy() for p, m in zip(self.parameters, self.momentum)}
        return momentum, {"scale": self.loss_scale, "steps": self.steps_since_overflow}

    def restore(self, momentum: dict[str, np.ndarray], scaling: dict[str, float]) -> None:
        for parameter, own in zip(self.parameters, self.momentum):
            own.set_data(Tensor(momentum[parameter.name]))
        self.loss_scale = min(self.full_loss_scale, scaling["scale"])
        self.steps_since_overflow = int(scaling["steps"])
