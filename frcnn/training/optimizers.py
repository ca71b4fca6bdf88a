"""Momentum SGD and AdamW, as `sgd_update` and `adamw_update` define them.

Gradients go through `pack` first. What that gives may be summed over the ranks. An optimiser's
`moments` are each parameter's velocity, and for AdamW then its mean square, by name.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, ops

from frcnn.models import operators
from frcnn.models.weights import overwrite
from frcnn.ops.functions import adamw_update, sgd_update, sum_of_squares

Factor: TypeAlias = Tensor | float
Moments = Sequence[Mapping[str, np.ndarray]]

#: It forgets within the shortest useful run, as the usual 0.999 does not.
SQUARE_MOMENTUM = 0.99


class Rule(NamedTuple):
    """How one parameter learns."""

    relative_rate: float
    momentum: float
    decay: float


def bias_correction(momentum: float, updates: int) -> float:
    """For AdamW's means, which start from zero, in the update of that number from 1."""
    return math.sqrt(1 - SQUARE_MOMENTUM**updates) / (1 - momentum**updates)


class NativeOptimizer:
    """For the CPU: one pass over each parameter, in place."""

    def __init__(
        self, parameters: Sequence[Parameter], rules: Sequence[Rule], *, adamw: bool
    ) -> None:
        self.parameters, self.rules = parameters, rules
        self._update, self._factors = (adamw_update, 6) if adamw else (sgd_update, 4)
        self.restore([{p.name: np.zeros(p.shape, np.float32) for p in parameters}] * (1 + adamw))

    def pack(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return gradients

    def norm(self, packed: Sequence[Tensor]) -> float:
        return math.sqrt(sum(sum_of_squares(x.asnumpy()).item() for x in packed))

    def update(
        self, packed: Sequence[Tensor], rate: float, scale: float, correction: float
    ) -> None:
        for parameter, (share, *rule), gradient in zip(self.parameters, self.rules, packed):
            factors = np.array([rate * share, *rule, scale, SQUARE_MOMENTUM, correction], "f4")
            weights = parameter.asnumpy()  # its own memory
            moments = (moment[parameter.name] for moment in self._moments)
            self._update(weights, *moments, gradient.asnumpy(), factors[: self._factors])

    def moments(self) -> Moments:
        return self._moments

    def restore(self, moments: Moments) -> None:
        self._moments = [{p.name: own[p.name].copy() for p in self.parameters} for own in moments]


@ms.jit_class
class PackedOptimizer:
    """For accelerators: the parameters that have one rule are joined, and updated together.

    Args:
        compiled: whether the arithmetic runs as graphs.
    """

    def __init__(
        self, parameters: Sequence[Parameter], rules: Sequence[Rule], *, adamw: bool, compiled: bool
    ) -> None:
        self.packs = tuple(
            _Pack(parameters, [i for i, own in enumerate(rules) if own == rule], rule, adamw)
            for rule in dict.fromkeys(rules)
        )
        self.compiled, self._kinds = compiled, 1 + adamw
        packs = self.packs

        def update(packed: Sequence[Tensor], factors: Tensor) -> Tensor:
            for pack, gradient in zip(packs, packed):
                pack.assign(gradient, factors[0], factors[1], factors[2])
            return factors

        self._update = ms.jit(update)
        self._squares = ms.jit(_squares) if compiled else _squares

    def pack(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return tuple([_joined([gradients[i] for i in pack.places]) for pack in self.packs])

    def norm(self, packed: Sequence[Tensor]) -> float:
        return float(np.sqrt(self._squares(*packed).asnumpy()))

    def update(
        self, packed: Sequence[Tensor], rate: float, scale: float, correction: float
    ) -> None:
        if self.compiled:
            self._update(ms.mutable(tuple(packed)), Tensor([rate, scale, correction], ms.float32))
            return
        for pack, gradient in zip(self.packs, packed):
            pack.rebind(gradient, rate, scale, correction)

    def moments(self) -> Moments:
        return [
            {
                parameter.name: piece.reshape(parameter.shape)
                for pack in self.packs
                for parameter, piece in zip(
                    pack.members, np.split(pack.moments[i].asnumpy(), list(accumulate(pack.sizes)))
                )
            }
            for i in range(self._kinds)
        ]

    def restore(self, moments: Moments) -> None:
        for pack in self.packs:
            for moment, own in zip(pack.moments, moments):
                overwrite(moment, np.concatenate([own[p.name].ravel() for p in pack.members]))


@ms.jit_class
class _Pack:
    """The parameters at `places`, with one vector for each kind of their moments."""

    def __init__(
        self, parameters: Sequence[Parameter], places: list[int], rule: Rule, adamw: bool
    ) -> None:
        self.places, self.members = tuple(places), tuple(parameters[i] for i in places)
        self.sizes = tuple(member.size for member in self.members)
        self.relative_rate, self.momentum, self.decay = rule
        self.moments = tuple(
            Parameter(
                Tensor.from_numpy(np.zeros(sum(self.sizes), np.float32)),
                f"{kind}.{self.members[0].name}",
                requires_grad=False,
            )
            for kind in ("velocity", "squares")[: 1 + adamw]
        )

    def _next(
        self, gradient: Tensor, rate: Factor, scale: Factor, correction: Factor
    ) -> list[tuple[Parameter, Tensor]]:
        weights, gradient = _joined(self.members), gradient * scale
        velocity = self.moments[0] * self.momentum
        if len(self.moments) == 1:
            step = velocity + gradient + weights * self.decay
            moments = [step]
        else:
            velocity = velocity + gradient * (1 - self.momentum)
            squares = self.moments[1] * SQUARE_MOMENTUM
            squares = squares + ops.square(gradient) * (1 - SQUARE_MOMENTUM)
            step = velocity * correction / (ops.sqrt(squares) + 1e-8) + weights * self.decay
            moments = [velocity, squares]
        pieces = operators.split(weights - step * (rate * self.relative_rate), self.sizes)
        return list(zip(self.moments, moments)) + [
            (member, piece.reshape(member.shape)) for member, piece in zip(self.members, pieces)
        ]

    def rebind(self, gradient: Tensor, rate: float, scale: float, correction: float) -> None:
        """Makes each parameter a view of the new vector, which takes no launch."""
        for parameter, value in self._next(gradient, rate, scale, correction):
            parameter.set_data(value)

    def assign(self, gradient: Tensor, rate: Tensor, scale: Tensor, correction: Tensor) -> None:
        """In a graph, the values must be copied."""
        for parameter, value in self._next(gradient, rate, scale, correction):
            ops.assign(parameter, value)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return ops.cat([tensor.reshape(-1) for tensor in tensors])


def _squares(*vectors: Tensor) -> Tensor:
    return sum([ops.square(vector).sum() for vector in vectors])
