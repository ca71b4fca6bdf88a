import csv
import math
import os
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.pipeline import FRCNN, TINY, TINY_SETTINGS, document, frcnn, read, write_coco

from frcnn import models
from frcnn.checkpoint import Checkpoint
from frcnn.config import preset
from frcnn.data import open_dataset
from frcnn.data.loader import training_batch
from frcnn.data.transforms import resized_size
from frcnn.training import loop
from frcnn.training.folder import RunFolder
from frcnn.training.step import LOSS_NAMES, Trainer
from frcnn.training.tuning import start_from


def weights(out):
    return Checkpoint.load(out / "last.ckpt").weights


def logged(out, *columns):
    with (out / "metrics.csv").open() as file:
        return [[float(row[column]) for column in columns] for row in csv.DictReader(file)]


def new_trainer(**settings):
    return Trainer(models.FasterRCNN(TINY.model, 3, seed=0), TINY.updated({"train": settings}))


def arrays(tensors):
    return [tensor.asnumpy().astype(np.float64) for tensor in tensors]


@pytest.fixture(scope="module")
def batch(shapes):
    return training_batch(open_dataset(shapes), TINY, 0)


def test_steps_are_clipped_momentum_sgd_with_weight_decay(batch):
    trainer = new_trainer(
        clip_norm=0.5, weight_decay=0.01, momentum=0.8, backbone="imagenet", backbone_rate=0.3
    )
    expected = arrays(trainer.parameters)
    velocities = [0.0] * len(expected)
    for rate in (0.1, 0.05):
        result = trainer.gradients(batch)
        gradients = arrays(result.scaled)
        norm = math.sqrt(sum((gradient**2).sum() for gradient in gradients))
        assert result.norm == pytest.approx(norm, rel=1e-4)
        assert norm > 0.5
        trainer.apply(result, rate)
        for k, gradient in enumerate(gradients):
            decay = 0.01 * expected[k] if gradient.ndim > 1 else 0
            velocities[k] = 0.8 * velocities[k] + gradient * 0.5 / norm + decay
            slower = 0.3 if trainer.parameters[k].name.startswith("backbone.") else 1
            expected[k] -= slower * rate * velocities[k]
    for ours, theirs in zip(arrays(trainer.parameters), expected):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_adamws_first_step_moves_each_weight_by_the_rate(batch):
    trainer = new_trainer(optimizer="adamw", weight_decay=0.5)
    before, gradients = arrays(trainer.parameters), arrays(trainer.step(batch, 0.01).scaled)
    for old, new, gradient in zip(before, arrays(trainer.parameters), gradients):
        expected = old - 0.01 * (np.sign(gradient) + 0.5 * old * (old.ndim > 1))
        clear = np.abs(gradient) > 1e-4
        np.testing.assert_allclose(new[clear], expected[clear], atol=1e-4)


def test_the_cpus_recipe_resumes_to_the_same_weights(shapes, tmp_path):
    config = preset("r50-small").updated(TINY_SETTINGS)
    dataset = open_dataset(shapes)
    loop.train(dataset, config, tmp_path / "whole")
    loop.train(dataset, config, tmp_path / "cut", callback=lambda progress: progress.step == 3)
    assert len(logged(tmp_path / "cut", "step")) == 3
    loop.train(dataset, config, tmp_path / "cut", resume=True)
    np.testing.assert_equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


def test_feature_size_sets_what_the_laterals_give(shapes, batch, tmp_path):
    config = TINY.updated({"train": {"feature_size": 3.0, "learning_rate": 0.0, "steps": 1}})
    model = loop.train(open_dataset(shapes), config, tmp_path).model
    maps = model.backbone(model.normalize(*batch[:2]))
    for lateral, x in zip(model.pyramid.lateral, maps, strict=True):
        assert lateral(x).std() == pytest.approx(3, rel=0.4)


def test_the_loss_scale_leaves_the_update_alone(batch):
    plain, scaled = new_trainer(), new_trainer(loss_scale=1024)
    assert plain.step(batch, 0.1).norm == pytest.approx(scaled.step(batch, 0.1).norm)
    for ours, theirs in zip(arrays(scaled.parameters), arrays(plain.parameters)):
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_an_overflow_skips_the_step_and_halves_the_scale(batch):
    trainer = new_trainer(loss_scale=2.0**120)
    before = arrays(trainer.parameters)
    result = trainer.step(batch, 0.1)
    assert not math.isfinite(result.norm)
    assert not trainer.has_diverged(result.losses, result.norm)
    assert trainer.loss_scale == 2.0**119
    np.testing.assert_equal(arrays(trainer.parameters), before)


def test_mixed_precision_keeps_float32_weights_and_the_same_gradient(batch):
    """The accelerators' layers in float16, run on the CPU."""
    config = TINY.updated({"model": {"precision": "float16"}})
    trainer = Trainer(models.FasterRCNN(config.model, 3, seed=0, native=False), config)
    assert trainer.loss_scale > 1000
    results = [trainer.step(batch, 0.1)]
    while not math.isfinite(results[-1].norm) and trainer.loss_scale > 1:
        results.append(trainer.step(batch, 0.1))
    assert results[-1].norm == pytest.approx(new_trainer().gradients(batch).norm, rel=0.2)
    assert {parameter.asnumpy().dtype for parameter in trainer.parameters} == {np.dtype("float32")}


def test_what_a_run_leaves(finished_run):
    assert sorted(path.name for path in finished_run.glob("[!.]*")) == [
        *("best.ckpt", "curves.png", "last.ckpt", "metrics.csv", "report", "results.json"),
        *("run.toml", "scores.json", "step-0000004.ckpt", "step-0000006.ckpt", "validation.csv"),
    ]
    checkpoint = Checkpoint.load(finished_run / "last.ckpt")
    assert (checkpoint.config, checkpoint.classes) == (TINY, ("ellipse", "rectangle", "triangle"))
    rows = np.array(logged(finished_run, "step", *LOSS_NAMES))
    assert rows[:, 0].tolist() == [1, 2, 3, 4, 5, 6]
    assert (rows > 0).all()
    assert len(read(finished_run / "scores.json")["images"]) == 5
    with Image.open(finished_run / "curves.png") as curves:
        assert np.asarray(curves).std() > 10


def test_eval_repeats_the_runs_scores_from_checkpoint_and_results(finished_run, shapes, tmp_path):
    expected = read(finished_run / "scores.json")
    common = ["eval", "--data", shapes, "--results", tmp_path / "results.json"]
    checkpoint = ["--checkpoint", finished_run / "last.ckpt"]
    assert frcnn(*common, *checkpoint, "--scores", tmp_path / "a.json") == 0
    assert read(tmp_path / "results.json") == read(finished_run / "results.json") != []
    assert read(tmp_path / "a.json") == expected
    assert frcnn(*common, "--scores", tmp_path / "b.json") == 0
    assert read(tmp_path / "b.json") == expected | {"proposals": {}}
    assert frcnn(*common, *checkpoint) == 1  # the results file is there now


def test_a_run_is_never_overwritten(finished_run, tiny_options, tmp_path, capsys):
    before = (finished_run / "last.ckpt").read_bytes()
    assert frcnn("train", *tiny_options, "--out", finished_run) == 1
    assert "already holds a run" in capsys.readouterr().err
    assert (finished_run / "last.ckpt").read_bytes() == before
    with RunFolder(tmp_path).locked():
        assert frcnn("train", *tiny_options, "--out", tmp_path, "--resume") == 1
    assert "another process is training" in capsys.readouterr().err


@pytest.fixture(scope="module")
def longer_run(tiny_options, tmp_path_factory):
    options = [*tiny_options, "--steps", "30", "--set", "train.checkpoint_steps=7", "--no-eval"]
    out = tmp_path_factory.mktemp("longer")
    # Other tests change oneDNN's instruction set, and with it the last bits of a loss. So all
    # three parts of the comparison get a fresh process and one environment.
    env = dict(os.environ)
    subprocess.run([*FRCNN, "train", *options, "--out", out], env=env, check=True)
    return options, env, out


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_resumes_to_the_same_weights(sent, status, longer_run, shapes, tmp_path):
    options, env, unbroken = longer_run
    metrics = tmp_path / "metrics.csv"
    with subprocess.Popen([*FRCNN, "train", *options, "--out", tmp_path], env=env) as process:
        while process.poll() is None and not (metrics.exists() and "\n9," in metrics.read_text()):
            time.sleep(0.005)
        process.send_signal(sent)
    assert process.returncode == status
    step = Checkpoint.load(tmp_path / "last.ckpt").progress["step"]
    assert 7 <= step < 30
    if sent == signal.SIGINT:
        assert step == len(logged(tmp_path, "step"))
    resume = ["train", "--data", shapes, "--out", tmp_path, "--resume", "--no-eval"]
    subprocess.run([*FRCNN, *resume], env=env, check=True)
    np.testing.assert_equal(weights(tmp_path), weights(unbroken))
    columns = ("step", "learning_rate", *LOSS_NAMES)
    assert logged(tmp_path, *columns) == logged(unbroken, *columns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--seed", 5], "train.seed was 0, and cannot become 5"),
        (["--set", "train.optimizer=adamw"], "train.optimizer was sgd"),
        (["--steps", 3], "is at step 6"),
        (["--preset", "r50-fpn"], "has the preset r18-small"),
        (["--classes", "ellipse"], "other pictures, boxes or classes"),
    ],
)
def test_resuming_as_another_run_is_refused(
    options, message, finished_run, shapes, tmp_path, capsys
):
    out = shutil.copytree(finished_run, tmp_path / "run")
    assert frcnn("train", "--data", shapes, "--out", out, "--resume", *options) == 1
    assert message in capsys.readouterr().err
    assert (out / "run.toml").read_text() == (finished_run / "run.toml").read_text()


@pytest.mark.parametrize("ruined_step", [1, 5])
def test_a_diverged_run_keeps_its_last_good_checkpoint(
    ruined_step, finished_run, tiny_options, tmp_path, monkeypatch, capsys
):
    """The ruined weights appear just when a checkpoint is due: within the run, and at its end."""
    rate = loop.learning_rate
    with monkeypatch.context() as patch:
        patch.setattr(loop, "learning_rate", lambda *a: 1e9 if a[1] == ruined_step else rate(*a))
        assert frcnn("train", *tiny_options, "--out", tmp_path) == 1
    message = capsys.readouterr().err
    assert f"diverged after step {ruined_step + 1}" in message
    assert f"last.ckpt keeps step {ruined_step - 1}" in message
    assert frcnn("train", *tiny_options, "--out", tmp_path, "--resume", "--no-eval") == 0
    np.testing.assert_equal(weights(tmp_path), weights(finished_run))


def test_paths_stand_for_data_sets_and_a_checkpoint(finished_run, shapes, tmp_path):
    settings = {"data": {"size": TINY.data.size}, "train": {"steps": 1, "learning_rate": 0.0}}
    loop.train(str(shapes), settings, tmp_path / "a", init=str(finished_run / "last.ckpt"))
    loop.train(open_dataset(shapes), TINY, tmp_path / "b", validation=shapes)
    for run in (tmp_path / "a", tmp_path / "b"):
        np.testing.assert_equal(weights(run), weights(finished_run))
        assert read(run / "results.json") == read(finished_run / "results.json")
    with pytest.raises(TypeError, match="validation must be a path or a Dataset, not list"):
        loop.train(shapes, TINY, tmp_path / "c", validation=[shapes])
    with pytest.raises(TypeError, match="config must be a Config"):
        loop.train(shapes, "r18-small", tmp_path / "c")


@pytest.mark.parametrize(("size", "resized"), [("64", (64, 32)), ("48x96", (48, 24))])
def test_size_keeps_its_meaning_for_torchvisions_resizing(
    size, resized, finished_run, shapes, tmp_path
):
    start = Checkpoint.load(finished_run / "last.ckpt")
    config = start.config.updated({"data": {"resize": "shorter_side"}})
    replace(start, config=config).save(tmp_path / "start.ckpt")
    options = ["--data", shapes, "--init", tmp_path / "start.ckpt", "--steps", 1, "--no-eval"]
    assert frcnn("train", *options, "--size", size, "--out", tmp_path / "run") == 0
    data = Checkpoint.load(tmp_path / "run" / "last.ckpt").config.data
    assert resized_size((200, 100), data) == resized


def test_fine_tuning_keeps_all_but_the_class_layers(finished_run, tmp_path):
    coco = document(3)
    coco["annotations"][0]["iscrowd"] = 1
    del coco["annotations"][2]
    options = ["--data", write_coco(tmp_path / "pets", coco), "--out", tmp_path / "run"]
    options += ["--init", finished_run / "last.ckpt", "--set", "train.learning_rate=0"]
    assert frcnn("train", *options, "--steps", 2) == 0
    assert Checkpoint.load(tmp_path / "run" / "last.ckpt").classes == ("cat", "dog")
    old, new = weights(finished_run), weights(tmp_path / "run")
    changed = [name for name in old if not np.array_equal(old[name], new[name])]
    assert len(changed) == 4
    assert all(old[name].shape != new[name].shape for name in changed)


@pytest.mark.parametrize("boxes", [{}, {"background_box": True}, {"shared_box": True}])
@pytest.mark.parametrize("classes", ["bac", "xcab", "b"])
def test_a_class_keeps_its_weights_by_name(classes, boxes):
    config, background_box = TINY.updated({"model": boxes}), "background_box" in boxes
    rng = np.random.default_rng(0)
    old = models.state(models.FasterRCNN(config.model, 3))
    old = {name: rng.random(x.shape, np.float32) for name, x in old.items()}
    model = models.FasterRCNN(config.model, len(classes))
    expected = models.state(model)
    start_from(Checkpoint(config, tuple("abc"), old), model, tuple(classes))
    for name, array in models.state(model).items():
        if not name.startswith(("head.score.", "head.box.")[: 2 - config.model.shared_box]):
            expected[name] = old[name]
        else:
            width, first = (1, "_") if "score" in name else (4, "_" * background_box)
            for k, owner in enumerate(first + classes):
                if (j := width * (first + "abc").find(owner)) >= 0:
                    expected[name][..., width * k : width * (k + 1)] = old[name][..., j : j + width]
        np.testing.assert_array_equal(array, expected[name], name)


def test_mindrecord_trains_and_scores_as_the_folder_does(
    finished_run, shapes, tiny_options, tmp_path
):
    assert frcnn("mindrecord", "--data", shapes, "--out", tmp_path / "records", "--shards", 2) == 0
    assert frcnn("train", *tiny_options, "--data", tmp_path / "records", "--out", tmp_path) == 0
    np.testing.assert_equal(weights(tmp_path), weights(finished_run))
    assert read(tmp_path / "results.json") == read(finished_run / "results.json")


def test_a_broken_validation_picture_is_found_before_training(
    shapes, tiny_options, tmp_path, capsys
):
    data = shutil.copytree(shapes, tmp_path / "data")
    for name in ("00004.jpg", "00005.jpg"):
        (data / "val" / name).write_bytes(b"")
    assert frcnn("train", *tiny_options, "--data", data, "--out", tmp_path / "run") == 1
    assert "00005.jpg" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
