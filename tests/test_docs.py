"""The docs' examples run, the API page is current, and every link between pages leads somewhere."""

import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli_w
from support.pipeline import FRCNN, RELEASED, TINY_SETTINGS

from frcnn import cli
from frcnn.data.shapes import write_shapes

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    """The arguments of each `frcnn` command in the page's shell examples."""
    text = "".join(blocks(page, "sh")).replace("\\\n", "").replace("&& ", "\n")
    return [shlex.split(line, comments=True) for line in re.findall("^frcnn (.*)", text, re.M)]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The files that the README takes its reader to have."""
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    shutil.copy(RELEASED / "run/last.ckpt", "run/best.ckpt")
    shutil.copy(ROOT / "docs/detections.jpg", "photo.jpg")


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/api.md",
        "docs/mindspore.md",
        "docs/rotated.md",
        "docs/one-stage.md",
        "docs/porting.md",
    ],
)
def test_examples_run(page, users_folder):
    examples = blocks(ROOT / page, "python")
    assert examples
    for example in examples:
        exec(example, {"__name__": "example"})  # MindSpore asks for a function's module.


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_are_accepted(page):
    for arguments in commands(page):
        assert cli._parser().parse_args(arguments).command == arguments[0]


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes(Path("my-data"), "train", 10, (60, 80), seed=0)
    shutil.copytree(RELEASED / "data/train", "new-pictures")
    Path("tiny.toml").write_text(tomli_w.dumps(TINY_SETTINGS))
    Path("train.py").write_text("from mindspore import ops; print(ops.IOU.__module__)")
    given = {arguments[0]: arguments for arguments in commands(ROOT / "README.md")}
    assert given.keys() == {"check", "demo", "run", "train", "predict", "export"}

    assert b"frcnn.ops" in subprocess.check_output([*FRCNN, *given["run"]], timeout=300)
    for arguments in [*given["train"], "--config", "tiny.toml"], given["predict"], given["export"]:
        assert cli.main(arguments) == 0
    assert Path("found/predictions.json").is_file() and Path("detector.onnx").is_file()


def test_the_api_page_follows_the_declarations():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    is_current = script["PAGE"].read_text("utf-8") == script["page"]()
    assert is_current, "run: python docs/make_api.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], link
