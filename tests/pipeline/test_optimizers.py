from functools import partial

import numpy as np
import pytest
from mindspore import Parameter, Tensor

from frcnn.ops.functions import sgd_update
from frcnn.training.optimizers import NativeOptimizer, PackedOptimizer, Rule

SHAPES = [(1,), (15,), (4, 4), (17, 1), (3, 3, 37, 1001)]
RULES = [
    Rule(1, 0.8, 0),
    Rule(0.3, 0.8, 0),
    Rule(1, 0.7, 0.05),
    Rule(1, 0.8, 0),
    Rule(1, 0.7, 0.05),
]


@pytest.mark.parametrize("adamw", [False, True], ids=["sgd", "adamw"])
@pytest.mark.parametrize(
    "kind",
    [NativeOptimizer, *(partial(PackedOptimizer, compiled=c) for c in (False, True))],
    ids=["native", "packed", "compiled"],
)
def test_two_updates_and_the_norm_match_numpy(kind, adamw, target):
    rng = np.random.default_rng(0)
    weights, velocities, squares, gradients = (
        [rng.standard_normal(shape, np.float32) ** power for shape in SHAPES]
        for power in (1, 1, 2, 1)
    )
    parameters = [Parameter(Tensor(x.copy()), f"p{i}") for i, x in enumerate(weights)]
    optimizer, moments = kind(parameters, RULES, adamw=adamw), [velocities, squares][: 1 + adamw]
    optimizer.restore([{p.name: x for p, x in zip(parameters, own)} for own in moments])
    # A transposed tensor is a view, as a gradient may be.
    packed = optimizer.pack([Tensor(g.T.copy()).transpose(*range(g.ndim)[::-1]) for g in gradients])
    flat = np.concatenate([g.ravel() for g in gradients]).astype(np.float64)
    assert optimizer.norm(packed) == pytest.approx(np.linalg.norm(flat), rel=1e-4)
    for rate in (0.1, 0.3):
        optimizer.update(packed, rate, 0.5, 0.6)
        for w, v, s, g, rule in zip(weights, velocities, squares, gradients, RULES):
            if adamw:
                v += (1 - rule.momentum) * (0.5 * g - v)
                s += 0.01 * (0.25 * g * g - s)
                step = 0.6 * v / (np.sqrt(s) + 1e-8) + rule.decay * w
            else:
                step = v[:] = rule.momentum * v + 0.5 * g + rule.decay * w
            w -= rate * rule.relative_rate * step
    found = [{p.name: p.asnumpy() for p in parameters}, *optimizer.moments()]
    for arrays, expected in zip(found, [weights, *moments], strict=True):
        for parameter, x in zip(parameters, expected):
            np.testing.assert_allclose(arrays[parameter.name], x, rtol=2e-5, atol=2e-6)


def test_the_norm_has_the_same_bits_at_any_thread_count(threads):
    values = [Tensor(np.random.default_rng(0).standard_normal(1_000_003, np.float32))]
    norm = NativeOptimizer([], [], adamw=False).norm
    assert len({threads(count) or norm(values) for count in (1, 2, 5)}) == 1


def test_mismatched_tensors_are_refused():
    four, five = (Tensor(np.ones(n, np.float32)) for n in (4, 5))
    with pytest.raises(ValueError, match=r"gradient must have shape \(5,\), got \(4,\)"):
        sgd_update(five, five, four, four)
    with pytest.raises(TypeError, match="weights must be float32"):
        sgd_update(four.half(), four, four, four)
