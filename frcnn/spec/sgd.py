"""The optimisers' passes over a tensor. CPU only."""

from __future__ import annotations

from frcnn.spec.declaration import SUMS, declare
from frcnn.spec.kinds import Array, Input


@declare(tolerance=SUMS)
def sum_of_squares(values: Input) -> Array:
    """The sum, of shape (1,), for float32 `values`. Its bits do not depend on the threads."""
    return locals()


@declare(updates=("weights", "velocity"))
def sgd_update(weights: Input, velocity: Input, gradient: Input, factors: Input) -> Array:
    """One step of momentum SGD, in place, on contiguous float32 arrays of one shape.

    With `factors` of rate, momentum, decay and scale, velocity becomes `momentum * velocity +
    scale * gradient + decay * weights`, and the weights fall by rate times that. The result means
    nothing: a MindSpore operator must have one.
    """
    return locals()


@declare(updates=("weights", "velocity", "squares"))
def adamw_update(
    weights: Input, velocity: Input, squares: Input, gradient: Input, factors: Input
) -> Array:
    """One step of AdamW, in place like `sgd_update`, whose four `factors` it follows with two more.

    Those are the momentum of `squares`, and the correction of both means' bias. `velocity` and
    `squares` are running means of `scale * gradient` and its square. The weights fall by rate times
    `correction * velocity / (sqrt(squares) + 1e-8) + decay * weights`.
    """
    return locals()
