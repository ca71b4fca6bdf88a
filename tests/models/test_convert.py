"""`frcnn convert`, on files with other libraries' names."""

import argparse
import sys

import mindspore as ms
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.foreign import torchvision_arrays, zoo_arrays
from support.models import worst_error

from frcnn import Detector, cli
from frcnn.checkpoint import Checkpoint
from frcnn.models.convert import from_mindspore, from_torchvision


@pytest.fixture
def convert(tmp_path, capsys):
    """Runs the command on a file or on arrays, and gives the checkpoint or the error."""

    def run(source, weights, *options):
        if isinstance(weights, dict):
            save_file(weights, tmp_path / "in.safetensors")
            weights = tmp_path / "in.safetensors"
        out = tmp_path / "out.ckpt"
        failed = cli.main(["convert", "--from", source, str(weights), "--out", str(out), *options])
        return capsys.readouterr().err if failed else Checkpoint.load(out)

    return run


def test_a_zoo_checkpoint_predicts(convert, tmp_path):
    arrays = zoo_arrays()
    saved = {f"network.{name}": x for name, x in arrays.items()}
    saved |= {"moments.network.rcnn.cls_scores.bias": np.ones(4), "global_step": np.int32([7])}
    entries = [{"name": name, "data": ms.Tensor(x)} for name, x in saved.items()]
    ms.save_checkpoint(entries, str(tmp_path / "zoo.ckpt"))
    options = ("--classes", "人", "b", "c", "--set", "data.size=[64,96]")
    checkpoint = convert("mindspore", tmp_path / "zoo.ckpt", *options)
    assert worst_error(checkpoint.weights, from_mindspore(arrays).weights) == 0
    [found] = Detector.from_checkpoint(checkpoint).predict(np.zeros((50, 70, 3), np.uint8))
    assert set(found.names) == {"b"}
    assert checkpoint.classes == ("人", "b", "c")


def test_layouts():
    zoo, vision = zoo_arrays(), torchvision_arrays()
    pooled = np.random.default_rng(0).normal(size=(8, 7, 7))
    for weights, dense, conv in [
        (from_mindspore(zoo).weights, zoo["rcnn.shared_fc_0.weight"], zoo["backbone.conv1.weight"]),
        (
            from_torchvision(vision).weights,
            vision["roi_heads.box_head.fc6.weight"].T,
            vision["backbone.body.conv1.weight"],
        ),
    ]:
        ours = pooled.transpose(1, 2, 0).ravel() @ weights["head.fc1.weight"]
        np.testing.assert_allclose(ours, pooled.ravel() @ dense)
        assert weights["backbone.stem.weight"][5, 6, 2, 3] == conv[3, 2, 5, 6]


def test_older_zoo_names_and_the_background_box():
    assert not from_mindspore(zoo_arrays()).config.background_box
    old = from_mindspore(zoo_arrays(boxes=4, neck="fpn_ncek", level=4))
    assert old.config.background_box
    assert worst_error(old.weights, from_mindspore(zoo_arrays(boxes=4)).weights) == 0


def test_the_published_file_gets_cocos_names_and_no_epsilon(convert):
    checkpoint = convert("torchvision", torchvision_arrays(90, inner=""))
    assert [checkpoint.classes[i - 1] for i in (1, 13, 67, 90)] == [
        "person",
        "stop sign",
        "dining table",
        "toothbrush",
    ]
    assert checkpoint.config.model.norm_epsilon == 0
    assert from_torchvision(torchvision_arrays(90)).config.norm_epsilon == 1e-5
    assert convert("mindspore", zoo_arrays(80, 80), "--overwrite").classes[11] == "stop sign"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("backbone.body.layer3.0.conv2.weight", None, "is missing"),
        ("roi_heads.box_predictor.cls_score.bias", None, "is missing"),
        ("rpn.head.bbox_pred.weight", np.ones((8, 8, 1, 1)), "has shape (8, 8, 1, 1), but (12, 8"),
        ("roi_heads.box_head.fc6.weight", np.ones((392, 10)), "has shape (392, 10), but (10, 392)"),
        ("rpn.head.cls_logits.bias", np.full(3, np.nan), "holds NaN"),
        ("roi_heads.mask_head.0.0.bias", np.ones(3), "has no place"),
    ],
)
def test_a_bad_parameter_is_named_as_in_the_file(convert, tmp_path, name, value, message):
    arrays = {k: x for k, x in (torchvision_arrays() | {name: value}).items() if x is not None}
    assert f"parameter {name} {message}" in convert("torchvision", arrays)
    assert not (tmp_path / "out.ckpt").exists()


def test_bad_commands(convert, tmp_path):
    arrays = torchvision_arrays()
    assert "has 3 classes" in convert("torchvision", arrays, "--classes", "a", "b")
    assert "backbone.conv1.weight is missing" in convert("mindspore", arrays)
    assert "has shape" in convert("torchvision", arrays, "--set", "model.roi_size=5")
    assert "no weights file" in convert("torchvision", tmp_path / "absent.pth")
    assert convert("torchvision", arrays).classes == ("1", "2", "3")
    assert "already exists" in convert("torchvision", arrays)
    assert "must not be the input" in convert("mindspore", tmp_path / "out.ckpt", "--overwrite")


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
@pytest.mark.parametrize("name", ["w.ckpt", "w.safetensors", "w.bin"])
def test_a_damaged_file_is_named(convert, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert name in convert("mindspore", tmp_path / name)


def test_without_pytorch_the_extra_is_named(convert, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "w.pth").touch()
    assert "`torch` extra" in convert("torchvision", tmp_path / "w.pth")


def test_a_training_scripts_file(convert, tmp_path):
    torch = pytest.importorskip("torch")
    arrays = torchvision_arrays()
    model = {f"module.{name}": torch.tensor(x) for name, x in arrays.items()}
    torch.save({"model": model, "epoch": 3, "args": argparse.Namespace(lr=1)}, tmp_path / "w.pth")
    checkpoint = convert("torchvision", tmp_path / "w.pth")
    assert worst_error(checkpoint.weights, from_torchvision(arrays).weights) == 0


def test_pickled_code_is_not_run(convert, tmp_path):
    torch = pytest.importorskip("torch")

    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model": Touches()}, tmp_path / "w.pth")
    assert "save model.state_dict() instead" in convert("torchvision", tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()
    for content in (b"", b"<html>", (tmp_path / "w.pth").read_bytes()[:200]):
        (tmp_path / "cut.pth").write_bytes(content)
        assert "cut.pth is damaged" in convert("torchvision", tmp_path / "cut.pth")
