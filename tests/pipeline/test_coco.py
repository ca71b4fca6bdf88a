import json

import numpy as np
import pytest
from pycocotools import mask
from support.pipeline import bright_box, document, frcnn, marked, write_coco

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
    with pytest.raises(ValueError, match=r"no labels in a known format\. Its files: none"):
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


def annotated(root, *changes, **options):
    """A set of one picture, with an annotation for each change. Their ids count from 101."""
    coco = document(1)
    coco["annotations"] = [
        coco["annotations"][0] | {"id": k} | change for k, change in enumerate(changes, 101)
    ]
    return open_dataset(write_coco(root, coco), **options)


def test_repairs_are_counted_and_traced(tmp_path, caplog):
    boxes = [[-3, 2, 10, 10], [5, 5, 0, 10], [70, 5, 5, 5], [float("nan"), 0, 5, 5], []]
    changes = [{"bbox": box} for box in (*boxes, [30, 20, -20, -15])]
    dataset = annotated(tmp_path, *changes, {"image_id": 9}, {"category_id": 9})
    [sample] = dataset.samples
    assert sample.boxes.tolist() == [[0, 2, 7, 12], [10, 5, 30, 20]]
    assert sample.truth.tolist() == [[-3, 2, 7, 12], [10, 5, 30, 20]]
    empty = [f"1.png, annotation {k}" for k in (102, 103)]
    assert dataset.notes == {
        "clipped 1 box to the picture": ["1.png, annotation 101"],
        "dropped 2 boxes with no area in the picture": empty,
        "dropped 1 box with a NaN or infinite coordinate": ["1.png, annotation 104"],
        "dropped 1 box with no coordinates": ["1.png, annotation 105"],
        "put the corners of 1 box in order": ["1.png, annotation 106"],
        "dropped 1 box of unlisted pictures": ["id 9, annotation 107"],
        "dropped 1 box of unlisted categories": ["1.png, annotation 108"],
    }
    assert "clipped 1 box to the picture: 1.png, annotation 101" in caplog.text


def test_an_option_lists_every_repair(tmp_path, capsys):
    annotated(tmp_path, {}, *[{"bbox": [5, 5, 0, 9]}] * 6)
    for name, options in (("all", ["--list-repairs"]), ("few", [])):
        command = ["subset", "--data", tmp_path, "--out", tmp_path / name, "--train", 1, "--val", 0]
        assert frcnn(*command, *options) == 0
        said = capsys.readouterr().out
        assert ("annotation 107" in said, "and 3 more" in said) == (bool(options), not options)


@pytest.mark.parametrize("bbox", [None, [], [0, 0, 0, 0]])
def test_a_polygon_stands_in_for_a_missing_box(bbox, tmp_path):
    parts = [[12, 5, 20, 9, 10, 11], [25, 15, 30, 20, 26, 19]]
    dataset = annotated(tmp_path, {"bbox": bbox, "segmentation": parts})
    assert dataset.samples[0].boxes.tolist() == [[10, 5, 30, 20]]
    assert list(dataset.notes) == ["made 1 box from the polygon or mask"]


def test_a_mask_stands_in_for_a_missing_box(tmp_path):
    rng = np.random.default_rng(0)
    changes, expected = [], []
    for _ in range(20):
        pixels = np.zeros((40, 60), np.uint8, order="F")
        for y, x, height, width in rng.integers((0, 0, 1, 1), (30, 50, 45, 9), (2, 4)):
            pixels[max(0, y - 9) : y + height, x : x + width] = 255
        text = mask.encode(pixels // 255)["counts"].decode()
        edges = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0))
        for counts in (text, np.diff([0, *edges, pixels.size]).tolist()):
            changes.append({"bbox": [], "segmentation": {"size": [40, 60], "counts": counts}})
            expected.append(bright_box(pixels[..., None]))
    assert annotated(tmp_path, *changes).samples[0].boxes.tolist() == expected


def test_a_turned_box_is_enclosed(tmp_path):
    turns = [
        {"bbox": [20, 15, 20, 10], "attributes": {"rotation": r}} for r in (90.0, 30, 180, "x")
    ]
    boxes = annotated(tmp_path, *turns).samples[0].boxes
    dx, dy = 10 * 3**0.5 / 2 + 2.5, 5 + 5 * 3**0.5 / 2
    expected = [[25, 10, 35, 30], [30 - dx, 20 - dy, 30 + dx, 20 + dy], *[[20, 15, 40, 25]] * 2]
    np.testing.assert_allclose(boxes, expected)


def test_crowds_are_counted_and_can_be_objects(tmp_path):
    flags = ({}, {"iscrowd": 1}, {"ignore": 1})
    dataset = annotated(tmp_path, *flags)
    assert dataset.samples[0].crowd.tolist() == [False, True, True]
    assert list(dataset.notes.values()) == [["1.png, annotation 102"], ["1.png, annotation 103"]]
    dataset = annotated(tmp_path, *flags, crowds_as_objects=True)
    assert dataset.samples[0].crowd.tolist() == [False, False, True]
    assert annotated(tmp_path, {"iscrowd": 1}, {"iscrowd": True}).count_objects() == 2


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("images/a.png", "images/a.png"),
        ("..\\..\\label-studio\\media\\upload\\4\\a.png", "images/a.png"),
        ("/data/upload/4/0badf00d-my%20cat.png", "images/my cat.png"),
        ("/data/local-files/?d=photos/june/a.png", "june/a.png"),
        ("C:\\Users\\me\\A.PNG", "a.png"),
        ("caf\u00e9.png", "images/cafe\u0301.png"),
    ],
)
def test_pictures_are_found_under_another_machines_path(written, stored, tmp_path):
    coco = document(1)
    coco["images"][0]["file_name"] = written
    write_coco(tmp_path, coco, "result.json", None)
    (tmp_path / stored).parent.mkdir(exist_ok=True)
    marked().save(tmp_path / stored)
    for data in (tmp_path, tmp_path / "result.json"):
        dataset = open_dataset(data)
        assert dataset.read(dataset.samples[0]) == (tmp_path / stored).read_bytes()


@pytest.mark.parametrize(
    ("names", "stored"),
    [
        (["may/1.png", "june/1.png"], ["may/1.png"]),
        (["/x/may/1.png", "/x/june/1.png"], ["may/1.png"]),
        (["1.png"], ["may/1.png", "june/1.png"]),
        (["1.png"], ["val/1.png"]),
        (["1.png"], ["masks/1.png"]),
    ],
)
def test_a_namesake_does_not_stand_in_for_a_missing_picture(names, stored, tmp_path):
    coco = document(len(names))
    for image, name in zip(coco["images"], names):
        image["file_name"] = name
    write_coco(tmp_path, coco, "annotations/train.json", None)
    for name in stored:
        (tmp_path / name).parent.mkdir()
        marked().save(tmp_path / name)
    with pytest.raises(
        ValueError, match=f"1 of {len(names)} pictures(?s:.*){names[-1]} is missing"
    ):
        open_dataset(tmp_path)


def test_one_fault_in_a_hundred_is_set_aside(tmp_path):
    coco = document(100)
    coco["annotations"][4]["bbox"] = [1, 2, 3]
    folder = write_coco(tmp_path, coco) / "train2017"
    (folder / "7.png").write_text("<html>")
    (folder / "5.png").unlink()  # it has no box left, so nothing is lost with it
    dataset = open_dataset(tmp_path)
    assert len(dataset.samples) == dataset.count_objects() == 98
    places = [place for places in dataset.notes.values() for place in places]
    for place, expected in zip(places, ("annotations[4]", "7.png", "5.png"), strict=True):
        assert expected in place
    (folder / "8.png").unlink()
    with pytest.raises(ValueError, match="2 of 100 pictures cannot be used"):
        open_dataset(tmp_path)


def test_one_fault_does_not_stop_a_small_set(tmp_path):
    coco = document(5)
    coco["annotations"][0]["bbox"] = [1, 2, 3]
    folder = write_coco(tmp_path, coco) / "train2017"
    (folder / "2.png").write_text("<html>")
    dataset = open_dataset(tmp_path)
    assert (len(dataset.samples), dataset.count_objects()) == (4, 3)
    assert "2.png" in dataset.notes["set aside 1 picture as unusable"][0]
    (folder / "3.png").unlink()
    with pytest.raises(ValueError, match="2 of 5 pictures cannot be used"):
        open_dataset(tmp_path)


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
