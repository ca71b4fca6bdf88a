"""Decoding pictures of any common kind to 8-bit RGB."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
)
# What turns a picture upright, by EXIF orientation. From 5 on, height and width change places.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Phones take 108-megapixel photos. Pillow's error, at 179 megapixels, stays.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Image.Image]:
    try:
        yield Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"{name} is not a picture in {', '.join(FORMATS)} format") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} cannot be decoded: {error}") from None


def _orientation(picture: Image.Image) -> int:
    return picture.getexif().get(ExifTags.Base.Orientation, 1)


def to_rgb(picture: Image.Image, *, upright: bool = True) -> Image.Image:
    """8-bit RGB as a viewer shows it: turned by its EXIF tag, with white behind transparency."""
    picture.load()
    turn = _UPRIGHT.get(_orientation(picture))
    if picture.mode == "F":
        raise ValueError("floating-point pixels have no agreed range; save it with 8 or 16 bits")
    if picture.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255.
        picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    if turn is not None:
        picture = picture.transpose(turn) if upright else picture.copy()
        picture.info = {}  # or the tag would turn it again
    return picture


def decode(data: bytes, name: str, *, upright: bool = True, enough: int = 0) -> Image.Image:
    """An RGB picture. With `enough`, a JPEG may come out smaller, but no side under that."""
    with _opened(data, name) as picture:
        if enough:
            picture.draft(None, (enough, enough))
        return to_rgb(picture, upright=upright)


def read(path: Path) -> Image.Image:
    return decode(path.read_bytes(), str(path))


def measure(data: bytes, name: str) -> tuple[tuple[int, int], tuple[int, int]]:
    """(height, width) as stored and when upright. Decodes all of it, so damage is found."""
    with _opened(data, name) as picture:
        full_size = picture.size
        reduced = picture.draft(None, (1, 1))
        to_rgb(picture, upright=False)
        width, height = full_size if reduced else picture.size
        turned = _orientation(picture) in (5, 6, 7, 8)
        return (height, width), (width, height) if turned else (height, width)
