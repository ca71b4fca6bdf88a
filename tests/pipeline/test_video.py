import json
import sys
from fractions import Fraction

import numpy as np
import pytest
from support.pipeline import RELEASED, bright_box, marked, read
from support.pipeline import frcnn as run

import frcnn

av = pytest.importorskip("av")
CHECKPOINT = RELEASED / "zoo.ckpt"


def predict(*options, threshold=1):
    return run("predict", "--checkpoint", CHECKPOINT, "--threshold", threshold, *options)


def write(path, pictures, milliseconds=None, codec="libx264", pixels="yuv420p", prepare=None):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10)
        stream.height, stream.width = np.shape(pictures[0])[:2]
        stream.pix_fmt, stream.codec_context.time_base = pixels, Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            frame.pts = milliseconds[number] if milliseconds else 100 * number
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def frames(path):
    with av.open(str(path)) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_frame_is_labelled_and_keeps_its_time(tmp_path):
    pictures = [marked((5 * k, 5, 20, 15), (41, 61)) for k in range(4)]
    clip = write(tmp_path / "a.mkv", pictures, [500, 540, 700, 1701], "ffv1", "bgr0")
    assert predict(clip, "--out", tmp_path / "out", threshold=0.05) == 0
    table, drawn = tmp_path / "out" / "a.mkv.jsonl", tmp_path / "out" / "a.mkv.mp4"
    files = {"file": str(clip), "by_frame": str(table), "drawn": str(drawn)}
    assert read(tmp_path / "out/predictions.json") == [files | dict(width=61, height=41, frames=4)]
    expected = frcnn.Detector.load(CHECKPOINT).predict(pictures)
    rows = zip(lines(table), frames(drawn), [0, 0.04, 0.2, 1.201], pictures, expected, strict=True)
    for line, (time, pixels), wanted, picture, found in rows:
        assert line["time"] == wanted == pytest.approx(time)
        np.testing.assert_allclose([d["box"] for d in line["detections"]], found.boxes, atol=0.01)
        assert pixels.shape == (42, 62, 3)
        labelled, pixels = frcnn.drawing.draw(picture, found), pixels[:41, :61].astype(int)
        assert np.abs(pixels - labelled).mean() < np.abs(pixels - picture).mean() / 2


@pytest.mark.parametrize(("turns", "mirror"), [(1, False), (2, False), (3, False), (1, True)])
def test_a_phones_video_is_turned_upright(turns, mirror, tmp_path):
    def tag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirror)

    assert predict(write(tmp_path / "a.MOV", [marked()], prepare=tag), "--out", tmp_path) == 0
    [(_, pixels)] = frames(tmp_path / "a.MOV.mp4")
    upright = np.rot90(marked(), turns)[:, :: -1 if mirror else 1]
    assert (pixels.shape, bright_box(pixels)) == (upright.shape, bright_box(upright))


def test_wide_pixels_are_made_square_and_colours_stay(tmp_path):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    clip = write(tmp_path / "a.mp4", [np.full((40, 60, 3), (200, 40, 90), np.uint8)], prepare=tag)
    assert predict(clip, "--out", tmp_path / "out") == 0
    [(_, pixels)] = frames(tmp_path / "out" / "a.mp4")
    np.testing.assert_allclose(pixels.astype(int), np.full((40, 120, 3), (200, 40, 90)), atol=6)


def test_joined_recordings_may_restart_their_clock_and_change_their_size(tmp_path):
    parts = [write(tmp_path / f"{n}.ts", [marked(size=(40, n))] * 3) for n in (60, 80)]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    predict(tmp_path / "a.ts", "--out", tmp_path)
    times, pictures = zip(*frames(tmp_path / "a.ts.mp4"))
    assert times == pytest.approx(np.arange(6) / 10, abs=0.01)
    assert {picture.shape for picture in pictures} == {(40, 60, 3)}


def test_frames_that_avi_stores_out_of_order_keep_their_times(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        stream = container.add_stream("libx264", 10, width=60, height=40)
        for x in range(12):
            container.mux(stream.encode(av.VideoFrame.from_image(marked((x, 5, 20, 15)))))
        container.mux(stream.encode(None))
    assert predict(tmp_path / "a.avi", "--out", tmp_path, "--no-pictures") == 0
    assert [line["time"] for line in lines(tmp_path / "a.avi.jsonl")] == [k / 10 for k in range(12)]


def test_damage_is_named_and_the_rest_is_done(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), np.uint8)
    whole = write(tmp_path / "in" / "whole.mkv", noise, codec="mjpeg", pixels="yuvj420p")
    data = whole.read_bytes()
    start = data.index(b"\xff\xd8", len(data) // 2)
    stop = data.index(b"\xff\xd9", start)
    for name, content in {
        "cut.mkv": data[: len(data) // 2],
        "spoilt.mkv": data[:start] + bytes(stop - start) + data[stop:],
        "empty.mp4": b"",
        "list.mp4": b"ffconcat version 1.0\nfile whole.mkv\n",
    }.items():
        whole.with_name(name).write_bytes(content)
    assert predict(whole.parent, "--out", tmp_path / "out", "--no-pictures") == 1
    cut, empty, playlist, spoilt, good = read(tmp_path / "out" / "predictions.json")
    assert "of its 2.0 seconds" in cut["error"]
    assert 5 < cut["frames"] == len(lines(tmp_path / "out" / "cut.mkv.jsonl")) < 15
    assert (spoilt["frames"], good["frames"], "error" in good) == (19, 20, False)
    assert "1 of its frames" in spoilt["error"]
    assert all("cannot be read as a video" in entry["error"] for entry in (empty, playlist))
    assert len(list((tmp_path / "out").iterdir())) == 4


def test_a_video_that_cannot_be_encoded_is_one_fault(tmp_path):
    write(tmp_path / "in" / "a.mkv", [marked(size=(16, 20_000))], codec="ffv1")
    write(tmp_path / "in" / "b.mp4", [marked()])
    assert predict(tmp_path / "in", "--out", tmp_path / "out") == 1
    wide, usual = read(tmp_path / "out" / "predictions.json")
    assert "cannot be encoded as H.264 at 20000x16" in wide["error"]
    assert usual["frames"] == 1


def test_only_earlier_output_is_replaced(tmp_path, capsys):
    clip = write(tmp_path / "in" / "http:a.mp4", [marked()] * 2)
    out = tmp_path / "in" / "out"
    assert predict(clip.parent, "--out", out) == 0
    assert predict(clip.parent, "--out", out, "--overwrite") == 0
    assert len(read(out / "predictions.json")) == 1
    assert predict(clip, "--out", out) == predict(clip, "--out", clip.parent, "--overwrite") == 1
    for name in ("http:a.jsonl", "http:a.mp4"):
        (out / name).write_bytes(clip.read_bytes())
        assert predict(clip, "--out", out, "--overwrite") == 1
        assert f"{name} already exists and is not an earlier output" in capsys.readouterr().err


def test_without_the_extra(tmp_path, monkeypatch, capsys):
    clip = write(tmp_path / "a.mp4", [marked()])
    marked().save(tmp_path / "b.png")
    monkeypatch.setitem(sys.modules, "av", None)
    assert predict(clip, "--out", tmp_path / "out") == 1
    assert predict(tmp_path, "--out", tmp_path / "out") == 0
    output, errors = capsys.readouterr()
    assert "frcnn[video]" in errors
    assert "skipped 1 (videos" in output


def test_tags_need_not_be_utf8(tmp_path):
    clip = write(
        tmp_path / "clip.mkv",
        np.zeros((2, 32, 32, 3), np.uint8),
        prepare=lambda stream: stream.metadata.update(title="cafe!"),
    )
    clip.write_bytes(clip.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    predict(clip, "--out", tmp_path / "out")
    assert len(frames(tmp_path / "out/clip.mkv.mp4")) == 2
