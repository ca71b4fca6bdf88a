"""Region proposals from the outputs of an RPN head."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array, Four
from frcnn.kernels.dispatch import run


def proposals(
    scores: Sequence[ArrayLike],
    deltas: Sequence[ArrayLike],
    anchors: ArrayLike,
    image_sizes: ArrayLike,
    *,
    pre_nms: int = 2000,
    max_output: int = 2000,
    iou_threshold: float = 0.7,
    min_size: float = 0.0,
    means: Four = (0, 0, 0, 0),
    stds: Four = (1, 1, 1, 1),
    wh_ratio_clip: float = 0.016,
    offset: int = 0,
    channels_last: bool = False,
) -> tuple[Array, Array, Array]:
    """Each image's best boxes (B, K, 4), their scores (B, K) and a mask of the real rows.

    Each level has `scores` (B, A, H, W) and `deltas` (B, 4A, H, W), or both channels last.
    `anchors` holds the levels' grids one after another. On each level the `pre_nms` best are
    decoded, clipped to `image_sizes` (B, 2), dropped if a side is below `min_size` or NaN, and
    suppressed. The `max_output` best of all levels remain. The earlier anchor wins a tie.
    """
    coder, selection = (means, stds, offset, wh_ratio_clip), (min_size, iou_threshold, max_output)
    options = (*coder, *selection, pre_nms, channels_last, len(scores), len(deltas))
    return run("proposals", (*scores, *deltas, anchors, image_sizes), options)
