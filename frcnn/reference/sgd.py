"""The optimisers' passes over a tensor."""

import numpy as np
from numpy.typing import ArrayLike

from frcnn.reference.arrays import as_floats, defines
from frcnn.spec.kinds import Array


@defines
def sum_of_squares(values: ArrayLike) -> Array:
    return as_floats([np.square(values, dtype=np.float64).sum()])


@defines
def sgd_update(weights: Array, velocity: Array, gradient: Array, factors: ArrayLike) -> Array:
    rate, momentum, decay, scale = as_floats(factors)
    velocity[...] = momentum * velocity + scale * gradient + decay * weights
    weights -= rate * velocity
    return np.zeros(1, np.float32)


@defines
def adamw_update(
    weights: Array, velocity: Array, squares: Array, gradient: Array, factors: ArrayLike
) -> Array:
    rate, momentum, decay, scale, square_momentum, correction = as_floats(factors)
    velocity[...] = momentum * velocity + (1 - momentum) * scale * gradient
    squares[...] = square_momentum * squares + (1 - square_momentum) * np.square(scale * gradient)
    weights -= rate * (correction * velocity / (np.sqrt(squares) + 1e-8) + decay * weights)
    return np.zeros(1, np.float32)
