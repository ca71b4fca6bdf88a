"""Pictures with their detections drawn on."""

import colorsys
import math
from functools import lru_cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from frcnn.data.pictures import to_rgb
from frcnn.data.transforms import Size
from frcnn.files import replacing
from frcnn.inference.detections import Detections

#: The comment in every file that holds drawings.
SIGNATURE = b"Drawn by frcnn"
_GOLDEN_RATIO = 0.618034


def _colour(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep hues apart, however many classes there are.
    hue = (0.13 + (label - 1) * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.6, 1.0))


@lru_cache(maxsize=16)
def load_font(path: Path | None, size: int) -> ImageFont.FreeTypeFont:
    """A font file, or by default matplotlib's DejaVu Sans: Latin, Greek and Cyrillic."""
    path = path or Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    try:
        return ImageFont.truetype(path, size)
    except OSError as error:
        raise OSError(f"cannot use {path} as a font: {error}") from None


def draw(
    picture: Image.Image, found: Detections, *, font: Path | None = None, tile: Size | None = None
) -> Image.Image:
    """An upright copy of a picture with each box, its class and its score. The best lie on top.

    With a `tile`, lines and letters suit a picture of that size, as the objects do.
    """
    canvas = to_rgb(picture).copy()
    pen = ImageDraw.Draw(canvas)
    side = min(math.prod(canvas.size), 4 * math.prod(tile or canvas.size)) ** 0.5
    line = max(1, round(side / 300))
    face = load_font(font, max(9, round(side / 45)))
    tag_height = sum(face.getmetrics())
    objects = list(zip(found.boxes.round().tolist(), found.labels, found.names, found.scores))[::-1]
    for (x1, y1, x2, y2), label, _, _ in objects:
        pen.rectangle((x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)), None, _colour(label), line)
    for (x1, y1, _, _), label, name, score in objects:
        text = f"{name} {score:.2f}"
        tag_width = face.getlength(text) + 2 * line
        # Above the box where there is room, and always inside the picture.
        left = max(0, min(x1, canvas.width - tag_width))
        top = y1 - tag_height if y1 >= tag_height else y1
        pen.rectangle((left, top, left + tag_width, top + tag_height), _colour(label))
        pen.text((left + line, top), text, "black", face)
    return canvas


def save(drawn: Image.Image, path: Path) -> None:
    """Writes a PNG if the name says so, and otherwise a JPEG."""
    comments = PngImagePlugin.PngInfo()
    comments.add_text("Comment", SIGNATURE)
    with replacing(path) as partial:
        if path.suffix.lower() == ".png":
            drawn.save(partial, "PNG", pnginfo=comments, compress_level=1, icc_profile=None)
        else:
            drawn.save(partial, "JPEG", comment=SIGNATURE, quality=92, icc_profile=None)
