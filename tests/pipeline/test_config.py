import subprocess
import sys

import pytest

from frcnn.config import PRESETS, Config, TrainConfig, parse_setting, preset, read_settings
from frcnn.training.schedule import learning_rate, total_steps


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_its_file_as_windows_saves_it(name, tmp_path):
    path = tmp_path / "设置.toml"
    path.write_text(preset(name).to_toml(), encoding="utf-8-sig", newline="\r\n")
    assert Config().updated(read_settings(path)) == preset(name)


def test_later_layers_win_and_are_checked_together():
    texts = ["model.roi_samples=8", "model.roi_max_positive=4", "model.roi_samples = 16"]
    texts += ["data.size=[96, 128]", "data.resize=fit", "train.learning_rate=1"]
    config = Config().updated(*map(parse_setting, texts))
    assert config.differences(Config()) == {
        "model.roi_samples": (16, 512),
        "model.roi_max_positive": (4, 128),
        "data.size": ((96, 128), (768, 1280)),
        "data.resize": ("fit", "stretch"),
        "train.learning_rate": (1.0, TrainConfig().learning_rate),
    }


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"train": {"learning_rat": 1}}, "train.learning_rat; did you mean train.learning_rate"),
        ({"epochs": 3}, "unknown key epochs; did you mean train.epochs"),
        ({"trian": {}}, r"did you mean \[train\]"),
        ({"train": 3}, "train must be a section"),
        ({"train": {"epochs": 1.5}}, "train.epochs must be an integer"),
        ({"train": {"epochs": True}}, "train.epochs must be an integer"),
        ({"train": {"momentum": "0.9"}}, "train.momentum must be a number"),
        ({"train": {"learning_rate": float("nan")}}, "train.learning_rate must be a number"),
        ({"train": {"batch_size": 0}}, "batch_size must be from 1 to 4096"),
        ({"train": {"decay_at": [8, 11]}}, "decay_at must be from 0 to 1"),
        ({"data": {"size": [256]}}, r"data.size must be \[an integer, an integer\]"),
        ({"model": {"depth": 33}}, "model.depth must be one of"),
        ({"version": 2}, "version 2"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        Config().updated(values)


def test_the_schedule_scales_with_the_run():
    config = TrainConfig(learning_rate=1.0, warmup_fraction=0.1, decay_at=(0.5, 0.9))
    rates = [learning_rate(config, step, 100) for step in (0, 4, 9, 49, 50, 89, 90, 99)]
    assert rates == pytest.approx([0.1, 0.5, 1, 1, 0.1, 0.1, 0.01, 0.01])
    rates = [learning_rate(config, step, 100_000) for step in (249, 499, 49_999, 50_000)]
    assert rates == pytest.approx([0.5, 1, 1, 0.1])
    assert learning_rate(config, 0, 1) == 1


def test_a_linear_schedule_holds_the_peak_and_ends_near_zero():
    config = TrainConfig(learning_rate=1.0, warmup_fraction=0.1, schedule="linear", decay_at=(0.5,))
    rates = [learning_rate(config, step, 100) for step in (0, 9, 50, 75, 99)]
    assert rates == pytest.approx([0.1, 1, 1, 0.5, 0.02])
    assert learning_rate(config, 0, 1) == 1


def test_epochs_count_pictures_over_all_ranks():
    assert total_steps(TrainConfig(epochs=3, batch_size=2), pictures=7, ranks=2) == 6
    assert total_steps(TrainConfig(steps=5), pictures=7) == 5


def test_the_package_and_its_help_do_not_import_mindspore():
    code = (
        "import sys, frcnn, frcnn.checkpoint, frcnn.cli, frcnn.data, frcnn.evaluation.scoring\n"
        "frcnn.cli._parser().format_help()\n"
        "sys.exit('mindspore' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
