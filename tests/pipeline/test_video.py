import json
import signal
import sys
from fractions import Fraction

import numpy as np
import pytest
from support.pipeline import RELEASED, bright_box, marked, read
from support.pipeline import frcnn as run

import frcnn
from frcnn import drawing

av = pytest.importorskip("av")
CHECKPOINT = RELEASED / "zoo.ckpt"


def predict(*options, threshold=1):
    return run("predict", "--checkpoint", CHECKPOINT, "--threshold", threshold, *options)


def write(path, pictures, milliseconds=None, codec="libx264", pixels="yuv420p", prepare=None):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10)
        coder = stream.codec_context
        coder.height, coder.width = np.shape(pictures[0])[:2]
        coder.pix_fmt, coder.time_base = pixels, Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            frame.pts = milliseconds[number] if milliseconds else 100 * number
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_with_beep(path, video="libx264", audio="aac", rate=48_000, starts=(0, 0)):
    """A second of frames and of sound, from their `starts`. It beeps from 0.6 s to 0.7 s."""
    with av.open(str(path), "w") as container:
        shown = container.add_stream(video, 10, width=60, height=40)
        heard = container.add_stream(audio, rate, layout="mono")
        for tenth in range(10):
            frame = av.VideoFrame.from_image(marked())
            frame.pts, frame.time_base = starts[0] + tenth, Fraction(1, 10)
            container.mux(shown.encode(frame))
            tone = np.sin(np.arange(rate // 10) * 5000 / rate) * (starts[1] + tenth == 6) / 2
            sound = av.AudioFrame.from_ndarray(np.float32([tone]), "fltp", "mono")
            sound.sample_rate, sound.time_base = rate, Fraction(1, rate)
            sound.pts = (starts[1] + tenth) * rate // 10
            container.mux(heard.encode(sound))
        container.mux([*shown.encode(None), *heard.encode(None)])
    return path


def beeps(path):
    """When each begins and when the sound ends, in seconds from the first frame."""
    with av.open(str(path)) as container:
        loud = []
        for sound in container.decode(audio=0):
            [samples] = np.abs(sound.to_ndarray())
            full = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
            loud.extend(sound.time + np.flatnonzero(samples > full / 4) / sound.sample_rate)
    begins = np.compress(np.diff(loud, prepend=-9) > 0.2, loud)
    return np.r_[begins, sound.time + sound.samples / sound.sample_rate] - frames(path)[0][0]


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
        labelled, pixels = drawing.draw(picture, found), pixels[:41, :61].astype(int)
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
    assert 5 < cut["frames"] == len(lines(tmp_path / "out" / "cut.mkv.partial.jsonl")) < 15
    assert (spoilt["frames"], good["frames"], "error" in good) == (19, 20, False)
    assert "1 of its frames" in spoilt["error"]
    assert all("cannot be read as a video" in entry["error"] for entry in (empty, playlist))
    assert len(list((tmp_path / "out").iterdir())) == 4


@pytest.mark.parametrize(
    ("name", "options", "codec"),
    [
        ("a.mp4", {}, "aac"),
        ("a.mkv", {"audio": "libopus", "starts": (0, 3)}, "opus"),
        ("a.ts", {"audio": "ac3", "starts": (4, 0)}, "ac3"),
        ("a.mov", {"audio": "pcm_s16le", "rate": 44_100, "starts": (0, 3)}, "aac"),
        ("a.flv", {"audio": "mp3", "rate": 11_025, "starts": (4, 0)}, "aac"),
    ],
)
def test_the_sound_stays_with_its_frames(name, options, codec, tmp_path):
    clip = write_with_beep(tmp_path / name, **options)
    assert predict(clip, "--out", tmp_path / "out") == 0
    [drawn] = (tmp_path / "out").glob("*.mp4")
    (beep, end), (wanted, wanted_end) = beeps(drawn), beeps(clip)
    assert beep == pytest.approx(wanted, abs=0.003)
    assert end == pytest.approx(wanted_end, abs=0.03)
    with av.open(str(drawn)) as container:
        assert container.streams.audio[0].codec_context.codec.canonical_name == codec


def test_the_sound_of_avi_ignores_the_decoders_delay(tmp_path):
    assert predict(write_with_beep(tmp_path / "a.avi", audio="pcm_s16le"), "--out", tmp_path) == 0
    assert beeps(tmp_path / "a.avi.mp4")[0] == pytest.approx(0.6, abs=0.003)


def test_the_sound_of_joined_recordings_stays_with_its_frames(tmp_path):
    part = write_with_beep(tmp_path / "part.ts")
    (tmp_path / "a.ts").write_bytes(part.read_bytes() * 3)
    predict(tmp_path / "a.ts", "--out", tmp_path)
    [drawn] = tmp_path.glob("*.mp4")
    starts = [time for time, _ in frames(drawn)[::10]]
    assert beeps(drawn)[:-1] - starts == pytest.approx([beeps(part)[0]] * 3, abs=0.003)


def test_a_repeated_time_delays_no_later_frame(tmp_path):
    clip = write(tmp_path / "a.mkv", [marked()] * 4, [0, 100, 101, 200], "ffv1", "bgr0")
    with av.open(str(clip)) as source, av.open(str(tmp_path / "b.mkv"), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[:4]:
            packet.pts = packet.dts = round(packet.pts, -2)
            packet.stream = stream
            copy.mux(packet)
    assert predict(tmp_path / "b.mkv", "--out", tmp_path) == 0
    assert [time for time, _ in frames(tmp_path / "b.mkv.mp4")] == [0, 0.1, 0.101, 0.2]


@pytest.mark.parametrize(
    ("signals", "status", "done"),
    [
        ([signal.SIGINT], 130, 8),
        ([signal.SIGTERM], 130, 8),
        ([signal.SIGINT] * 2, 130, 7),
        ([], 1, 7),
    ],
)
def test_a_video_that_is_cut_short_is_kept_beside_the_whole(
    signals, status, done, tmp_path, monkeypatch, capsys
):
    command = (write_with_beep(tmp_path / "a.mp4"), "--out", out := tmp_path / "out", "--overwrite")
    assert predict(*command, threshold=0.05) == 0
    whole = {path: path.read_bytes() for path in out.iterdir()}
    calls = iter(range(10))

    def draw(picture, *_, **__):
        if next(calls) == 7:
            if not signals:
                raise MemoryError("no room")
            for number in signals:
                signal.raise_signal(number)
        return picture

    with monkeypatch.context() as patch:
        patch.setattr(drawing, "draw", draw)
        assert predict(*command, threshold=0.05) == status
    assert "a.mp4 is done only in part" in "".join(capsys.readouterr())
    assert lines(out / "a.partial.jsonl") == lines(out / "a.jsonl")[:done]
    assert len(frames(out / "a.partial.mp4")) == done
    beep, end = beeps(out / "a.partial.mp4")
    assert 0.6 <= beep < 0.603 < end < done / 10 + 0.025
    [entry] = read(out / f"predictions{'.partial' * bool(signals)}.json")
    assert (entry["frames"], entry["drawn"]) == (done, str(out / "a.partial.mp4"))
    changed = [path.name for path, data in whole.items() if path.read_bytes() != data]
    assert changed == ["predictions.json"] * (not signals)
    assert predict(*command) == 0
    assert set(out.iterdir()) == set(whole)


def test_a_partial_output_takes_no_other_files_place(tmp_path, capsys):
    for name in ("a.mp4", "a.partial.mp4"):
        mine = write(tmp_path / "in" / name, [marked()])
    out = tmp_path / "out"
    assert predict(mine.parent, "--out", out) == 0
    assert sorted(path.name for path in out.glob("*.mp4")) == ["a.mp4", "a.partial.mp4.mp4"]
    mine.rename(out / mine.name)
    assert predict(mine.parent, "--out", out, "--overwrite") == 1
    assert "a.partial.mp4 already exists and is not" in capsys.readouterr().err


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
