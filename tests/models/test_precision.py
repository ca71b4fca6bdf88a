"""A loaded detector's packed layers, in float32 and with `precision="fast"`."""

from dataclasses import replace

import mindspore as ms
import numpy as np
import pytest
from support.models import TINY, batch, tiny
from support.torchvision_twin import unmatched

from frcnn import Detector, _native, kernels
from frcnn.checkpoint import Checkpoint
from frcnn.config import Config, DataConfig
from frcnn.data.loader import Batch
from frcnn.models import operators, state
from frcnn.ops import backend
from frcnn.training.step import Trainer

WIDE = {"width": 32, "pyramid_channels": 128, "head_channels": 128}
PICTURES = np.random.default_rng(0).integers(0, 256, (2, 64, 96, 3), np.uint8)
#: What other processors have, whose kernels all run here too.
QUICK = (["int8", "int16", "float32"], ["int16"], [])


def config(precision):
    model = replace(TINY, **WIDE, precision=precision)
    return Config(model=model, data=DataConfig(resize="fit", size=(64, 96)))


@pytest.fixture(scope="module")
def weights():
    return state(tiny(**WIDE))


def loaded(weights, precision):
    return Detector.from_checkpoint(Checkpoint(config(precision), tuple("abc"), weights))


def rows(detector, pictures=PICTURES[0]):
    found = detector.predict(pictures)[-1]
    return found.boxes, found.scores, found.labels


@pytest.mark.parametrize("quick", QUICK, ids=str)
@pytest.mark.parametrize("precision", ["float32", "fast"])
def test_packed_layers_use_what_is_quick_and_agree(weights, precision, quick, monkeypatch):
    used, convolve = set(), kernels.convolve_packed
    monkeypatch.setattr(_native, "quick_numbers", lambda: quick)
    monkeypatch.setattr(
        kernels, "convolve_packed", lambda x, **k: used.add(k["number"]) or convolve(x, **k)
    )
    got, expected = (
        rows(loaded(weights, precision)),
        rows(Detector(tiny(**WIDE), config("float32"), "abc")),
    )
    assert used == {number for number in quick if (number == "float32") == (precision != "fast")}
    assert len(expected[0]) == 20
    limits = {"pixels": 0.5, "score": 0.01} if precision == "fast" else {"score": 1e-5}
    assert unmatched(got, expected, **limits) <= (8 if precision == "fast" else 0)


def test_a_fast_result_depends_on_no_neighbour_or_thread(weights, threads):
    threads(1)
    alone = rows(loaded(weights, "fast"), PICTURES[1])
    threads(3)
    for got, expected in zip(rows(loaded(weights, "fast"), PICTURES), alone):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("precision", ["float32", "fast"])
def test_a_model_that_is_handed_out_is_no_longer_packed(weights, precision):
    detector = loaded(weights, precision)
    assert len(rows(detector)[0])
    layer = detector.model.head.fc2
    layer.weight.asnumpy()[...] = np.nan
    assert not len(rows(detector)[0])


@pytest.mark.parametrize("device", ["CPU", "GPU", "Ascend"])
def test_fast_is_float16_on_accelerators(device, monkeypatch):
    monkeypatch.setattr(backend, "device", lambda: device)
    assert operators.compute_type("fast") == (ms.float32 if device == "CPU" else ms.float16)


def test_fast_trains_as_bfloat16_does():
    def step(precision):
        trainer = Trainer(tiny(**WIDE, precision=precision), config(precision))
        gradients = trainer.gradients(Batch(*batch()))
        return [*gradients.losses, gradients.norm]

    fast = step("fast")
    assert fast == step("bfloat16")
    np.testing.assert_allclose(fast, step("float32"), 0.1)
