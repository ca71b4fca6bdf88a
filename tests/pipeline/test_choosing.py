"""What a run chooses for itself, and what it says of settings that stand in the way."""

import math

import numpy as np
import pytest
import tomli_w
from support.pipeline import TINY, TINY_SETTINGS, frcnn

from frcnn import kernels, models
from frcnn.checkpoint import Checkpoint
from frcnn.config import preset
from frcnn.data.dataset import Dataset, Sample
from frcnn.data.transforms import resized_size
from frcnn.ops import backend
from frcnn.training import choosing
from frcnn.training.choosing import BUDGETS, choose_config
from frcnn.training.obstacles import obstacles

CPU = BUDGETS["CPU"]
USUAL = preset(CPU.preset)
NARROW = {key: TINY_SETTINGS["model"][key] for key in ("depth", "width", "pyramid_channels")}


def scenes(size=(480, 640), box=(120, 120), count=3, pictures=20):
    """Labels without pixels: `count` boxes of about (height, width) `box` in each picture."""
    rng, samples = np.random.default_rng(0), []
    for number in range(pictures):
        sides = np.array(box[::-1]) * rng.uniform(0.8, 1.2, (count, 1))
        corners = rng.random((count, 2)) * (size[::-1] - sides)
        boxes, labels = np.hstack([corners, corners + sides]), np.ones(count, np.int32)
        samples.append(Sample(number, "a.png", *size, boxes, labels, labels < 0, sides.prod(1)))
    return Dataset("scenes", ("thing",), (1,), samples, read=None)


def named(dataset, config):
    model = models.FasterRCNN(config.updated({"model": NARROW}).model, 1, seed=None)
    return "\n".join(obstacles(dataset, config, model))


@pytest.mark.parametrize("device", BUDGETS)
def test_the_preset_suits_the_device(device, monkeypatch):
    monkeypatch.setattr(backend, "device", lambda: device)
    assert choose_config(scenes()).preset == BUDGETS[device].preset
    assert choose_config(scenes(), {"preset": "r50-fpn"}).data == preset("r50-fpn").data


@pytest.mark.parametrize("size", [(480, 640), (1920, 1080), (500, 500), (200, 3000)])
def test_large_objects_keep_the_presets_area_in_the_datas_shape(size):
    config = choose_config(dataset := scenes(size, box=(min(size) / 2,) * 2))
    used = math.prod(resized_size(size, config.data))
    assert 0.85 < used / math.prod(USUAL.data.size) < 1.15
    assert config.model.anchor_ratios == USUAL.model.anchor_ratios
    assert named(dataset, config) == ""


def test_pictures_grow_as_far_as_their_objects_need_and_the_device_allows():
    widths = [choose_config(scenes((1080, 1920), (s, s))).data.size[1] for s in (200, 60, 20, 10)]
    assert widths == [480, 768, 1344, 1344]
    assert choose_config(scenes((240, 320), (4, 4))).data.size == (480, 640)


def test_a_class_of_small_objects_counts_though_others_outnumber_it():
    large, small = scenes(count=30).samples, scenes(box=(12, 12), count=2).samples
    for sample in small:
        sample.labels[:] = 2
    both = Dataset("both", ("large", "small"), (1, 2), [*large, *small], read=None)
    assert choose_config(both).data.size[1] > 600


@pytest.mark.parametrize("name", ["r18-small", "r50-fpn"])
@pytest.mark.parametrize("box", [(14, 14), (20, 400), (900, 30), (880, 1500)])
def test_every_object_gets_an_anchor(name, box):
    dataset = scenes((1080, 1920), box, count=1, pictures=8)
    config = choose_config(dataset, {"preset": name, "model": NARROW})
    rpn = models.FasterRCNN(config.model, 1, seed=None).rpn
    size = np.array(resized_size((1080, 1920), config.data))
    anchors = rpn.anchors(*(size + -size % 32).tolist(), size)
    for sample in dataset.samples:
        boxes = np.float32(sample.boxes * np.tile(size[::-1] / (1920, 1080), 2))
        inputs = (np.float32([size]), boxes[None], sample.labels[None], np.int32([0, 0]))
        assert (np.asarray(rpn.sample(anchors, *inputs)[1]) == 1).any()
        assert kernels.box_iou(boxes, anchors).max() > 0.2


def test_counts_rise_for_crowded_pictures():
    model = choose_config(scenes((1080, 1920), (30, 30), count=600, pictures=3)).model
    assert min(model.rpn_max_positive, model.max_detections) >= 1200
    assert min(model.train_proposals, model.test_proposals) >= 3000
    assert model.roi_max_positive > USUAL.model.roi_max_positive


def test_mosaics_are_for_pictures_with_few_objects():
    assert [choose_config(scenes(count=n)).data.mosaic_probability for n in (3, 13)] == [0.5, 0]


def test_the_backbone_and_the_model_suit_each_other():
    def chosen(**settings):
        config = choose_config(scenes(), settings)
        return config.train.backbone, config.model.frozen_stages, config.model.pool_padding

    assert chosen() == ("detr", 3, 1)
    assert chosen(model={"depth": 18}) == ("imagenet", 3, 1)
    assert chosen(train={"backbone": "random"}) == ("random", 0, 1)
    assert chosen(preset="r50-fpn") == ("imagenet", 2, 1)
    assert chosen(preset="r50-fpn", train={"backbone": "zoo.ckpt"}) == ("zoo.ckpt", 2, 0)


def test_a_file_without_a_preset_is_laid_over_r50_fpn(shapes, tmp_path):
    (tmp_path / "a.toml").write_text(tomli_w.dumps(TINY_SETTINGS))
    options = ["--config", tmp_path / "a.toml", "--steps", 1, "--no-eval"]
    assert frcnn("train", "--data", shapes, "--out", tmp_path / "run", *options) == 0
    config = Checkpoint.load(tmp_path / "run" / "last.ckpt").config
    assert (config.preset, config.train.optimizer) == ("r50-fpn", "sgd")


def test_only_large_busy_pictures_get_more_proposals():
    assert choose_config(scenes(count=40)).model.test_proposals == USUAL.model.test_proposals
    model = choose_config(scenes((1080, 1920), (30, 30), count=40)).model
    assert model.test_proposals >= 800 and model.test_pre_nms >= 2400


@pytest.mark.parametrize(("pictures", "ranks"), [(5, 1), (400, 1), (400, 16), (10_000, 1)])
def test_the_length_suits_the_sets_size(pictures, ranks):
    train = choose_config(scenes(count=1, pictures=pictures), ranks=ranks).train
    steps = choosing.total_steps(train, pictures, ranks)
    assert CPU.least_steps <= steps <= CPU.most_steps
    assert (train.epochs == USUAL.train.epochs) == ((pictures, ranks) == (400, 1))


def test_what_is_set_wins_though_it_is_the_presets():
    dataset, usual = scenes((1080, 1920), (6, 30), count=600, pictures=2), USUAL.to_dict()
    changed = USUAL.differences(choose_config(dataset))
    assert {"data.size", "model.anchor_scales", "model.anchor_ratios"} <= changed.keys()
    for section, _, key in (name.partition(".") for name in changed):
        config = choose_config(dataset, {section: {key: usual[section][key]}})
        assert config.to_dict()[section][key] == usual[section][key]
    assert choose_config(dataset, usual) == USUAL


def test_weights_keep_their_model_and_size_while_those_serve():
    config = TINY.updated(
        {
            "model": {"rpn_min_pos_iou": 0.3, "test_proposals": 99, "train_proposals": 99},
            "data": {"size": (256, 256)},
        }
    )
    init = Checkpoint(config, ("thing",), {})
    chosen = choose_config(scenes(), init=init)
    assert (chosen.model, chosen.data) == (config.model, config.data)
    chosen = choose_config(scenes((1080, 1920), (6, 30)), init=init)
    assert chosen.data.size[1] > 1000 and chosen.model.rpn_min_pos_iou == 0
    assert chosen.model.anchor_ratios == config.model.anchor_ratios


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"data": {"size": (64, 96)}}, "data.size = [64, 96] leaves the median object 3.0 pixels"),
        ({"data": {"size": (1920, 1080)}}, "the pictures lie the other way"),
        ({"model": {"rpn_min_pos_iou": 0.3, "anchor_scales": [32]}}, "0.3 leaves 60 of 60"),
        ({"model": {"rpn_allowed_border": 0, "anchor_scales": [256]}}, "border = 0 leaves 50 of"),
        ({"model": {"anchor_scales": [32]}}, "model.anchor_scales = [32.0] and"),
        ({"model": {"max_detections": 2}}, "max_detections = 2 is too few for a picture with 3"),
        ({"train": {"learning_rate": 0.02}}, "0.02 suits SGD"),
        ({"model": {"roi_max_positive": 0}}, "roi_max_positive = 0"),
    ],
)
def test_a_setting_in_the_way_is_named(settings, words):
    dataset = scenes((1080, 1920), (60, 60))
    assert words in named(dataset, choose_config(dataset, settings))
    assert named(dataset, choose_config(dataset)) == ""


def test_options_win_and_a_resumed_run_chooses_nothing(shapes, tmp_path, monkeypatch, capsys):
    sets = [f"--set=model.{key}={value}" for key, value in TINY_SETTINGS["model"].items()]
    command = ["train", "--data", shapes, "--out", tmp_path, "--no-eval"]
    first = ["--backbone", "random", "--size", 64, "--batch", 1, *sets]
    assert frcnn(*command, *first, "--steps", 12) == 0
    printed = capsys.readouterr().out
    assert "64x64 (fit)" in printed and "12 steps of 1" in printed and "expect about" in printed
    before = Checkpoint.load(tmp_path / "last.ckpt").config
    monkeypatch.delattr(choosing, "choose_config")
    assert frcnn(*command, "--resume", "--epochs", 2, "--size", "32x96") == 0
    after = Checkpoint.load(tmp_path / "last.ckpt")
    assert before.differences(after.config).keys() == {"train.steps", "train.epochs", "data.size"}
    assert (after.progress["step"], after.config.data.size) == (14, (32, 96))
    assert frcnn(*command, "--resume", "--size", "large") == 1
    assert "--size must be" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "other", "key"),
    [("r50-small", "sgd", "weight_decay"), ("r18-small", "adamw", "learning_rate")],
)
def test_a_value_for_the_other_optimizer_is_named(name, other, key):
    assert key not in named(scenes(), preset(name))
    assert key in named(scenes(), preset(name).updated({"train": {"optimizer": other}}))
