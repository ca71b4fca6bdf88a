import pickle
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.pipeline import RELEASED, TINY

from frcnn import checkpoint, files
from frcnn.checkpoint import Checkpoint

WEIGHTS = {"a.b": np.arange(6, dtype=np.float32).reshape(2, 3).T}
SAVED = Checkpoint(TINY, ("猫", "dog"), WEIGHTS, {"a.b": np.ones(2, np.float32)}, {"step": 3})


def test_round_trip(tmp_path):
    SAVED.save(tmp_path / "new" / "模型.ckpt")
    loaded = Checkpoint.load(tmp_path / "new" / "模型.ckpt", with_momentum=True)
    assert (loaded.config, loaded.classes, loaded.progress) == (TINY, ("猫", "dog"), {"step": 3})
    assert loaded.weights["a.b"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert loaded.momentum["a.b"].tolist() == [1, 1]


def test_only_a_scored_checkpoint_has_a_threshold(tmp_path):
    for threshold in (None, 0.35):
        replace(SAVED, threshold=threshold).save(tmp_path / "a.ckpt")
        assert Checkpoint.load(tmp_path / "a.ckpt").threshold == threshold
    assert Checkpoint.load(RELEASED / "run" / "last.ckpt").threshold is None


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "last.ckpt"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(files.os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        SAVED.save(path)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("last.ckpt", b"old")]


@pytest.mark.parametrize("kind", ["truncated", "empty", "pickle", "foreign"])
def test_other_files_are_refused(kind, tmp_path):
    path = tmp_path / "file.ckpt"
    SAVED.save(path)
    contents = {"truncated": path.read_bytes()[:-4], "empty": b"", "pickle": pickle.dumps(WEIGHTS)}
    if kind == "foreign":
        save_file({"a": np.ones(2)}, path)
    else:
        path.write_bytes(contents[kind])
    with pytest.raises(ValueError, match=r"file\.ckpt is damaged or is not an frcnn checkpoint"):
        Checkpoint.load(path)


@pytest.mark.parametrize("length", [8, 64, 4096])
@pytest.mark.parametrize("byte", [b"\0", b"\xff"], ids=["zeros", "NaN"])
@pytest.mark.parametrize("released", [True, False])
def test_a_lost_tail_is_found(released, byte, length, tmp_path):
    path = source = RELEASED / "zoo.ckpt"
    if not released:
        Checkpoint.load(source).save(path := tmp_path / "again.ckpt")
    (tmp_path / "a.ckpt").write_bytes(path.read_bytes()[:-length] + byte * length)
    with pytest.raises(ValueError, match=r"a\.ckpt is damaged: "):
        Checkpoint.load(tmp_path / "a.ckpt")


def test_a_pruned_released_file_is_sound(tmp_path):
    tail = np.float32([0, 0, 1, 0, 2, 0, 0, 0]).tobytes()
    (tmp_path / "a.ckpt").write_bytes((RELEASED / "zoo.ckpt").read_bytes()[: -len(tail)] + tail)
    assert Checkpoint.load(tmp_path / "a.ckpt").weights["rpn.score.weight"].flat[-4] == 2


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        (b"dog", b"dig", "header"),
        (np.float32(5).tobytes(), np.float32(6).tobytes(), "weights"),
        (np.ones(2, np.float32).tobytes(), np.float32([1, 2]).tobytes(), "momentum"),
    ],
)
def test_any_changed_value_is_found(old, new, part, tmp_path):
    SAVED.save(path := tmp_path / "a.ckpt")
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ValueError, match=f"the checksum of its {part} is wrong"):
        Checkpoint.load(path, with_momentum=True)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        SAVED.save(tmp_path / "a.ckpt")
    with pytest.raises(ValueError, match="format version 99"):
        Checkpoint.load(tmp_path / "a.ckpt")
