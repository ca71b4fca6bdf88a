import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.pipeline import TINY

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


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        SAVED.save(tmp_path / "a.ckpt")
    with pytest.raises(ValueError, match="format version 99"):
        Checkpoint.load(tmp_path / "a.ckpt")
