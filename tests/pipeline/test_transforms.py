import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.pipeline import TINY, bright_box, document, marked, write_coco

from frcnn.config import DataConfig
from frcnn.data import open_dataset, transforms
from frcnn.data.loader import Batch, prefetched, training_batch


@pytest.mark.parametrize(
    ("resize", "size", "picture", "expected"),
    [
        ("stretch", (768, 1280), (500, 375), (768, 1280)),
        ("fit", (256, 320), (480, 640), (240, 320)),
        ("fit", (256, 320), (640, 480), (256, 192)),
        ("fit", (256, 320), (1, 5000), (1, 320)),
        ("shorter_side", (800, 1333), (640, 480), (1066, 800)),
        ("shorter_side", (800, 1333), (300, 900), (444, 1333)),
    ],
)
def test_resized_size(resize, size, picture, expected):
    assert transforms.resized_size(picture, DataConfig(resize, size)) == expected


def test_plain_bilinear_by_hand():
    ramp = Image.fromarray(np.array([[0, 10, 20, 200]], np.uint8)).convert("RGB")
    assert transforms.resize(ramp, (1, 2), antialias=False)[0, :, 0].tolist() == [5, 110]
    grown = transforms.resize(ramp, (2, 8), antialias=False)[1, :, 2]
    assert grown.tolist() == [0, 2.5, 7.5, 12.5, 17.5, 65, 155, 200]


@pytest.mark.parametrize("size", [(427, 640), (333, 121), (37, 53)])
def test_shorter_side_is_torchvisions(size):
    torch = pytest.importorskip("torch")
    from torchvision.models.detection.transform import GeneralizedRCNNTransform

    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    theirs = GeneralizedRCNNTransform(100, 167, [0.0] * 3, [1.0] * 3).eval()
    expected, _ = theirs([torch.from_numpy(pixels).permute(2, 0, 1).float()])
    config = DataConfig("shorter_side", (100, 167), antialias=False)
    images, sizes = transforms.pad_pictures([transforms.prepare(Image.fromarray(pixels), config)])
    assert sizes.tolist() == [list(expected.image_sizes[0])]
    np.testing.assert_allclose(images, expected.tensors.permute(0, 2, 3, 1), atol=0.05)


@given(st.sampled_from(["stretch", "fit", "shorter_side"]), st.booleans(), st.integers(0, 9999))
def test_augmented_boxes_stay_on_their_objects(resize, antialias, seed):
    config = DataConfig(resize, (96, 112), antialias, expand_max=3.0)
    rng = np.random.default_rng(seed)
    box = np.array([[10.0, 5, 30, 20]])
    pixels, boxes = transforms.augment(marked(), box, (40, 60), config, rng)
    assert pixels.dtype == np.uint8
    assert pixels.shape[:2] == transforms.resized_size((40, 60), config)
    np.testing.assert_allclose(bright_box(pixels), boxes[0], atol=0.9)


@given(st.integers(0, 9999))
def test_a_mosaics_boxes_cover_what_shows_of_their_objects(seed):
    rng, box = np.random.default_rng(seed), np.array([[10.0, 5, 30, 20]])
    pictures = [(np.asarray(marked()), box, np.int32([k])) for k in (1, 2, 3, 4)]
    pixels, boxes, labels = transforms.mosaic(pictures, (40, 60), rng)
    covered = np.zeros((40, 60), bool)
    for k, (x1, y1, x2, y2) in enumerate(boxes.astype(int)):
        covered[y1:y2, x1:x2] = True
        assert labels[k] == (k + 1 if (x2 - x1) * (y2 - y1) >= 90 else -1)
    np.testing.assert_array_equal(pixels[..., 0] > 200, covered)


@pytest.mark.parametrize(("probability", "count"), [(0.0, 1), (1.0, 4)])
def test_a_mosaic_has_the_objects_of_four_pictures(probability, count, tmp_path):
    coco = document(3)
    for annotation, image in zip(coco["annotations"], coco["images"], strict=True):
        annotation["bbox"] = [0, 0, image["width"], image["height"]]
    config = TINY.updated({"data": {"mosaic_probability": probability}})
    batch = training_batch(open_dataset(write_coco(tmp_path, coco)), config, step=0)
    assert np.count_nonzero(batch.gt_labels, axis=1).tolist() == [count] * 2
    assert batch.image_sizes.tolist() == [[43, 64]] * 2


def test_a_flip_is_exact():
    config = DataConfig("fit", (40, 60), flip_probability=1.0, expand_probability=0.0)
    box, rng = np.array([[10.0, 5, 30, 20]]), np.random.default_rng(0)
    pixels, boxes = transforms.augment(marked(), box, (40, 60), config, rng)
    assert bright_box(pixels) == boxes[0].tolist() == [30, 5, 50, 20]


def test_a_batch_keeps_every_box_and_marks_crowds(tmp_path):
    coco = document(2)
    coco["categories"] = [{"id": k, "name": str(k)} for k in range(1, 301)]
    first = coco["annotations"][0]
    coco["annotations"] = [first | {"category_id": k, "iscrowd": k == 1} for k in range(1, 301)]
    batch = training_batch(open_dataset(write_coco(tmp_path, coco)), TINY, step=0)
    empty, full = sorted(batch.gt_labels.tolist(), key=any)
    assert (full, empty) == ([-1, *range(2, 301), *[0] * 20], [0] * 320)
    assert (batch.images.shape, batch.image_sizes.tolist()) == ((2, 64, 64, 3), [[43, 64]] * 2)
    assert not batch.images[:, 43:].any()


def test_the_ranks_share_each_epoch_and_each_epoch_differs(tmp_path):
    coco = document(7)
    coco["categories"] = [{"id": k, "name": str(k)} for k in range(1, 8)]
    for annotation in coco["annotations"]:
        annotation["category_id"] = annotation["image_id"]
    dataset = open_dataset(write_coco(tmp_path, coco))
    batches = [training_batch(dataset, TINY, step, rank, 2) for step in range(7) for rank in (0, 1)]
    epochs = np.concatenate([batch.gt_labels[:, 0] for batch in batches]).reshape(4, 7)
    assert (np.sort(epochs) == np.arange(1, 8)).all()
    assert len(np.unique(epochs, axis=0)) == 4
    assert len({tuple(batch.seed) for batch in batches}) == 14


def test_workers_deliver_in_order_and_report_a_lost_picture(tmp_path):
    dataset = open_dataset(write_coco(tmp_path, document(3)))

    def make(step):
        return training_batch(dataset, TINY, step)

    with prefetched(make, range(3, 12), Batch._fields, workers=2) as rows:
        np.testing.assert_equal(list(rows), [list(make(step)) for step in range(3, 12)])
    (tmp_path / "train2017" / "2.png").unlink()
    with (
        pytest.raises(FileNotFoundError, match=r"2\.png is missing"),
        prefetched(make, range(3), Batch._fields, workers=2) as rows,
    ):
        list(rows)
