"""The docs' examples run, the API page is current, and every link between pages leads somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from frcnn import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = ROOT / "tests/fixtures/release-0.1.0"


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
    shutil.copytree(RELEASED / "data", "my-data")
    shutil.copytree(RELEASED / "data/train", "new-pictures")
    shutil.copytree(RELEASED / "run", "run")
    shutil.copy("run/last.ckpt", "run/best.ckpt")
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
