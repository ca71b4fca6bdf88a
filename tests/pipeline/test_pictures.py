import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from support.pipeline import bright_box, document, marked, write_coco

from frcnn.data import open_dataset, pictures


def encoded(picture, kind, **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def orientation(value):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = value
    return exif


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *(("1", "PNG"), ("L", "JPEG"), ("LA", "PNG"), ("P", "GIF")),
        *(("CMYK", "JPEG"), ("RGBA", "WEBP"), ("RGB", "BMP")),
    ],
)
def test_colour_modes(mode, kind):
    picture = pictures.decode(encoded(marked().convert(mode), kind), "a")
    assert (picture.mode, bright_box(picture)) == ("RGB", [10, 5, 30, 20])


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_and_not_clipped(kind):
    data = encoded(Image.fromarray(np.array([[0, 257, 32896, 65535]], np.uint16)), kind)
    assert np.asarray(pictures.decode(data, "a"))[0, :, 1].tolist() == [0, 1, 128, 255]


def test_transparency_shows_white():
    data = encoded(Image.fromarray(np.array([[[9, 8, 7, 0], [9, 8, 7, 255]]], np.uint8)), "PNG")
    assert np.asarray(pictures.decode(data, "a")).tolist() == [[[255, 255, 255], [9, 8, 7]]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("value", range(1, 9))
def test_pictures_are_turned_as_a_viewer_turns_them(kind, value):
    data = encoded(marked(), kind, exif=orientation(value))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(pictures.decode(data, "a"), expected)
    assert pictures.measure(data, "a")[1] == ((60, 40) if value > 4 else (40, 60))


@pytest.mark.parametrize("labelled", ["upright", "as stored"])
def test_boxes_land_on_rotated_objects(labelled, tmp_path):
    root = write_coco(tmp_path, document(1))
    stored = marked().transpose(Image.Transpose.ROTATE_90) if labelled == "upright" else marked()
    stored.save(root / "train2017" / "1.png", "JPEG", exif=orientation(6))
    dataset = open_dataset(root)
    [sample] = dataset.samples
    assert bright_box(dataset.picture(sample)) == sample.boxes[0].tolist() == [10, 5, 30, 20]


def test_a_large_jpeg_is_decoded_no_smaller_than_asked():
    data = encoded(marked(size=(800, 1200)), "JPEG")
    assert pictures.decode(data, "a", enough=150).size == (300, 200)
