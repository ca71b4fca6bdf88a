"""Whether boxes lie within a picture."""

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run


def check_valid(boxes: ArrayLike, img_metas: ArrayLike) -> Array:
    """A mask of the boxes (N, 4) within [0, size * ratio - 1], for metas (height, width, ratio)."""
    return run("check_valid", (boxes, img_metas), ())
