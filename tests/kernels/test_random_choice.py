import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import seeds

from frcnn import kernels


def assert_uniform(counts, share):
    """A chi-squared test on how often each item was among a `share` of them, at five sigma."""
    expected, freedom = counts.mean(), counts.size - 1
    statistic = ((counts - expected) ** 2).sum() / (expected * (1 - share))
    assert abs(statistic - freedom) < 5 * np.sqrt(2 * freedom)


@pytest.mark.parametrize("vary", ["seed", "step", "row"])
def test_items_and_pairs_are_uniform(vary):
    mask, runs = np.arange(120) % 3 == 0, 6000
    if vary == "row":
        samples = kernels.random_choice(np.tile(mask, (runs, 1)), 5, 0, batched=True)[0]
    else:
        pairs = [(i, 0) if vary == "seed" else (0, i) for i in range(runs)]
        samples = np.array([kernels.random_choice(mask, 5, pair)[0] for pair in pairs])
    items = samples[..., 0] // 3
    assert_uniform(np.bincount(items.ravel(), minlength=40), 5 / 40)
    together = np.bincount(items[:, 0] * 40 + items[:, 1], minlength=1600).reshape(40, 40)
    assert_uniform(together[~np.eye(40, dtype=bool)], 0)


@given(seeds, st.integers(0, 3000), st.floats(0, 1), st.integers(0, 300), st.integers())
def test_a_sample_is_distinct_true_and_as_large_as_can_be(rng, size, share, count, seed):
    mask = rng.random(size) < share
    indices, valid = kernels.random_choice(mask, count, seed)
    drawn = min(count, mask.sum())
    assert valid.tolist() == [True] * drawn + [False] * (count - drawn)
    assert len(set(indices[valid, 0])) == drawn and mask[indices[valid, 0]].all()
    assert not indices[~valid].any()


@pytest.mark.parametrize("stage", ["rpn_targets", "sample_rois"])
def test_the_stages_sample_uniformly(stage):
    boxes = np.float32(
        [[0, 0, 50, 50 + i / 10] for i in range(30)] + [[60, 60, 70, 71 + i] for i in range(50)]
    )
    truth, quota = ([[[0, 0, 50, 49]]], [[1]]), {"num_samples": 16, "max_positive": 6}
    counts = np.zeros(80)
    for step in range(3000):
        if stage == "rpn_targets":
            chosen = kernels.rpn_targets(boxes, *truth, [[200, 200]], (1, step), **quota)[0][0]
        else:
            rois = kernels.sample_rois([boxes], [[True] * 80], *truth, (1, step), **quota)[0][0]
            chosen = np.nonzero((rois[:, None] == boxes).all(axis=2))[1]
        counts[chosen] += 1
    assert_uniform(counts[:30], 6 / 30)
    assert_uniform(counts[30:], 10 / 50)
