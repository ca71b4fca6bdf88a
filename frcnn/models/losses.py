"""The two stages' losses, as means over the sampled rows. Label -1 marks padding."""

import mindspore as ms
from mindspore import Tensor

from frcnn import ops


def objectness_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Binary cross entropy of logits (R,)."""
    losses = ops.SigmoidCrossEntropyWithLogits()(logits, (labels > 0).astype(ms.float32))
    return _mean(losses, labels >= 0, labels)


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross entropy of logits (R, classes + 1)."""
    losses = -pick(ops.log_softmax(logits), labels.clamp(min=0), 1)
    return _mean(losses.reshape(-1), labels >= 0, labels)


def box_loss(deltas: Tensor, targets: Tensor, labels: Tensor, beta: float) -> Tensor:
    """Smooth L1 distance of deltas (R, 4). Only positive rows add to it."""
    distance = ops.abs(deltas - targets)
    if beta > 0:
        near = ops.minimum(distance, beta)
        distance = distance - near + near * near * (0.5 / beta)
    return _mean(distance.sum(1), labels > 0, labels)


def pick(rows: Tensor, choices: Tensor, width: int) -> Tensor:
    """Takes from each row the group of `width` columns that `choices` (R,) names."""
    count, columns = rows.shape
    firsts = ops.arange(0, count * columns // width, columns // width, dtype=ms.int32)
    return ops.gather(rows.reshape(-1, width), firsts + choices, 0)


def _mean(losses: Tensor, counted: Tensor, labels: Tensor) -> Tensor:
    sampled = (labels >= 0).astype(ms.float32).sum()
    return (losses * counted.astype(ms.float32)).sum() / ops.maximum(sampled, 1.0)
