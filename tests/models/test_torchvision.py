"""Converted weights give torchvision's detections and gradients."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import torchvision_twin as twin
from support.models import batch

from frcnn import Detector, cli
from frcnn.data import pictures

pytest.importorskip("torchvision")

SIZE = (150, 230)  # The coarsest anchors then have an uneven spacing.


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    theirs = twin.build(50, 5, rois=64, resize=SIZE)
    theirs.rpn._post_nms_top_n["testing"] = 200
    twin.spread_predictions(theirs, batch()[0][0])
    save_file(twin.arrays(theirs), folder / "w.safetensors")
    command = ["convert", "--from=torchvision", f"{folder}/w.safetensors", f"--out={folder}/w.ckpt"]
    settings = ["roi_samples=64", "roi_max_positive=16", "test_proposals=200"]
    command += [f"--set=data.size={list(SIZE)}", *(f"--set=model.{s}" for s in settings)]
    assert cli.main(command) == 0
    return Detector.load(folder / "w.ckpt"), theirs


def assert_same_detections(pair, picture):
    [found], expected = pair[0].predict(picture), twin.detect(pair[1], picture)
    assert len(found.boxes) > 20
    assert twin.unmatched((found.boxes, found.scores, found.labels), expected) == 0


@pytest.mark.parametrize("size", [(97, 131), (400, 173)])
def test_detections(pair, size):
    assert_same_detections(pair, batch(*size)[0][0])


def test_detections_on_photos(pair, shared):
    paths = sorted((shared / "data/minicoco/val2017").glob("*.jpg"))[:3]
    assert paths
    for path in paths:
        assert_same_detections(pair, np.asarray(pictures.read(path)))


def test_losses_and_gradients(pair):
    losses, expected, errors = twin.compare_gradients(pair[0].model, pair[1], *batch(160, 224)[:4])
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
    assert len(errors) == 72
    assert max(errors.values()) < 5e-3
