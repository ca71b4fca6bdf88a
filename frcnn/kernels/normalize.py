"""Pictures as a network's input. CPU only."""

from numpy.typing import ArrayLike

from frcnn.kernels.convert import Array
from frcnn.kernels.dispatch import run

Colour = tuple[float, float, float]


def normalize_images(
    images: ArrayLike, image_sizes: ArrayLike, *, mean: Colour, std: Colour
) -> Array:
    """`(images - mean) / std` for (B, H, W, 3), and zero beyond each (height, width) in (B, 2)."""
    return run("normalize_images", (images, image_sizes), (mean, std))
