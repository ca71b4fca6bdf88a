import base64
import io
import json
from html.parser import HTMLParser

import pytest
from PIL import Image
from support.pipeline import document, frcnn, read, write_coco

BOX, ELSEWHERE = [10, 5, 20, 15], [40, 25, 10, 10]
CAT, DOG = 3, 5


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


def report(folder, coco, detections, images="."):
    write_coco(folder, coco, "gt.json", images)
    keys = ("image_id", "category_id", "bbox", "score")
    (folder / "r.json").write_text(json.dumps([dict(zip(keys, row)) for row in detections]))
    options = ["--results", folder / "r.json", "--scores", folder / "scores.json"]
    assert frcnn("eval", "--data", folder / "gt.json", *options, "--report", folder / "out") == 0
    return read(folder / "out" / "report.json"), Page(folder / "out" / "index.html")


def test_a_case_worked_by_hand(tmp_path):
    coco = document(6)  # cats in 1, 3 and 5, dogs in 2 and 4, and a crowd of dogs in 6
    coco["annotations"][5]["iscrowd"] = 1
    detections = [
        (1, CAT, BOX, 0.9),
        (2, CAT, BOX, 0.8),  # a dog taken for a cat
        (1, CAT, BOX, 0.7),  # a repeat
        (6, DOG, BOX, 0.7),  # counts for nothing
        (3, CAT, BOX, 0.6),
        (4, DOG, BOX, 0.5),
        (5, CAT, ELSEWHERE, 0.2),
    ]
    numbers, page = report(tmp_path, coco, detections)
    overall = numbers["overall"]
    at = [[overall[name][k] for name in ("precision", "recall", "f1")] for k in (20, 50, 90, 91)]
    assert at == [[3 / 6, 3 / 5, 6 / 11], [3 / 5, 3 / 5, 6 / 10], [1, 1 / 5, 2 / 6], [None, 0, 0]]
    assert numbers["threshold"] == 0.25  # 6 / 11 is too near to tell from 6 / 10, so of 0 to 0.5
    for entry in read(tmp_path / "scores.json")["classes"]:
        curve = numbers["classes"][entry["name"]]["precision_by_recall"]
        assert sum(curve) / 101 == pytest.approx(entry["AP50"])
    assert {(c["truth"], c["detected"]): c["count"] for c in numbers["confusion"]} == {
        ("cat", "cat"): 2,
        ("dog", "dog"): 1,
        ("dog", "cat"): 1,
        (None, "cat"): 1,
        ("cat", None): 1,
    }
    assert [(w["file_name"], [box["kind"] for box in w["boxes"]]) for w in numbers["worst"]] == [
        ("2.png", ["missed", "false"]),
        ("1.png", ["found", "hit", "false"]),
        ("5.png", ["missed"]),
    ]
    assert len(page.all("rect")) == 6
    assert [float(page.all("rect")[0][key]) for key in ("x", "y", "width", "height")] == BOX
    jpeg = base64.b64decode(page.all("image")[0]["href"].partition(",")[2])
    assert Image.open(io.BytesIO(jpeg)).size == (60, 40)


def test_users_text_stays_text(tmp_path):
    name, file = "</title><script>alert(1)</script> $x^$ {{ 7 }} &amp;", '"><img src=x>.png'
    coco = document(1)
    coco["categories"][0]["name"], coco["images"][0]["file_name"] = name, file
    _, page = report(tmp_path / "<iframe>", coco, [(1, CAT, ELSEWHERE, 0.9)], images=None)
    assert page.all("script") == page.all("img") == page.all("iframe") == []
    assert {name, file} <= set(page.texts)
    assert any("The picture is not shown" in text for text in page.texts)


@pytest.mark.parametrize(("detections", "worst"), [([], 1), ([(1, CAT, BOX, 1)], 0)])
def test_nothing_found_and_nothing_wrong(detections, worst, tmp_path):
    numbers, page = report(tmp_path, document(1), detections)
    assert len(numbers["worst"]) == len(page.all("image")) == worst


def test_the_matrix_of_many_classes_shows_the_most_confused(tmp_path):
    coco = document(2)
    coco["categories"] = [{"id": k, "name": f"class {k}"} for k in range(199, 0, -1)]
    _, page = report(tmp_path, coco, [(1, DOG, BOX, 0.9), (2, DOG, BOX, 0.8)])
    assert len([cell for cell in page.all("th") if cell.get("scope") == "col"]) == 32
    end = page.texts.index("169 more")
    assert [text for text in page.texts[:end] if text.strip()][-2:] == ["class 5", "class 3"]


def test_training_ends_with_a_report(finished_run):
    page = Page(finished_run / "report" / "index.html")
    assert len(page.all("image")) == len(read(finished_run / "report" / "report.json")["worst"]) > 0
