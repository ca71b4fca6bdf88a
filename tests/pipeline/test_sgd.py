import numpy as np
import pytest
from mindspore import Parameter, Tensor

from frcnn.ops import backend
from frcnn.ops.custom import call
from frcnn.training import sgd

SHAPES = [(1,), (15,), (4, 4), (17, 1), (3, 3, 37, 1001)]


@pytest.mark.parametrize("preference", ["auto", "stock"])
def test_two_updates_and_the_norm_match_numpy(preference, target):
    rng = np.random.default_rng(0)
    weights, velocities, gradients = (
        [rng.standard_normal(shape, np.float32) for shape in SHAPES] for _ in range(3)
    )
    ours = [[Parameter(Tensor(x.copy())) for x in arrays] for arrays in (weights, velocities)]
    # A transposed tensor is a view, as a gradient may be.
    tensors = [Tensor(g.T.copy()).transpose(*range(g.ndim)[::-1]) for g in gradients]
    with backend.use(preference):
        norm = sgd.global_norm(tensors)
        for rate in (0.1, 0.3):
            sgd.update(*ours, tensors, rate=rate, momentum=0.8, decay=0.05, scale=0.5)
            for w, v, g in zip(weights, velocities, gradients):
                v[:] = 0.8 * v + 0.5 * g + (0.05 * w if w.ndim > 1 else 0)
                w -= rate * v
    flat = np.concatenate([g.ravel() for g in gradients]).astype(np.float64)
    assert norm == pytest.approx(np.linalg.norm(flat), rel=1e-4)
    for got, expected in zip(ours[0] + ours[1], weights + velocities):
        np.testing.assert_allclose(got.asnumpy(), expected, atol=2e-6)


def test_the_norm_has_the_same_bits_at_any_thread_count(threads):
    values = [Tensor(np.random.default_rng(0).standard_normal(1_000_003, np.float32))]
    assert len({threads(count) or sgd.global_norm(values) for count in (1, 2, 5)}) == 1


def test_mismatched_tensors_are_refused():
    four, five = (Tensor(np.ones(n, np.float32)) for n in (4, 5))
    with pytest.raises(ValueError, match=r"gradient must have shape \(5,\), got \(4,\)"):
        call("sgd_update", (five, five, four, four), ())
    with pytest.raises(TypeError, match="weights must be float32"):
        call("sgd_update", (four.half(), four, four, four), ())
