"""What `frcnn train` settles from the data: the held-out part and the pictures' size."""

import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from support.pipeline import TINY, document, frcnn, marked, read, write_coco

from frcnn import Detector
from frcnn.data import holdout, open_dataset
from frcnn.data.loader import training_batch
from frcnn.data.ranging import ranged_for


def one_split(root, count=10, background=0):
    coco = document(count)
    del coco["annotations"][:background]
    return write_coco(root, coco, "annotations/instances_default.json", "images")


def kinds(dataset):
    return Counter(int(sample.labels.sum()) for sample in dataset.samples)


def test_background_and_each_class_get_their_share(tmp_path):
    dataset = open_dataset(one_split(tmp_path, 50, background=10))
    choices = [holdout.choose(dataset, 0.2, seed) for seed in (0, 0, 1, 2, 3)]
    assert choices[0] == choices[1] != choices[2]
    for marks in choices:
        kept, held = holdout.divide(dataset, marks)
        assert (kinds(kept), kinds(held)) == ({0: 8, 1: 16, 2: 16}, {0: 2, 1: 4, 2: 4})


def test_every_class_stays_in_training_and_copies_stay_together(tmp_path):
    coco = document(13)
    for k, (image, annotation) in enumerate(zip(coco["images"], coco["annotations"])):
        image["file_name"] = f"{k // 3}_png.rf.{k}.png"
        annotation["category_id"] = 5 if k == 12 else 3
    dataset = open_dataset(write_coco(tmp_path, coco))
    for seed in range(5):
        kept, held = holdout.divide(dataset, holdout.choose(dataset, 0.9, seed))
        assert (kinds(kept), kinds(held)) == ({1: 3, 2: 1}, {1: 9})
        assert len({sample.file_name[0] for sample in kept.samples}) == 2


def test_a_set_of_two_spares_nothing(tmp_path):
    assert holdout.choose(open_dataset(one_split(tmp_path, 2)), 0.2, 0) == []


def scored(path):
    return [image["id"] for image in read(path)["images"]]


def test_resume_and_eval_use_the_part_that_the_run_held_out(tmp_path, tiny_options, capsys):
    data, run = one_split(tmp_path / "data", background=3), tmp_path / "run"
    train = ["train", *tiny_options, "--data", data]
    assert frcnn(*train, "--out", run, "--steps", 1, "--hold-out", 0.3) == 0
    assert "on 7 pictures" in capsys.readouterr().out
    held = scored(run / "scores.json")
    assert len(held) == 3 and min(held) <= 3 < max(held)

    assert frcnn(*train, "--out", run, "--steps", 2, "--resume") == 0
    assert scored(run / "scores.json") == held
    tuning = ["--out", tmp_path / "tuned", "--init", run / "last.ckpt", "--seed", 5]
    assert frcnn(*train, *tuning, "--steps", 1) == 0
    assert scored(tmp_path / "tuned" / "scores.json") == held

    def evaluated(*options):
        assert frcnn("eval", "--scores", tmp_path / "s.json", "--overwrite", *options) == 0
        return scored(tmp_path / "s.json")

    shutil.rmtree(data / "images")
    assert evaluated("--data", data, "--results", run / "results.json") == held
    checkpoint = ["--checkpoint", shutil.copy(run / "last.ckpt", tmp_path)]
    grown = one_split(tmp_path / "grown", 12)
    assert evaluated("--data", grown, *checkpoint) == held
    assert len(evaluated("--data", grown, "--split", "train", *checkpoint)) == 12
    for path in (grown / "images").iterdir():  # other pictures of the same names
        marked((1, 1, 9, 9)).save(path)
    assert len(evaluated("--data", grown, *checkpoint)) == 12


@pytest.mark.parametrize("option", [["--no-eval"], ["--hold-out", 0]])
def test_all_pictures_can_be_trained_on(option, tmp_path, tiny_options, capsys):
    data = one_split(tmp_path / "data")
    options = ["--data", data, "--out", tmp_path / "run", "--steps", 1, *option]
    assert frcnn("train", *tiny_options, *options) == 0
    assert "on 10 pictures" in capsys.readouterr().out


@pytest.mark.parametrize("adapt", [False, True])
def test_training_and_prediction_see_the_same_deep_picture(adapt, finished_run, tmp_path):
    path = one_split(tmp_path, 1) / "images" / "1.png"
    Image.fromarray(np.asarray(marked())[..., 0].astype(np.uint16) * 16).save(path)
    still = {"flip_probability": 0, "expand_probability": 0, "adapt_pixels": adapt}
    detector = Detector.load(finished_run / "last.ckpt")
    detector.config = detector.config.updated({"data": still})
    trained_on = training_batch(open_dataset(tmp_path), detector.config, 0).images[0]
    assert trained_on.max() == (255 if adapt else 15)
    [from_deep] = detector.predict(path)
    [from_plain] = detector.predict(np.asarray(marked()) // 255 * trained_on.max())
    np.testing.assert_array_equal(from_deep.scores, from_plain.scores)


def deep_set(root, peaks):
    """Frames of noise about 1000, with an object of each peak. The first has none."""
    images = one_split(root, len(peaks) + 1, background=1) / "images"
    rng, inside = np.random.default_rng(0), np.asarray(marked())[..., 0] > 0
    for number, peak in enumerate([1000, *peaks], 1):
        values = np.where(inside, peak, 1000) + rng.integers(10, size=inside.shape)
        Image.fromarray(values.astype(np.uint16)).save(images / f"{number}.png")
    return images


def test_deep_pictures_share_the_sets_range(tiny_options, tmp_path, caplog):
    images = deep_set(tmp_path / "data", [2000, 3000])
    options = ["--data", tmp_path / "data", "--out", tmp_path / "run", "--no-eval", "--steps", 1]
    assert frcnn("train", *tiny_options, *options) == 0
    detector = Detector.load(tmp_path / "run" / "last.ckpt")
    assert detector.config.data.pixel_range == (1000, 3009)
    dataset = open_dataset(tmp_path / "data")
    seen = [dataset.picture(sample, config=detector.config.data) for sample in dataset.samples]
    assert [np.max(picture) for picture in seen] == [1, 128, 255]
    still = detector.config.updated({"data": {"expand_probability": 0}, "train": {"batch_size": 3}})
    assert sorted(training_batch(dataset, still, 0).images.max(axis=(1, 2, 3))) == [1, 128, 255]
    from_file, from_pixels = detector.predict([images / "2.png", seen[1]])
    np.testing.assert_array_equal(from_file.scores, from_pixels.scores)
    assert "lies outside" not in caplog.text
    detector.predict(Image.fromarray(np.full((40, 60), 9000, np.uint16)))
    assert "lies outside data.pixel_range = [1000, 3009]" in caplog.text


@pytest.mark.parametrize(("given", "used"), [((), (0, 0)), ((0, 4095), (0, 4095))])
def test_mixed_depths_keep_their_own_ranges_unless_one_is_given(given, used, tmp_path):
    deep_set(tmp_path, [1200, 60000])
    config = TINY.updated({"data": {"pixel_range": given}})
    assert ranged_for(open_dataset(tmp_path), config).data.pixel_range == used


@pytest.mark.parametrize("ends", [[5], [9, 1], [7, 7], [0, float("inf")]])
def test_a_range_needs_two_ends_in_order(ends):
    with pytest.raises(ValueError, match="pixel_range must be"):
        TINY.updated({"data": {"pixel_range": ends}})


def test_the_range_covers_a_tiny_object_and_no_hot_pixel(tmp_path):
    coco = document(1)
    coco["images"][0] |= {"height": 200, "width": 200}
    coco["annotations"][0]["bbox"] = [10, 5, 4, 4]
    values = np.random.default_rng(0).integers(1000, 1010, (200, 200), np.uint16)
    values[5:9, 10:14], values[6, 11] = 3000, 65535
    Image.fromarray(values).save(write_coco(tmp_path, coco) / "train2017" / "1.png")
    assert ranged_for(open_dataset(tmp_path), TINY).data.pixel_range == (1000, 3000)


def test_a_held_out_part_that_the_weights_have_seen_is_named(tiny_options, tmp_path, caplog):
    command = ["train", *tiny_options, "--data", one_split(tmp_path / "data"), "--steps", 1]
    assert frcnn(*command, "--out", tmp_path / "a", "--hold-out", 0) == 0
    assert "too high" not in caplog.text
    assert frcnn(*command, "--out", tmp_path / "b", "--init", tmp_path / "a" / "last.ckpt") == 0
    assert "their scores will be too high" in caplog.text
