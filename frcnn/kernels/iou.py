"""Overlap of every box with every other."""

from typing import Literal

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run

IouMode = Literal["iou", "iof", "giou"]


def box_iou(a: ArrayLike, b: ArrayLike, *, mode: IouMode = "iou", offset: int = 0) -> Array:
    """The (N, M) overlaps of boxes `a` (N, 4) and `b` (M, 4), given as x1, y1, x2, y2.

    A side is `x2 - x1 + offset`. "iof" divides the intersection by the area of the box from `a`,
    and "giou" is generalised IoU. The IoU of a box with no area or with a NaN is 0.
    """
    return run("box_iou", (a, b), (mode, offset))
