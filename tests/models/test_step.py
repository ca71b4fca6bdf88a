"""The training step's three forms: on arrays, in MindSpore's eager operators, and as a graph."""

import numpy as np
import pytest
from support.models import TINY, batch, losses_and_gradients, tiny, worst_error

from frcnn.config import Config
from frcnn.data import transforms
from frcnn.data.loader import Batch
from frcnn.models import load_state, state
from frcnn.training import step
from frcnn.training.step import Trainer

CONFIG = Config(model=TINY).updated(
    {"train": {"backbone_rate": 0.3, "weight_decay": 0.01, "loss_weights": [1, 2, 3, 4]}}
)


def new_trainer(native, **options):
    return Trainer(tiny(native=native, frozen_stages=1), CONFIG, **options)


@pytest.mark.parametrize(
    "changes",
    [
        {"shared_box": True, "refinements": 1},
        {"frozen_stages": 3, "train_norm": False, "depth": 18},
    ],
)
def test_the_backward_pass_on_arrays_agrees_with_mindspores(changes):
    model = tiny(**changes)
    trainer = Trainer(model, Config(model=model.config))
    got, (losses, expected) = (
        trainer.gradients(Batch(*batch())),
        losses_and_gradients(model, batch()),
    )
    np.testing.assert_array_equal(got.losses, losses)
    np.testing.assert_array_equal(trainer.losses(Batch(*batch())), losses)
    gradients = {p.name: x.asnumpy() for p, x in zip(trainer.parameters, got.scaled)}
    assert worst_error(gradients, expected) < 1e-5


@pytest.mark.parametrize("compiled", [False, True])
def test_a_run_goes_on_from_the_cpus_checkpoint_as_the_cpu_would(compiled):
    images, sizes, boxes, labels, seed = batch()
    # Padded as a graph would have them, since the draw of RoIs follows their places.
    boxes, labels = (transforms.stack(list(x), (256,)) for x in (boxes, labels))
    data = Batch(images, sizes, boxes, labels, seed)
    ours, theirs = new_trainer(True), new_trainer(False, compiled=compiled)
    ours.step(data, 0.0)
    theirs.step(data, 0.1)  # What is loaded must reach graphs that are already compiled.
    load_state(theirs.model, state(ours.model))
    theirs.restore(*ours.state())
    before = state(ours.model)
    for rate, scale in ((0.002, 8.0), (0.001, 4.0)):
        theirs.loss_scale = scale  # It falls after an overflow, which a graph must see.
        expected, got = ours.step(data, rate), theirs.step(data, rate)
        np.testing.assert_allclose(got.losses, expected.losses, rtol=2e-3)
        assert got.norm == pytest.approx(expected.norm, rel=2e-3)
    assert len(theirs.graph_shapes) == compiled
    assert worst_error(theirs.state()[0], ours.state()[0]) < 0.01
    changes = [{n: x - before[n] for n, x in state(t.model).items()} for t in (theirs, ours)]
    assert worst_error(*changes) < 0.02


def test_only_so_many_padded_shapes_are_compiled(monkeypatch):
    monkeypatch.setattr(step, "MAX_GRAPHS", 2)
    trainer = Trainer(tiny(), CONFIG.updated({"data": {"resize": "fit"}}), compiled=True)
    sizes = [(96, 128), (64, 160), (64, 96), (160, 64), (128, 256)]
    plans = [trainer._plan(Batch(*batch(*size))) for size in sizes]
    assert [run is trainer._graph for run, _ in plans] == [True, True, True, False, True]
    assert trainer.graph_shapes == {(2, 128, 128, 3, 2, 256), (2, 128, 256, 3, 2, 256)}
    np.testing.assert_array_equal(plans[0][1].images[:, :96], batch()[0])
