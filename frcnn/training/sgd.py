"""Momentum SGD: one native pass over the weights on the CPU, and stock operators elsewhere."""

import math
from collections.abc import Sequence

import numpy as np
from mindspore import Parameter, Tensor, ops

from frcnn.ops import backend
from frcnn.ops.custom import call


def _native() -> bool:
    return backend.device() == "CPU" and backend.preference() != "stock"


def global_norm(tensors: Sequence[Tensor]) -> float:
    """The Euclidean length of all the tensors together."""
    if _native():
        sums = [call("sum_of_squares", (tensor,), ()) for tensor in tensors]
    else:
        sums = [ops.square(tensor).sum() for tensor in tensors]
    return math.sqrt(ops.stack(sums).asnumpy().sum(dtype=np.float64))


def update(
    parameters: Sequence[Parameter],
    velocities: Sequence[Parameter],
    gradients: Sequence[Tensor],
    *,
    rate: float,
    momentum: float,
    decay: float,
    scale: float,
) -> None:
    """In place: v = momentum * v + scale * gradient + decay * p, and then p -= rate * v.

    Biases and norms, the parameters of one dimension, do not decay.
    """
    native = _native()
    factors = [Tensor(np.array([rate, momentum, d, scale], np.float32)) for d in (0, decay)]
    apply_momentum, scalars = ops.ApplyMomentum(), ops.unstack(factors[0])
    for parameter, velocity, gradient in zip(parameters, velocities, gradients):
        decays = parameter.ndim > 1
        if native:
            call("sgd_update", (parameter, velocity, gradient, factors[decays]), ())
        else:
            gradient = gradient * scale + parameter * decay if decays else gradient * scale
            apply_momentum(parameter, velocity, scalars[0], gradient, scalars[1])
