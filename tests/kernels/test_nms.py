import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import nms_boxes
from support.strategies import boxes, seeds

from frcnn import kernels, reference
from frcnn.check import workloads as w

APART = [[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]]
SAME = [[0, 0, 9, 9]] * 3


@pytest.mark.parametrize("face", [kernels, reference])
@pytest.mark.parametrize(
    ("given_boxes", "scores", "threshold", "expected"),
    [
        ([[0, 0, 10, 10], [0, 0, 10, 11], [0, 0, 10, 12]], [1, 1, 1], 0.5, [0]),
        ([[0, 0, 2, 1], [0, 0, 1, 1]], [2, 1], 0.5, [0, 1]),
        (APART[:2], [2, 1], 0, [0, 1]),
        (np.float16([[0, 0, 300, 300], [0, 0, 300, 310]]), np.float16([2, 1]), 0.5, [0]),
        (APART, [0.1, 0.9, 0.5], 0.5, [1, 2, 0]),
        (APART[:2], [-1, -2], 0.5, [0, 1]),
        (APART, [0.1, np.inf, 0.5], 0.5, [1, 2, 0]),
        (APART, [-0.0, -np.inf, 0.0], 0.5, [0, 2, 1]),
        (SAME, [np.nan, 1, 2], 0.5, [2]),
        ([[0, 0, 9, np.nan], *SAME[1:]], [3, 2, 1], 0.5, [1]),
        ([[0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1]], [3, 2, 1], 0.5, [0, 2]),
        ([], [], 0.5, []),
    ],
)
def test_by_hand(face, given_boxes, scores, threshold, expected):
    assert face.nms(given_boxes, scores, threshold).tolist() == expected


def test_any_whole_numbers_name_classes():
    assert kernels.nms(SAME, [3, 2, 1], 0.5, classes=[7, 7 + 2**32, 7]).tolist() == [0, 1]
    assert kernels.nms(SAME, [3, 2, 1], 0.5, classes=[-1.0, -1.0, 4.0]).tolist() == [0, 2]


@given(boxes(), seeds, st.sampled_from([0, 0.25, 0.5, 1]), st.integers(0, 1))
def test_few_boxes(given_boxes, rng, threshold, offset):
    args = (given_boxes, rng.integers(4, size=len(given_boxes)), threshold)
    assert (
        kernels.nms(*args, offset=offset).tolist() == reference.nms(*args, offset=offset).tolist()
    )


def assert_greedy(given_boxes, scores, threshold, keep, offset=0):
    """Greedy NMS is the one result in which a box is kept exactly if no better kept box hits it."""
    order = np.argsort(-scores, kind="stable")
    is_kept = np.isin(order, keep)
    assert keep.tolist() == order[is_kept].tolist()
    hits = kernels.box_iou(given_boxes[keep], given_boxes[order], offset=offset) > np.float32(
        threshold
    )
    better = np.flatnonzero(is_kept)[:, None] < np.arange(len(order))
    np.testing.assert_array_equal((hits & better).any(axis=0), ~is_kept)


@given(
    seeds,
    st.sampled_from(["clustered", "scattered", "ties", "outliers"]),
    st.floats(0, 1, width=32),
    st.sampled_from([1e-23, 1e-3, 1, 1e16]),
    st.integers(0, 1),
)
def test_pruning_is_exact_at_any_threshold_and_scale(rng, kind, threshold, scale, offset):
    given_boxes, scores = nms_boxes(rng, kind, 1700)
    given_boxes *= np.float32(scale)
    keep = kernels.nms(given_boxes, scores, threshold, offset=offset)
    assert_greedy(given_boxes, scores, threshold, keep, offset)
    # Among so many, the boxes enter a tree. The empty ones come last and remove nothing.
    padded = np.vstack([given_boxes, np.tile(np.float32([9, 9, 0, 0]), (48_000, 1))])
    by_tree = kernels.nms(
        padded, np.append(scores, np.full(48_000, -9, "f4")), threshold, offset=offset
    )
    assert by_tree[by_tree < 1700].tolist() == keep.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("threshold", [0.25, 0.5, 0.8])
def test_the_least_alike_pairs_that_overlap_enough(target, dtype, threshold):
    """One in a corner of the other, each way round, or the two crossed."""
    rng = np.random.default_rng(0)
    corners, sides = rng.uniform(0, 3000, (1200, 2)), rng.uniform(20, 60, (1200, 2))
    share = threshold * 1.0001
    crossed = 2 * share / (1 + share)
    factors = np.tile([[share, 1], [1, 1 / share], [crossed, 1 / crossed]], (400, 1))
    ends = np.vstack([corners + sides, corners + sides * factors])
    given_boxes = np.hstack([np.tile(corners, (2, 1)), ends]).astype(dtype)
    scores = -np.arange(2400, dtype=dtype)
    keep = kernels.nms(given_boxes, scores, threshold)
    assert_greedy(given_boxes, scores, threshold, keep)
    assert (keep >= 1200).mean() < 0.1


@pytest.mark.parametrize("count", [33, 65, 128, 129, 1000, 4096, 4097])
def test_scores_that_differ_in_their_last_bits(target, count):
    rng = np.random.default_rng(count)
    scores = 1 + rng.integers(count * 9, size=count).astype("f4") * np.float32(2**-23)
    scores[rng.integers(count, size=2)] = -np.inf, 1e30
    keep = kernels.nms(np.zeros((count, 4), "f4"), scores, 0.5)
    assert keep.tolist() == np.argsort(-scores, kind="stable").tolist()


def test_400000_boxes():
    rng = np.random.default_rng(0)
    tiles = [w.clustered(rng, 1000).clip(0, 1500).round() for _ in range(400)]
    scores = w.scores(rng, 400_000)
    shifts = 2000 * np.array([[i % 20, i // 20] * 2 for i in range(400)])
    keep = kernels.nms(np.vstack([tile + shift for tile, shift in zip(tiles, shifts)]), scores, 0.5)
    for i, tile in enumerate(tiles):
        assert_greedy(tile, scores[1000 * i :][:1000], 0.5, keep[keep // 1000 == i] % 1000)


def test_1200_classes_keep_small_coordinates_exact():
    rng = np.random.default_rng(0)
    given_boxes, scores = (
        w.around(rng, np.float32([[0, 0, 1e-3, 1e-3]]), 30000),
        w.scores(rng, 30000),
    )
    given_boxes[0] = [0, 0, 1e6, 1e6]
    classes = rng.integers(1200, size=30000)
    keep = kernels.nms(given_boxes, scores, 0.8, classes=classes)
    for kind in range(1200):
        own = np.flatnonzero(classes == kind)
        kept = np.searchsorted(own, keep[classes[keep] == kind])
        assert_greedy(given_boxes[own], scores[own], 0.8, kept)


def test_with_mask_by_hand():
    rows = np.column_stack([[*SAME[:2], APART[2]], [0.1, np.inf, 0.5]]).astype(np.float32)
    ordered, index, mask = kernels.nms_with_mask(rows)
    np.testing.assert_array_equal(ordered, rows[[1, 2, 0]])
    assert (index.tolist(), mask.tolist()) == ([0, 1, 2], [True, True, False])


def test_results_hold_only_their_own_memory():
    boxes, scores = np.tile(np.float32([0, 0, 9, 9]), (50_000, 1)), np.ones(50_000, np.float32)
    for result in (kernels.nms(boxes, scores, 0.5), *kernels.soft_nms(boxes, scores)):
        assert len(result) == 1 and result.base is None
