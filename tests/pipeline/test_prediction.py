import io
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from support.pipeline import RELEASED, marked, read
from support.pipeline import frcnn as run

import frcnn
from frcnn.checkpoint import Checkpoint
from frcnn.drawing import draw
from frcnn.inference.detections import Detections


@pytest.fixture(scope="module")
def detector(finished_run):
    return frcnn.Detector.load(finished_run / "last.ckpt")


@pytest.fixture
def predict(finished_run):
    checkpoint = finished_run / "last.ckpt"
    return lambda *options: run("predict", "--checkpoint", checkpoint, "--threshold", 0, *options)


def test_paths_arrays_and_images_give_the_same(detector, shapes):
    path = shapes / "val" / "00001.jpg"
    with Image.open(path) as image:
        bgr = np.array(image)[:, :, ::-1].copy()
        inputs = [path, str(path), image, bgr[:, :, ::-1], np.array(image.convert("RGBA"))]
        first, *others = detector.predict(inputs) + detector.predict(path)
    others += detector.predict(path.read_bytes()) + detector.predict([bytearray(path.read_bytes())])
    assert len(first) > 0
    assert (np.diff(first.scores) <= 0).all()
    assert first.names == [detector.classes[label - 1] for label in first.labels]
    for other in others:
        np.testing.assert_equal(vars(other), vars(first))
    [best] = detector.predict([path], threshold=float(first.scores[0]))
    assert best.scores.tolist() == [s for s in first.scores if s == first.scores[0]]
    assert detector.predict([]) == []


def test_a_folder_stands_for_its_pictures(detector, shapes, tmp_path):
    paths = sorted((shapes / "val").iterdir())
    results = detector.predict([shapes / "val", paths[0]], threshold=0)
    assert [found.file for found in results] == [*paths, None]
    for found, alone in zip(results, detector.predict(paths, threshold=0)):
        np.testing.assert_array_equal(found.boxes, alone.boxes)
    with pytest.raises(ValueError, match="found no pictures"):
        detector.predict(tmp_path)
    with pytest.raises(ValueError, match="of 4 bytes is not a picture"):
        detector.predict(b"text")
    with pytest.raises(ValueError, match="is a video: give it to"):
        detector.predict("clip.MP4")
    with pytest.raises(TypeError, match="a picture must be a path"):
        detector.predict(None)  # as OpenCV gives for a missing file


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000, 3), (3000, 2, 1), (1500, 2000, 3)])
def test_boxes_lie_in_pictures_of_any_shape(detector, shape):
    [found] = detector.predict(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    assert found.boxes.shape == (len(found), 4)
    assert ((found.boxes >= 0) & (found.boxes <= [shape[1], shape[0]] * 2)).all()


@pytest.mark.parametrize(
    "array",
    [np.zeros((8, 8, 3), np.float32), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)],
)
def test_a_bad_array_is_explained(detector, array):
    with pytest.raises(ValueError, match=r"must be uint8 with shape \(height, width, 3\)"):
        detector.predict([array])


def test_files_and_folders(predict, detector, tmp_path, capsys):
    for name in ("in/a.jpg", "in/deep/猫.PNG", "in/c.bmp", "other/a.jpg", "in/.hidden/d.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        marked().save(tmp_path / name)
    (tmp_path / "in" / "notes.txt").write_text("no picture")
    (tmp_path / "in" / "broken.jpg").write_text("no picture")
    out = tmp_path / "in" / "out"
    command = (tmp_path / "in", tmp_path / "other" / "a.jpg", "--out", out)
    for options in ((), ("--overwrite",)):
        assert predict(*command, *options) == 1
        assert "broken.jpg is not a picture" in capsys.readouterr().err
        written = sorted(str(path.relative_to(out)) for path in out.rglob("*.*"))
        assert written == ["a-2.jpg", "a.jpg", "c.bmp.png", "deep/猫.PNG", "predictions.json"]

    entries = read(out / "predictions.json")
    assert ["error" in entry for entry in entries] == [False, True, False, False, False]
    [found] = detector.predict(entries[0]["file"], threshold=0)
    assert [d["class"] for d in entries[0]["detections"]] == found.names != []
    np.testing.assert_allclose([d["box"] for d in entries[0]["detections"]], found.boxes, atol=0.01)
    assert predict(*command) == 1
    assert "already exists" in capsys.readouterr().err


def test_a_rotated_photo_gives_what_the_upright_one_gives(predict, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    marked().transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    marked().save(tmp_path / "b.png")
    assert predict(tmp_path / "a.png", tmp_path / "b.png", "--out", tmp_path / "out") == 0
    rotated, upright = read(tmp_path / "out" / "predictions.json")
    assert rotated["detections"] == upright["detections"] != []
    assert (tmp_path / "out/a.png").read_bytes() == (tmp_path / "out/b.png").read_bytes()


def test_a_stopped_job_leaves_the_earlier_list(predict, shapes, tmp_path, monkeypatch, capsys):
    command = (shapes / "val", "--out", tmp_path, "--overwrite")
    assert predict(*command) == 0
    whole = read(tmp_path / "predictions.json")
    monkeypatch.setattr("frcnn.drawing.save", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert predict(*command) == 130
    assert "predictions.partial.json lists 1 of the 5 files" in capsys.readouterr().out
    assert read(tmp_path / "predictions.json") == whole
    assert read(tmp_path / "predictions.partial.json")[0]["detections"] == whole[0]["detections"]


def test_inputs_are_never_drawn_over(predict, tmp_path, capsys):
    marked().save(tmp_path / "a.png")
    assert predict(tmp_path, "--out", tmp_path, "--overwrite") == 1
    assert "would replace an input" in capsys.readouterr().err
    with Image.open(tmp_path / "a.png") as kept:
        np.testing.assert_array_equal(kept, marked())


def test_every_file_in_a_folder_is_predicted_or_accounted_for(predict, tmp_path, capsys):
    photos = tmp_path / "photos"
    long_name = "n" * 250 + ".bmp"  # too long once ".png" is added
    for name in ("photos/a.jpg", "photos/no-suffix", "photos/.b.jpg", "elsewhere/d.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        marked().save(tmp_path / name, "JPEG")
    marked().save(photos / long_name)
    (photos / "linked").symlink_to("../elsewhere")
    (photos / "loop").symlink_to(".")
    (photos / "gone.jpg").symlink_to("nowhere.jpg")
    for name in ("phone.heic", "x.txt", "y.txt"):
        (photos / name).write_text("unreadable")
    assert predict(photos, "--out", tmp_path / "out") == 1
    entries = {
        str(Path(entry["file"]).relative_to(photos)): ("detections" in entry, "error" in entry)
        for entry in read(tmp_path / "out" / "predictions.json")
    }
    assert entries == (
        dict.fromkeys(["a.jpg", "linked/d.jpg", "no-suffix"], (True, False))
        | dict.fromkeys(["gone.jpg", "phone.heic"], (False, True))
        | {long_name: (True, True)}
    )
    output, errors = capsys.readouterr()
    assert "3 of the files failed" in errors
    assert f"skipped 2 (no pictures, named *.txt): '{photos}/x.txt', '{photos}/y.txt'" in output
    assert f"skipped 1 (hidden): '{photos}/.b.jpg'" in output
    assert f"through links): '{photos}/loop'" in output
    assert "4 pictures reached the limit of 10 boxes" in output


def test_a_threshold_under_the_checkpoints_own_is_honoured(tmp_path):
    checkpoint, picture = RELEASED / "zoo.ckpt", RELEASED / "data" / "train" / "00001.png"
    detector = frcnn.Detector.load(checkpoint)
    [lower], [low] = (detector.predict(picture, threshold=t) for t in (0.001, 0.01))
    [usual] = detector.predict(picture)
    assert 0.001 <= lower.scores[-1] < 0.01 <= low.scores[-1] < 0.05 <= usual.scores[-1]
    options = ["--checkpoint", checkpoint, "--out", tmp_path, "--threshold", 0.01]
    assert run("predict", picture, *options) == 0
    assert len(read(tmp_path / "predictions.json")[0]["detections"]) == len(low)


def test_the_checkpoints_threshold_is_the_default_and_the_users_wins(tmp_path):
    picture, path = RELEASED / "data" / "train" / "00001.png", tmp_path / "scored.ckpt"
    [every] = frcnn.Detector.load(RELEASED / "zoo.ckpt").predict(picture)
    assert len(every) > 2
    replace(Checkpoint.load(RELEASED / "zoo.ckpt"), threshold=float(every.scores[1])).save(path)
    detector, usual = frcnn.Detector.load(path), {"model": {"score_threshold": 0.05}}
    for same in (detector, detector.with_settings({"model": {"max_detections": 50}})):
        assert len(same.predict(picture)[0]) == 2
    for lower in (detector.with_settings(usual), frcnn.Detector.load(path, usual)):
        assert len(lower.predict(picture)[0]) == len(every)
    assert len(detector.predict(picture, threshold=0.05)[0]) == len(every)

    def count(*options):
        out = ("--out", tmp_path, "--overwrite")
        assert run("predict", picture, "--checkpoint", path, *out, *options) == 0
        return len(read(tmp_path / "predictions.json")[0]["detections"])

    assert count() == 2
    assert count("--threshold", 0.05) == count("--set", "model.score_threshold=0.05") == len(every)


def test_a_drawn_box_lies_on_its_edges_under_its_tag():
    picture = Image.new("RGB", (200, 100))
    found = Detections(np.float32([[20, 40, 150, 90]]), np.float32([0.9]), np.int32([1]), ("cat",))
    inked = np.asarray(draw(picture, found)).any(axis=2)
    assert np.flatnonzero(inked[60]).tolist() == [20, 149]
    assert np.flatnonzero(inked[:, 140]).tolist() == [40, 89]
    assert inked[30:40, 20:50].mean() > 0.5
    assert not np.asarray(picture).any()


def test_an_open_file_is_not_taken_line_by_line(detector):
    with pytest.raises(TypeError, match="not BytesIO"):
        detector.predict(io.BytesIO((RELEASED / "data" / "train" / "00001.png").read_bytes()))
