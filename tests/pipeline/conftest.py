import pytest
from support.pipeline import TINY, frcnn

from frcnn.data.shapes import write_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A COCO folder with odd numbers of pictures."""
    root = tmp_path_factory.mktemp("shapes")
    write_shapes(root, "train", 7, (60, 80), seed=0)
    write_shapes(root, "val", 5, (90, 70), seed=1)
    return root


@pytest.fixture(scope="session")
def tiny_options(tmp_path_factory, shapes):
    """The options of `frcnn train` for a tiny detector, all but --out."""
    config = tmp_path_factory.mktemp("config") / "tiny.toml"
    config.write_text(TINY.to_toml())
    return ["--data", str(shapes), "--config", str(config)]


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, tiny_options):
    """The folder of an unbroken run. Tests must leave it as it is."""
    out = tmp_path_factory.mktemp("finished")
    assert frcnn("train", *tiny_options, "--out", out) == 0
    return out
