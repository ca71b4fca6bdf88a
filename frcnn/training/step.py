"""One training step: gradients, averaged over the ranks, clipped, and applied."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from frcnn import _native, models
from frcnn.config import Config
from frcnn.data import transforms
from frcnn.data.loader import Batch
from frcnn.distributed import Group
from frcnn.models import on_arrays, operators, weights
from frcnn.models.on_arrays import Traced
from frcnn.ops import backend
from frcnn.training.optimizers import NativeOptimizer, PackedOptimizer, Rule, bias_correction

LOSS_NAMES = ("rpn_cls", "rpn_box", "cls", "box")
_MOMENT_PREFIXES = ("", "squares.")  # of the parameters' names, in a checkpoint

# Healthy losses start under 10. With clipped gradients a ruined model may never reach NaN.
_HOPELESS_LOSS = 1e4
_FLOAT16_LOSS_SCALE = 2.0**14
_STEPS_BEFORE_DOUBLING = 500
# A graph is for one shape of batch. Shapes past so many run uncompiled.
MAX_GRAPHS = 16
# For a graph, batches are padded to multiples of these, so that there are few shapes.
_SIDE_MULTIPLE, _BOX_MULTIPLE = 128, 256


class Gradients(NamedTuple):
    losses: np.ndarray  # in the order of LOSS_NAMES, averaged over the ranks
    norm: float  # of the true gradient, before clipping
    scaled: Sequence[Tensor]  # the true gradient times the loss scale, as the optimiser packs it


class _Objective(nn.Cell):
    """The weighted sum of the losses, and the losses."""

    def __init__(self, model: "models.FasterRCNN") -> None:
        super().__init__(auto_prefix=False)
        self.model = model
        # As a parameter it stays on the device from step to step.
        self.factors = ms.Parameter(Tensor(np.zeros(4, np.float32)), "factors", requires_grad=False)
        self._factors: list[float] = []

    def set_factors(self, factors: list[float]) -> None:
        if factors != self._factors:
            weights.overwrite(self.factors, np.array(factors, np.float32))
            self._factors = factors

    def construct(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        losses = ops.cat([loss.reshape(1) for loss in self.model.losses(*batch)])
        return (losses * self.factors).sum(), losses


class Trainer:
    """Holds the optimiser's state. `step` is `gradients` followed by `apply`.

    Args:
        compiled: whether steps run as graphs. By default they do on the GPU, where most of
            MindSpore's eager operators wait for the device.
    """

    def __init__(
        self,
        model: "models.FasterRCNN",
        config: Config,
        group: Group | None = None,
        *,
        compiled: bool | None = None,
    ) -> None:
        _native.keep_memory(True)  # Or every step would wait for fresh pages.
        weakref.finalize(self, _native.keep_memory, False)
        self.model = model
        self.config = config.train
        self.group = group or Group()
        self.compiled = backend.device() == "GPU" if compiled is None else compiled
        self.graph_shapes: set[tuple[int, ...]] = set()
        self._side_multiple = 1 if config.data.resize == "stretch" else _SIDE_MULTIPLE
        self.parameters = list(model.trainable_params())
        rules = [self._rule(parameter) for parameter in self.parameters]
        self.adamw, self.updates = self.config.optimizer == "adamw", 0
        self.optimizer = optimizer = (
            NativeOptimizer(self.parameters, rules, adamw=self.adamw)
            if model.native
            else PackedOptimizer(self.parameters, rules, adamw=self.adamw, compiled=self.compiled)
        )
        in_float16 = operators.compute_type(config.model.precision) == ms.float16
        automatic = _FLOAT16_LOSS_SCALE if in_float16 else 1.0
        self.full_loss_scale = self.loss_scale = self.config.loss_scale or automatic
        self.steps_since_overflow = 0
        self._objective = _Objective(model)
        differentiate = ms.value_and_grad(self._objective, None, self.parameters, has_aux=True)

        def backward(*inputs: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
            outputs, gradients = differentiate(*inputs)
            return outputs[1:], optimizer.pack(gradients)

        self._backward, self._graph = backward, ms.jit(backward)

    def _rule(self, parameter: ms.Parameter) -> Rule:
        # The rate that new layers need would wipe out much of what a pretrained backbone knows.
        pretrained = parameter.name.startswith("backbone.") and self.config.backbone != "random"
        return Rule(
            self.config.backbone_rate if pretrained else 1.0,
            self.config.momentum,
            self.config.weight_decay if parameter.ndim > 1 else 0.0,  # not biases and norms
        )

    def step(self, batch: Batch, learning_rate: float) -> Gradients:
        gradients = self.gradients(batch)
        self.apply(gradients, learning_rate)
        return gradients

    def losses(self, batch: Batch) -> np.ndarray:
        """The losses alone, averaged over the ranks."""
        if self.model.runs_on_arrays():
            return self._mean(self._traced_losses(batch))
        return self._mean(self.model.losses(*map(Tensor.from_numpy, batch)))

    def _traced_losses(self, batch: Batch) -> Sequence[Traced]:
        with np.errstate(all="ignore"):  # The losses will tell.
            return self.model.losses(Traced(batch.images), *batch[1:])

    def gradients(self, batch: Batch) -> Gradients:
        factors = [x * self.loss_scale / self.group.size for x in self.config.loss_weights]
        if self.model.runs_on_arrays() and not self.compiled:
            losses = self._traced_losses(batch)
            with np.errstate(all="ignore"):  # The norm will tell.
                found = on_arrays.gradients(losses, factors)
            scaled: Sequence[Tensor] = [Tensor.from_numpy(found[p.name]) for p in self.parameters]
        else:
            backward, batch = self._plan(batch)
            self._objective.set_factors(factors)
            losses, scaled = backward(*map(Tensor.from_numpy, batch))
        scaled = self.group.sum_tensors(scaled)
        return Gradients(self._mean(losses), self.optimizer.norm(scaled) / self.loss_scale, scaled)

    def _plan(self, batch: Batch) -> tuple[Callable[..., Any], Batch]:
        """How to take the batch's gradients, and the batch in the shape that this needs."""
        if not self.compiled:
            return self._backward, batch
        batch = batch._replace(
            images=transforms.stack(list(batch.images), (self._side_multiple,) * 2),
            gt_boxes=transforms.stack(list(batch.gt_boxes), (_BOX_MULTIPLE,)),
            gt_labels=transforms.stack(list(batch.gt_labels), (_BOX_MULTIPLE,)),
        )
        shape = (*batch.images.shape, *batch.gt_labels.shape)
        if len(self.graph_shapes) < MAX_GRAPHS:
            self.graph_shapes.add(shape)
        return self._graph if shape in self.graph_shapes else self._backward, batch

    def _mean(self, losses: Sequence[Tensor | Traced]) -> np.ndarray:
        return self.group.sum(np.hstack([loss.asnumpy() for loss in losses])) / self.group.size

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
        self.updates += 1
        correction = bias_correction(self.config.momentum, self.updates) if self.adamw else 1.0
        self.optimizer.update(gradients.scaled, learning_rate, scale, correction)
        self.steps_since_overflow += 1
        if self.steps_since_overflow % _STEPS_BEFORE_DOUBLING == 0:
            self.loss_scale = min(self.full_loss_scale, 2 * self.loss_scale)

    def state(self) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """The moments of each parameter, and the state of the loss scale."""
        momentum = {
            prefix + name: array
            for prefix, moment in zip(_MOMENT_PREFIXES, self.optimizer.moments())
            for name, array in weights.to_saved(self.model, moment).items()
        }
        scaling = {"scale": self.loss_scale, "steps": self.steps_since_overflow}
        return momentum, scaling | ({"updates": self.updates} if self.adamw else {})

    def restore(self, momentum: dict[str, np.ndarray], scaling: dict[str, float]) -> None:
        saved = (
            {p.name: momentum[prefix + p.name] for p in self.parameters}
            for prefix in _MOMENT_PREFIXES[: 1 + self.adamw]
        )
        self.optimizer.restore([weights.to_device(self.model, moment) for moment in saved])
        self.updates = int(scaling["updates"]) if self.adamw else 0
        self.loss_scale = min(self.full_loss_scale, scaling["scale"])
        self.steps_since_overflow = int(scaling["steps"])
