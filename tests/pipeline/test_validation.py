"""Scoring a run while it trains: best.ckpt, the threshold, early stopping and the callback."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from support.pipeline import TINY, frcnn, read

from frcnn.checkpoint import Checkpoint
from frcnn.config import TrainConfig
from frcnn.data import open_dataset
from frcnn.evaluation.mistakes import THRESHOLDS, Curves
from frcnn.evaluation.results import Results
from frcnn.evaluation.running import evaluate
from frcnn.training import run, scorer, validation
from frcnn.training.loop import train
from frcnn.training.validation import History, Plan, Record

#: The AP of the validation after each of these steps.
APS = {2: 0.0, 4: 0.3, 6: 0.5, 8: 0.4, 10: 0.5, 12: 0.2, 14: 0.9, 16: 0.1}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(run, "plot_curves", lambda *_: None)


@pytest.fixture
def scripted(monkeypatch):
    """Each validation has its AP from APS, and a threshold that tells its step."""
    real, steps = scorer.Scorer._evaluate, []

    def evaluate(self, dataset):
        scores, results = real(self, dataset)
        steps.append(step := self.run.step)
        self.run.threshold = step / 100
        return replace(scores, figures=scores.figures | {"AP": APS.get(step, 1.0)}), results

    monkeypatch.setattr(scorer.Scorer, "_evaluate", evaluate)
    return steps


@pytest.fixture(scope="module")
def go(shapes):
    data, val = open_dataset(shapes), open_dataset(shapes, "val")

    def go(out, settings=None, **options):
        usual = {"steps": 16, "validate_steps": 2, "checkpoint_steps": 5}
        config = TINY.updated({"train": usual | (settings or {})})
        return train(data, config, out, **{"validation": val} | options)

    return go


def load(out, name):
    return Checkpoint.load(out / f"{name}.ckpt", with_momentum=True)


def test_the_best_weights_are_kept_and_patience_ends_the_run(go, scripted, tmp_path):
    heard = []
    detector = go(tmp_path, {"patience": 3, "checkpoint_steps": 10}, callback=heard.append)
    assert scripted == [2, 4, 6, 8, 10, 12]  # each once, the last one too
    assert [(p.step, p.scores and p.scores.figures["AP"]) for p in heard] == [
        (step, APS.get(step)) for step in range(1, 13)
    ]
    best, last = load(tmp_path, "best"), load(tmp_path, "last")
    assert (best.progress["step"], best.threshold, best.momentum) == (10, 0.1, {})
    assert (last.progress["step"], last.threshold, detector.threshold) == (12, 0.12, 0.12)
    np.testing.assert_equal(best.weights, load(tmp_path, "step-0000010").weights)
    assert (tmp_path / "validation.csv").read_text().splitlines()[3].startswith("6,0.5000,")

    go(tmp_path, {"patience": 3}, resume=True)
    assert load(tmp_path, "last").progress == last.progress
    go(tmp_path, {"patience": 4}, resume=True)
    assert [load(tmp_path, name).progress["step"] for name in ("best", "last")] == [14, 16]


def test_however_a_run_is_broken_it_ends_the_same(go, scripted, tmp_path):
    def crash(progress):
        if progress.step == 7:  # best.ckpt is then ahead of last.ckpt
            raise MemoryError

    go(tmp_path / "whole", {"patience": 3})
    with pytest.raises(MemoryError):
        go(tmp_path / "broken", {"patience": 3}, callback=crash)
    go(tmp_path / "broken", {"patience": 3}, callback=lambda p: p.step == 9, resume=True)
    assert load(tmp_path / "broken", "last").progress["step"] == 9
    go(tmp_path / "broken", {"patience": 3}, resume=True)
    for name in ("best.ckpt", "last.ckpt", "validation.csv", "scores.json"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()

    go(tmp_path / "unscored", callback=lambda p: p.step == 12, validation=None)
    unscored = load(tmp_path / "unscored", "last")
    np.testing.assert_equal(unscored.weights, load(tmp_path / "whole", "last").weights)
    assert unscored.threshold is None and not (tmp_path / "unscored" / "best.ckpt").exists()


def test_a_large_set_is_scored_in_part_and_once_in_whole(go, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_LEAST_PICTURES", 3)
    sizes, data = [], open_dataset(shapes)

    def counted(detector, dataset, *rest, **options):
        sizes.append(len(dataset.samples))
        return evaluate(detector, dataset, *rest, **options)

    monkeypatch.setattr(scorer, "evaluate", counted)
    detector = go(tmp_path, {"steps": 40, "validate_steps": 7}, validation=data)
    assert sizes == [3] * 5 + [7]
    last, part = load(tmp_path, "last"), Plan(data, TINY.train, 1, 1, 3).part
    assert (
        last.progress["validation"]["records"][-1][1] == evaluate(detector, part)[0].figures["AP"]
    )
    assert last.threshold == read(tmp_path / "report" / "report.json")["threshold"] > 0


def test_detections_narrow_to_the_part(shapes):
    plan = Plan(whole := open_dataset(shapes), TINY.train, 1, 1, 3)
    table = np.ones((7, 7))
    table[:, 0] = table[:, 6] = range(7)
    results = plan.narrowed(Results.from_table(whole, table))
    owners = [whole.samples[int(score)] for score in results.scores]
    assert [plan.part.samples[k] for k in results.samples] == owners and len(owners) == 3


@pytest.mark.parametrize("steps", [300, 2000, 90_000])
@pytest.mark.parametrize("pictures", [5, 70, 20_000])
def test_scoring_along_the_way_is_a_small_share(steps, pictures, shapes):
    val = open_dataset(shapes, "val")
    plan = Plan(replace(val, samples=val.samples * (pictures // 5)), TrainConfig(), steps, 2)
    assert 0 < plan.pictures_left(0, steps) - pictures <= 0.2 * 2 * steps


def test_patience_waits_for_the_first_hit():
    records = [Record(step, 0, 0, 0) for step in range(5)]
    assert not History(records=records).has_stalled(2)
    assert History(records=[Record(0, 0.1, 0, 0), *records[:2]]).has_stalled(2)


def test_the_threshold_is_mid_plateau_and_not_a_lucky_peak():
    scores = np.array([0.95] * 30 + [0.9] + [0.1] * 50)
    curves = Curves.of(scores, scores > 0.9, objects=40)
    assert THRESHOLDS[np.argmax(curves.f1[:95])] > 0.9
    assert 0.45 < THRESHOLDS[curves.best] < 0.6


@pytest.mark.parametrize("change", ["pictures", "file"])
def test_a_best_from_elsewhere_is_set_aside(change, finished_run, shapes, tmp_path):
    out = shutil.copytree(finished_run, tmp_path / "run")
    if change == "file":
        (out / "best.ckpt").write_bytes(b"the user's own")
    before = (out / "best.ckpt").read_bytes()
    other = ["--val-data", shapes / "annotations" / "train.json"] * (change == "pictures")
    assert frcnn("train", "--data", shapes, "--out", out, "--resume", "--steps", 7, *other) == 0
    assert (out / "best.earlier-1.ckpt").read_bytes() == before
    assert load(out, "best").progress["step"] == 7
    assert len(load(out, "last").progress["validation"]["records"]) == 1 + (change == "file")


def test_patience_needs_pictures_to_score(tiny_options, tmp_path, capsys):
    assert frcnn("train", *tiny_options, "--out", tmp_path, "--no-eval", "--patience", 2) == 1
    assert "train.patience needs pictures" in capsys.readouterr().err


@pytest.mark.parametrize(("patience", "idle"), [(1, False), (2, True)])
def test_patience_that_cannot_run_out_is_named(patience, idle, go, tmp_path, caplog):
    go(tmp_path, {"steps": 3, "validate_steps": 1, "patience": patience})
    assert ("validated 2 times along the way" in caplog.text) == idle


@pytest.mark.parametrize(("answer", "steps"), [(17, 2), (np.True_, 1)])
def test_only_a_callbacks_true_ends_the_run(answer, steps, go, tmp_path):
    go(tmp_path, {"steps": 2}, callback=lambda _: answer, validation=None)
    assert load(tmp_path, "last").progress["step"] == steps


def test_a_picture_on_both_sides_is_named(go, shapes, tmp_path, caplog):
    data = open_dataset(shapes)
    first, second, third = data.samples[:3]
    renamed, relabelled = (
        replace(first, file_name="new.jpg"),
        replace(second, boxes=second.boxes + 1),
    )
    files = {
        renamed: data.read(first),
        relabelled: data.read(second),
        third: data.read(third) + b" ",
    }
    go(tmp_path, {"steps": 1}, validation=replace(data, samples=list(files), read=files.get))
    assert "2 of the 3 validation pictures are also trained on" in caplog.text
    assert "'new.jpg', '00002.jpg'" in caplog.text
