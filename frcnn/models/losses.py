"""The two stages' losses, as means over the sampled rows. Label -1 marks padding.

Each works out its own gradient, which is short, so that on the CPU it can run on arrays. There
`labels` is one. A head's outputs come with `choices` (R,), the group of columns that each row uses.
"""

import numpy as np
from mindspore import Tensor, nn

from frcnn.models import either
from frcnn.models.glue import Values, at_least, counting, detached, is_array
from frcnn.models.on_arrays import Traced
from frcnn.models.operators import widened


def objectness_loss(logits: Values, choices: Values, labels: Values) -> Values:
    """Binary cross entropy of logits (R, anchors)."""
    logits = widened(logits)
    chosen = _one_hot(choices, logits.shape[1])
    x, truth = (detached(logits, labels) * chosen).sum(1), _ones_from(labels, 1)
    softplus = x.clip(0, None) + either.log1p(either.exp(-either.abs(x)))
    slopes = (either.exp(x - softplus) - truth).reshape(-1, 1) * chosen
    return _mean(logits, softplus - x * truth, slopes, labels, 0)


def class_loss(logits: Values, labels: Values) -> Values:
    """Cross entropy of logits (R, classes + 1)."""
    logits = widened(logits)
    x, truth = detached(logits, labels), _one_hot(labels, logits.shape[1])
    x = x - either.amax(x, 1, keepdims=True)
    x = x - either.log(either.exp(x).sum(1, keepdims=True))
    return _mean(logits, -(x * truth).sum(1), either.exp(x) - truth, labels, 0)


def box_loss(
    deltas: Values, choices: Values, targets: Values, labels: Values, beta: float
) -> Values:
    """Smooth L1 distance of deltas (R, 4 * groups) from targets (R, 4), for positive rows."""
    deltas = widened(deltas)
    count, groups = len(labels), deltas.shape[1] // 4
    chosen = _one_hot(choices, groups).reshape(count, groups, 1)
    errors = (detached(deltas, labels).reshape(count, groups, 4) * chosen).sum(1) - targets
    slopes = (errors * (1 / beta)).clip(-1.0, 1.0) if beta > 0 else either.sign(errors)
    losses = (slopes * (errors - slopes * (beta / 2))).sum(1)
    slopes = (slopes.reshape(count, 1, 4) * chosen).reshape(count, -1)
    return _mean(deltas, losses, slopes, labels, 1)


def added(a: Values, b: Values) -> Values:
    """The sum of two losses."""
    if is_array(a):
        return Traced(a.value + b.value, (a, b), lambda grad: (grad.copy(), grad.copy()))
    return a + b


def _one_hot(choices: Values, count: int) -> Values:
    return (choices.reshape(-1, 1) == counting(count, choices, "int32")).astype("float32")


def _ones_from(labels: Values, lowest: int) -> Values:
    return at_least(labels, lowest).astype("float32")


def _mean(x: Values, losses: Values, slopes: Values, labels: Values, lowest: int) -> Values:
    """The sum over the rows whose label is at least `lowest`, divided by all sampled rows."""
    weights = _ones_from(labels, lowest) / _ones_from(labels, 0).sum(0, keepdims=True).clip(1, None)
    loss, slopes = (losses * weights).sum(), slopes * weights.reshape(-1, 1)
    if is_array(x):
        return Traced(np.asarray(loss), (x,), lambda grad: (slopes * grad,))
    if is_array(labels):
        loss, slopes = Tensor(np.asarray(loss)), Tensor.from_numpy(slopes)
    return _with_gradient(x, loss, slopes)


class _WithGradient(nn.Cell):
    """Gives `loss`, as a function of `x` that has the gradient `slopes`."""

    def construct(self, x: Tensor, loss: Tensor, slopes: Tensor) -> Tensor:
        return loss * 1.0

    def bprop(
        self, x: Tensor, loss: Tensor, slopes: Tensor, out: Tensor, dout: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        return slopes * dout, dout, slopes * 0.0


_with_gradient = _WithGradient()
