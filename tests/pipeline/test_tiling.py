"""Tiles, with a model that reports just what it is shown: each colour is an object."""

import numpy as np
import pytest
from PIL import Image
from support.pipeline import frcnn as run
from support.pipeline import read

from frcnn import Detector
from frcnn.config import Config
from frcnn.inference import tiling
from frcnn.inference.detections import Detections
from frcnn.kernels import box_iou

TILE = (96, 128)
CONFIG = Config().updated(
    {"data": {"resize": "fit", "size": TILE}, "model": {"max_detections": 20}}
)


class Colours:
    """Finds patches of which the red is an object's number and the green its complement.

    A patch that is cut gets a higher score than a whole one, so NMS alone would keep the piece.
    """

    native = sees_pieces = True

    def __init__(self, smallest):
        self.smallest, self.shapes = smallest, set()

    def runs_on_arrays(self):
        return True

    def __call__(self, images, sizes):
        self.shapes.add(images.shape[1:3])
        red, green, blue = np.moveaxis(images[0].astype(int), 2, 0)
        numbers, rows = np.where((blue == 255) & (red + green == 255), red, 0), []
        for number in np.unique(numbers[numbers > 0]):
            ys, xs = np.nonzero(numbers == number)
            box = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
            is_cut = 0 in box or (box[2:] == sizes[0, ::-1]).any()
            if max(box[2:] - box[:2]) >= self.smallest and (is_cut <= self.sees_pieces):
                rows.append([*box, 0.9 if is_cut else 0.8, 1 + number % 2])
        table = np.float32(rows).reshape(1, -1, 6)[:, : CONFIG.model.max_detections]
        return table[..., :4], table[..., 4], table[..., 5].astype(np.int32)


def painted(boxes, size):
    pixels = np.zeros((*size, 3), np.uint8)
    for number, (x1, y1, x2, y2) in enumerate(boxes, 1):
        pixels[y1:y2, x1:x2] = number, 255 - number, 255
    return pixels


def scattered(seed, size, sides, count):
    """Boxes that keep apart."""
    rng, boxes = np.random.default_rng(seed), np.zeros((0, 4), int)
    for _ in range(count):
        spans = np.minimum(rng.integers(*sides, 2), np.array(size[::-1]) - 1)
        corner = rng.integers(0, size[::-1] - spans, endpoint=True)
        box = np.r_[corner, corner + spans]
        if not box_iou(box[None] + [-9, -9, 9, 9], boxes).any():
            boxes = np.vstack([boxes, box])
    return boxes


def assert_each_is_found_once(found, boxes, iou):
    assert len(found) == len(boxes)
    overlaps = box_iou(boxes, found.boxes)
    assert overlaps.max(axis=1).min() >= iou
    assert found.labels[overlaps.argmax(axis=1)].tolist() == [
        1 + number % 2 for number in range(1, len(boxes) + 1)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("size", "sides", "iou"),
    [
        ((500, 700), (8, 20), 1),  # within the overlap
        ((500, 700), (20, 70), 0.85),  # larger than the overlap
        ((700, 900), (40, 300), 0.75),  # larger than a tile
        ((40, 900), (8, 30), 1),  # a strip
    ],
)
def test_each_object_is_found_once(size, sides, iou, seed):
    boxes, model = scattered(seed, size, sides, 120), Colours(smallest=6)
    [found] = Detector(model, CONFIG, "ab").predict(painted(boxes, size), tile=True)
    assert_each_is_found_once(found, boxes, iou)
    assert all(height <= 96 and width <= 128 for height, width in model.shapes)


def test_a_large_object_whose_pieces_look_like_nothing():
    boxes, model = np.array([[100, 90, 400, 330]]), Colours(smallest=6)
    model.sees_pieces = False
    [found] = Detector(model, CONFIG, "ab").predict(painted(boxes, (500, 700)), tile=True)
    assert_each_is_found_once(found, boxes, 0.9)


def test_a_long_thin_object_is_stitched():
    boxes = np.array([[30, 101, 650, 102]])
    detector = Detector(Colours(smallest=6), CONFIG, "ab")
    assert_each_is_found_once(*detector.predict(painted(boxes, (300, 700)), tile=True), boxes, 1)


@pytest.mark.parametrize(
    ("large", "score", "label", "kept"),
    [
        ((0, 0, 100, 80), 0.7, 1, [0.8]),  # A finer tile had it in view, and saw something else.
        ((0, 0, 100, 80), 0.9, 1, [0.9, 0.8]),
        ((0, 0, 200, 150), 0.9, 1, [0.9]),  # No finer tile could tell a part from the whole.
        ((0, 0, 200, 150), 0.9, 2, [0.9, 0.8]),
        ((0, 0, 200, 150), 0.7, 1, [0.8, 0.7]),
    ],
)
def test_a_small_box_within_one_from_a_coarser_tile(large, score, label, kept):
    rows = {1: [[10, 10, 40, 40, 0.8, 1]], 2: [[*large, score, label]]}

    def look(windows):
        for x, y, _, _, zoom in windows:
            table = np.float32(rows[zoom] if x == y == 0 else []).reshape(-1, 6)
            yield Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int32), ("a", "b"))

    assert tiling.detect_in_tiles(look, (192, 256), TILE, 0.5).scores == pytest.approx(kept)


def test_tiles_have_the_training_scale_and_are_advised(caplog):
    boxes = scattered(0, (900, 1200), (24, 40), 40)
    detector = Detector(Colours(smallest=8), CONFIG, "ab", picture_size=(192, 256))
    picture = painted(boxes, (900, 1200))
    assert_each_is_found_once(*detector.predict(picture, tile=True), boxes, 0.6)
    detector.predict(picture[:300, :400])
    assert not caplog.text
    assert [len(found) for found in detector.predict([picture] * 2)] == [0, 0]
    assert caplog.text.count("1200×900 is shrunk 9.4 times") == 1
    assert not len(detector.predict(picture, tile=(900, 1200))[0])


def test_a_full_tile_is_reported(caplog):
    boxes = [(x, y, x + 8, y + 8) for x in range(4, 200, 12) for y in range(4, 80, 12)]
    Detector(Colours(smallest=6), CONFIG, "ab").predict(painted(boxes, (96, 220)), tile=True)
    assert caplog.text.count("a tile reached the limit of 20 boxes") == 1


def test_the_command_tiles_as_training_saw(finished_run, shapes, tmp_path, capsys):
    detector, small = Detector.load(finished_run / "last.ckpt"), shapes / "train" / "00001.jpg"
    assert detector.with_settings({"model": {"max_detections": 5}}).picture_size == (60, 80)
    alone, tiled = (detector.predict(small, threshold=0, tile=tile)[0] for tile in (False, True))
    np.testing.assert_equal(vars(tiled), vars(alone))
    with Image.open(small) as picture:
        Image.fromarray(np.tile(picture, (3, 3, 1))).save(large := tmp_path / "a.png")
    command = ("predict", "--checkpoint", finished_run / "last.ckpt", "--threshold", 0)
    command += ("--out", tmp_path / "out", "--overwrite")
    for options, tile in ((["--tile"], (60, 80)), (["--tile-size", 100, 90], (100, 90))):
        assert run(*command, *options, large) == 0
        [expected] = detector.predict(large, threshold=0, tile=tile)
        found = [d["box"] for d in read(tmp_path / "out/predictions.json")[0]["detections"]]
        np.testing.assert_allclose(found, expected.boxes, atol=0.01)
        assert len(found) > detector.config.model.max_detections
    assert run(*command, large, "--tile-size", 0, 64) == 1
    assert "a tile's size must be" in capsys.readouterr().err


def test_a_picture_of_too_many_tiles_is_one_fault(finished_run, tmp_path, monkeypatch):
    monkeypatch.setattr(tiling, "MAX_TILES", 8)
    for name, size in {"a.png": (90, 70), "b.png": (200, 150), "c.png": (90, 70)}.items():
        Image.new("RGB", size).save(tmp_path / name)
    options = ("--checkpoint", finished_run / "last.ckpt", "--out", tmp_path / "out", "--tile")
    assert run("predict", tmp_path, *options) == 1
    first, large, last = read(tmp_path / "out" / "predictions.json")
    assert "b.png of 200×150 would take 9 tiles" in large["error"]
    assert first["detections"] == last["detections"]
    with pytest.raises(ValueError, match="would take 9 tiles"):
        Detector.load(finished_run / "last.ckpt").predict(tmp_path / "b.png", tile=True)
