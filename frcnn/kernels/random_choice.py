"""Seeded sampling from a mask."""

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array, Seed, seed_words
from frcnn.kernels.dispatch import run


def random_choice(
    mask: ArrayLike, count: int, seed: Seed, *, batched: bool = False
) -> tuple[Array, Array]:
    """A uniform sample of up to `count` of the mask's true elements, without replacement.

    Returns their coordinates (count, mask.ndim) as int32, padded with zeros, and a mask (count,) of
    the rows that are not padding. With `batched`, each item of the first axis has its own sample.
    A seed gives the same sample on every machine.
    """
    return run("random_choice", (mask, seed_words(seed)), (count, batched))
