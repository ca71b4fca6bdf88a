import json

import numpy as np
import pytest
from support.pipeline import document, marked, write_coco

from frcnn.data import open_dataset


@pytest.mark.parametrize(
    ("annotations", "images", "split"),
    [
        ("annotations/train2017.json", "train2017", "train"),
        ("annotations/instances_val2017.json", "val2017", "val"),
        ("annotations/instances_train2014.json", "images/train2014", "train"),
        ("annotations/train.json", "images", "train"),
        ("annotations/val2017_few.json", "val2017", "val2017_few"),
        ("train/_annotations.coco.json", "train", "train"),
        ("valid/_annotations.coco.json", "valid", "val"),
    ],
)
def test_layouts(annotations, images, split, tmp_path):
    root = write_coco(tmp_path / "données [1]", document(), annotations, images)
    for dataset in (open_dataset(root, split), open_dataset(root / annotations)):
        assert (dataset.classes, dataset.category_ids) == (("cat", "dog"), (3, 5))
        assert [s.labels.tolist() for s in dataset.samples] == [[1], [2]]
        assert dataset.samples[0].boxes.tolist() == [[10, 5, 30, 20]]


def test_named_files(tmp_path):
    write_coco(tmp_path, document(), "labels.json", "elsewhere")
    assert len(open_dataset(tmp_path / "labels.json", images=tmp_path / "elsewhere").samples) == 2


def test_a_missing_or_ambiguous_split_is_explained(tmp_path):
    with pytest.raises(ValueError, match=r"Expected annotations/train2017\.json"):
        open_dataset(tmp_path)
    write_coco(tmp_path, document())
    with pytest.raises(ValueError, match="no val split; it has 'train2017'"):
        open_dataset(tmp_path, "val")
    write_coco(tmp_path, document(), "annotations/train2014.json", "train2014")
    with pytest.raises(ValueError, match="several train splits"):
        open_dataset(tmp_path)


def test_a_windows_export(tmp_path):
    coco = document(1)
    coco["images"][0]["file_name"] = "子目录\\猫.png"
    coco["categories"][0]["name"] = "猫"
    text = json.dumps(coco, indent=1, ensure_ascii=False)
    (tmp_path / "a.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "子目录").mkdir()
    marked().save(tmp_path / "子目录" / "猫.png")
    dataset = open_dataset(tmp_path / "a.json")
    assert (dataset.classes, dataset.samples[0].file_name) == (("猫", "dog"), "子目录/猫.png")


def test_loose_types_and_missing_sizes(tmp_path):
    coco = document(1)
    coco["images"] = [{"id": "1", "file_name": "1.png"}]
    coco["annotations"][0] |= {"bbox": ["10", "5.5", 20, 15], "category_id": 3.0, "iscrowd": "0"}
    [sample] = open_dataset(write_coco(tmp_path, coco)).samples
    assert (sample.id, sample.height, sample.width) == ("1", 40, 60)
    assert sample.boxes.tolist() == [[10, 5.5, 30, 20.5]]
    assert (sample.crowd.tolist(), sample.areas.tolist()) == ([False], [300])


def test_roboflows_parent_category_is_no_class(tmp_path):
    coco = document()
    for category in coco["categories"]:
        category["supercategory"] = "cat"
    coco["categories"].insert(0, {"id": 0, "name": "cat", "supercategory": "none"})
    assert open_dataset(write_coco(tmp_path, coco)).category_ids == (3, 5)


def test_repairs_are_counted_in_one_line(tmp_path, caplog):
    coco = document(1)
    first = coco["annotations"][0]
    boxes = [[-3, 2, 10, 10], [5, 5, 0, 10], [70, 5, 5, 5], [float("nan"), 0, 5, 5], []]
    coco["annotations"] += [first | {"bbox": box} for box in boxes]
    coco["annotations"] += [first | {"image_id": 9}, first | {"category_id": 9}]
    [sample] = open_dataset(write_coco(tmp_path, coco)).samples
    assert sample.boxes.tolist() == [[10, 5, 30, 20], [0, 2, 7, 12]]
    [line] = caplog.messages
    assert line.partition(".json: ")[2].split("; ") == [
        "dropped 1 box with no coordinates",
        "dropped 1 box of unlisted pictures",
        "dropped 1 box of unlisted categories",
        "clipped 1 box to the picture",
        "dropped 3 boxes with no area in the picture",
    ]


def test_a_clean_file_is_not_remarked_on(tmp_path, caplog):
    open_dataset(write_coco(tmp_path, document()))
    assert caplog.messages == []


def test_classes_are_chosen_by_name(tmp_path):
    root = write_coco(tmp_path, document())
    dataset = open_dataset(root, classes=["dog"])
    assert (dataset.classes, dataset.category_ids) == (("dog",), (5,))
    assert [s.labels.tolist() for s in dataset.samples] == [[], [1]]
    with pytest.raises(ValueError, match="no class 'Dog'; it has 'cat', 'dog'"):
        open_dataset(root, classes=["Dog"])


def test_names_that_look_the_same_are_the_same(tmp_path):
    coco = document()
    coco["categories"][0]["name"] = " cafe\u0301\u00a0noir "
    assert open_dataset(write_coco(tmp_path, coco), classes=["café noir"]).category_ids == (3,)


def test_every_unusable_picture_is_named(tmp_path):
    folder = write_coco(tmp_path, document(5)) / "train2017"
    (folder / "1.png").unlink()
    (folder / "2.png").write_text("<html>")
    noise = np.random.default_rng(0).bytes(40 * 60 * 3)
    picture = marked()
    picture.frombytes(noise)
    picture.save(folder / "3.png", "JPEG")
    (folder / "3.png").write_bytes((folder / "3.png").read_bytes()[:-300])
    marked(size=(80, 120)).save(folder / "4.png")
    with pytest.raises(ValueError, match="4 of 5 pictures cannot be used") as error:
        open_dataset(tmp_path)
    for fault in ("1.png is missing", "2.png is not a", "3.png cannot be", "4.png is 120×80, but"):
        assert fault in str(error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("categories"), 'no list of "categories"'),
        (lambda c: c["images"][1].pop("file_name"), r'images\[1\] has no "file_name"'),
        (lambda c: c["images"][1].update(id=1), "two image entries have the id 1"),
        (lambda c: c["categories"][1].update(name="cat"), "2 categories are named 'cat'"),
        (lambda c: c["annotations"][1].update(bbox=[1, 2, 3]), r"annotations\[1\] needs numbers"),
        (lambda c: c["annotations"][1].update(bbox="1234"), r"annotations\[1\] needs numbers"),
        (lambda c: [a.update(bbox=[0.1, 0.1, 0.5, 0.5]) for a in c["annotations"]], "fractions"),
        (lambda c: c["images"].clear(), "lists no pictures"),
    ],
)
def test_a_malformed_file_is_explained(change, message, tmp_path):
    coco = document()
    change(coco)
    with pytest.raises(ValueError, match=message):
        open_dataset(write_coco(tmp_path, coco, images=None), pictures=False)


def test_real_coco(shared):
    dataset = open_dataset(shared / "data" / "minicoco")
    assert (dataset.classes, dataset.category_ids) == (("person", "car", "airplane"), (1, 3, 5))
    labels = np.concatenate([sample.labels for sample in dataset.samples])
    assert (len(dataset.samples), np.bincount(labels).tolist()) == (102, [0, 344, 128, 90])
