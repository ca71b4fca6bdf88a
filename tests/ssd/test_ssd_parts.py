import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from frcnn import kernels, reference

MATRICES = arrays(
    np.float32,
    array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=9),
    elements=st.sampled_from([0, 0.25, 0.5, 0.75, 1, np.nan]),
    fill=st.nothing(),
)


def test_default_boxes_of_ssd300():
    boxes = kernels.ssd_default_boxes()
    assert (boxes.shape, boxes.dtype) == ((8732, 4), np.float32)
    wide, narrow = 30 * 2**0.5, 30 / 2**0.5
    first = [[4, 4, 30, 30], [4, 4, wide, wide], [4, 4, wide, narrow], [4, 4, narrow, wide]]
    assert_allclose(boxes[:5], [*first, [12, 4, 30, 30]], rtol=1e-6)
    assert_allclose(boxes[-4], [150, 150, 264, 264])


def test_default_boxes_on_an_oblong_map():
    boxes = kernels.ssd_default_boxes([(2, 3)], (4, 9), [()], (10,))
    assert boxes.tolist() == [[x, y, s, s] for y in (5, 15) for x in (5, 15, 25) for s in (4, 6)]


def test_box_forms(face):
    assert face.center_to_corner([[[5, 4, 6, 2]]]).tolist() == [[[2, 3, 8, 5]]]
    assert face.corner_to_center([2, 3, 8, 5]).tolist() == [5, 4, 6, 2]


@pytest.mark.parametrize("name", ["bipartite_descend", "bipartite_ascend"])
def test_mxnet_matching_vectors(face, vector, name):
    params, inputs, expected, _ = vector("mxnet", name)
    rows, columns = face.bipartite_matching(**inputs, **params)
    assert_array_equal(rows, expected["row_to_col"])
    assert_array_equal(columns, expected["col_to_row"])


@given(MATRICES)
def test_matching_is_a_walk_down_the_sorted_pairs(scores):
    rows, columns = [-1] * scores.shape[0], [-1] * scores.shape[1]
    for row, column in sorted(np.argwhere(scores > 0).tolist(), key=lambda at: -scores[tuple(at)]):
        if rows[row] < 0 and columns[column] < 0:
            rows[row], columns[column] = column, row
    assert [x.tolist() for x in kernels.bipartite_matching(scores)] == [rows, columns]


@given(MATRICES, st.booleans())
def test_matchers_agree_with_the_reference(ious, share_max):
    expected = reference.match_bipartite(ious, share_max=share_max)
    assert_array_equal(kernels.match_bipartite(ious, share_max=share_max), expected)
    assert_array_equal(kernels.match_maximum(ious, 0.5), reference.match_maximum(ious, 0.5))


def test_matchers_by_hand(face):
    # Anchor 1 ties for box 0. Anchor 3 ties for box 1 but prefers box 0. Box 2 is padding.
    ious = [[0.8, 0, 0], [0.8, 0, 0], [0, 0.3, 0], [0.4, 0.3, 0], [0.5, 0, 0], [0, 0, 0]]
    assert face.bipartite_matching(ious)[0].tolist() == [0, -1, 1, -1, -1, -1]
    assert face.match_bipartite(ious).tolist() == [0, 0, 1, 0, -1, -1]
    own, maximum = face.match_bipartite(ious, share_max=False), face.match_maximum(ious, 0.5)
    assert own.tolist() == [0, 0, 1, -1, -1, -1]
    assert maximum.tolist() == [0, 0, -1, -1, 0, -1]
    assert face.match_composite(own, maximum).tolist() == [0, 0, 1, -1, 0, -1]
    assert face.match_composite([3, -1, -1], [4, 5, -1], [6, 7, -1]).tolist() == [3, 5, -1]


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ({"ratio": 1}, [1, 0, 0, -1, 0]),
        ({"ratio": 2.9}, [1, 0, -1, -1, 0]),
        ({"ratio": 0, "min_samples": 2}, [1, 0, -1, -1, 0]),
        ({"ratio": 100}, [1, 0, -1, -1, -1]),
        ({"ratio": 1, "thresh": 0.6}, [1, -1, 0, 0, 0]),
    ],
)
def test_mining_by_hand(face, options, samples):
    matches, ious = [[0, -1, -1, -1, -1]], [[0.2, 0.5, 0, 0.4, 0]]
    preds = [[[0, 9], [0, 8], [0, 1], [0, 2], [0, np.nan]]]
    assert face.sample_hard_negatives(matches, preds, ious, **options).tolist() == [samples]


@pytest.mark.parametrize(
    "preds",
    [[[0, 0, 300], [0, 0, 400]], [[60, 0, 0], [50, 0, 0]], [[1e4, 1e4, 0], [1e4, 1e4, 1e4]]],
    ids=["huge last class", "certain background", "huge everywhere"],
)
def test_mining_ranks_extreme_logits(face, preds):
    samples = face.sample_hard_negatives([[-1, -1]], [preds], [[0, 0]], min_samples=1)
    assert samples.tolist() == [[0, -1]]


def test_sampler_and_encoders_by_hand(face):
    assert face.sample_naive([[1, -1, 0]]).tolist() == [[1, -1, 1]]
    samples, matches = [[1, -1, 0]], [[1, -1, 0]]
    assert face.encode_classes(samples, matches, [[3, 5]]).tolist() == [[6, 0, -1]]
    boxes = [[[9, 9, 10, 10], [0, 1, 4, 3]]]
    targets, masks = face.encode_matches(samples, matches, [[0, 0, 2, 2]] * 3, boxes)
    assert_allclose(targets, [[[5, 5, np.log(2) / 0.2, 0], [0] * 4, [0] * 4]], rtol=1e-6)
    assert masks.tolist() == [[[1] * 4, [0] * 4, [0] * 4]]


@pytest.mark.parametrize(
    ("op", "args", "message"),
    [
        ("center_to_corner", ([[1, 2, 3]],), r"boxes must have shape \(..., 4\), got \(1, 3\)"),
        ("match_bipartite", ([1, 2],), r"ious must have shape .* got \(2,\)"),
        ("match_maximum", ([[1]], 50), "threshold must be from 0 to 1, got 50"),
        ("match_composite", ([1], [1, 2]), r"matches must all have shape \(1,\), got \(2,\)"),
        ("sample_naive", ([0.5],), "matches must hold whole numbers"),
        ("sample_hard_negatives", ([[0]], [[[0, 0]]], [[0, 0]]), r"ious must have shape \(1, 1\)"),
        ("encode_classes", ([[0, 1]], [[9, 2]], [[4, 4]]), r"matches\[0, 1\] is 2 .* are 2 boxes"),
        ("encode_matches", ([[1]], [[-1]], [[0] * 4], [[[0] * 4]]), r"matches\[0, 0\] is -1"),
        ("ssd_default_boxes", ((38, 19),), "2 feature_shapes need 3 sizes"),
        ("ssd_default_boxes", ((2,), (1, 2), (1,), (8,)), "a sequence for each level"),
        ("ssd_default_boxes", ((2,), (1, 2), [(1, -2)], (8,)), "ratios must be positive"),
        ("ssd_default_boxes", ((2.5,), (1, 2), [(1,)], (8,)), "feature_shape must be a whole"),
    ],
)
def test_bad_input_is_named(op, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(kernels, op)(*args)
