import numpy as np
import pytest
from support.cases import assert_same_bits

from frcnn import kernels, reference
from frcnn.check import workloads as w

# The first two have IoU 70/130, DIoU 70/130 - 9/269 = 0.505, and with an offset IoU 88/154.
BOXES = [[[0, 0, 10, 10], [3, 0, 13, 10], [20, 20, 30, 30], [np.nan, 0, 10, 10]]]
SCORES = [[[0.9, 0.6], [0.8, 0.7], [np.nan, 0.5], [1, 1]]]


@pytest.mark.parametrize("face", [kernels, reference])
@pytest.mark.parametrize(
    ("options", "rows_and_labels"),
    [
        ({}, [(0, 1), (1, 2), (2, 2)]),
        ({"score_threshold": 0.5}, [(0, 1), (1, 2)]),
        ({"best_label": True}, [(0, 1), (2, 2)]),
        ({"agnostic": True}, [(0, 1), (2, 2)]),
        ({"pre_nms": 3}, [(0, 1), (1, 2)]),
        ({"max_per_class": 1}, [(0, 1), (1, 2)]),
        ({"skip_columns": 1}, [(1, 1), (2, 1)]),
        ({"objectness": [[0.5, 1, 0.06, 1]]}, [(1, 1), (1, 2)]),
        ({"iou_threshold": 0.52, "mode": "diou"}, [(0, 1), (1, 1), (1, 2), (0, 2), (2, 2)]),
        ({"iou_threshold": 0.55, "offset": 1}, [(0, 1), (1, 2), (2, 2)]),
    ],
)
def test_by_hand(face, options, rows_and_labels):
    boxes, scores, labels, rows = face.dense_detections(BOXES, SCORES, max_output=6, **options)
    count = len(rows_and_labels)
    assert [*zip(rows[0], labels[0])] == rows_and_labels + [(0, 0)] * (6 - count)
    assert boxes[0].tolist() == [BOXES[0][row] for row in rows[0, :count]] + [[0] * 4] * (6 - count)
    assert scores[0, :count].all() and not scores[0, count:].any()


@pytest.mark.parametrize("options", [{}, {"best_label": True, "mode": "diou"}, {"agnostic": True}])
@pytest.mark.parametrize("levels", [None, 8], ids=["distinct", "tied"])
def test_a_shorter_output_is_the_start_of_a_longer(options, levels):
    """The kernel gathers candidates in rounds, whose number follows max_output."""
    rng = np.random.default_rng(0)
    boxes = w.around(rng, w.scattered(rng, 12), 5000, 0.05)[None]
    scores = w.scores(rng, 15000).reshape(1, 5000, 3)
    scores = (scores * levels).round() if levels else scores
    whole = kernels.dense_detections(boxes, scores, max_output=15000, **options)
    for count in (1, 10, 30, 100):
        got = kernels.dense_detections(boxes, scores, max_output=count, **options)
        assert_same_bits(got, tuple(part[:, :count] for part in whole))


def test_torchvision():
    torch, vision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    inputs = w.dense_outputs(np.random.default_rng(0), 1, 2100, 20)
    boxes, scores = (torch.tensor(x[0]) for x in inputs)
    rows, columns = torch.nonzero(scores > 0.001).T
    keep = vision.ops.batched_nms(boxes[rows], scores[rows, columns], columns, 0.5)[:100]
    expected = boxes[rows], scores[rows, columns], columns + 1, rows
    for [got], part in zip(kernels.dense_detections(*inputs, score_threshold=0.001), expected):
        np.testing.assert_array_equal(got, part[keep])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boxes": BOXES[0]}, r"boxes must have shape \(any, any, 4\), got \(4, 4\)"),
        ({"scores": np.zeros((1, 2, 4))}, r"scores must have shape \(1, 4, any\), got \(1, 2, 4\)"),
        ({"objectness": np.ones((1, 4, 1))}, r"objectness must have shape \(1, 4\)"),
        ({"skip_columns": 2}, "scores needs a class after skip_columns=2, got 2 columns"),
        ({"agnostic": True, "max_per_class": 5}, "max_per_class needs suppression within each"),
        ({"mode": "giou"}, "mode must be one of 'iou', 'diou', got 'giou'"),
        ({"score_threshold": np.nan}, "score_threshold must be"),
        ({"pre_nms": -1}, "pre_nms must be from 0"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        kernels.dense_detections(**{"boxes": BOXES, "scores": SCORES, **options})


@pytest.mark.parametrize(
    "options",
    [{}, {"agnostic": True}, {"max_per_class": 3}, {"best_label": True}, {"pre_nms": 5000}],
    ids=str,
)
@pytest.mark.parametrize("levels", [7, 10_000])
def test_many_candidates_that_never_fill_the_output(options, levels):
    rng = np.random.default_rng(0)
    boxes = np.vstack([w.around(rng, w.scattered(rng, 2), 1990, 0.04), w.scattered(rng, 10)])
    scores = np.float32(rng.integers(levels, size=(1, 2000, 5)) / levels)
    scores[:, -10:] /= 3
    args = (boxes[None], scores)
    options = options | {"score_threshold": 0.05, "iou_threshold": 0.6, "max_output": 90}
    got = kernels.dense_detections(*args, **options)
    assert not got[2].all()
    np.testing.assert_equal(got, reference.dense_detections(*args, **options))
