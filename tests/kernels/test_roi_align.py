import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import MODES, SMALL, assert_same_bits, loose_rois
from support.strategies import seeds

from frcnn import kernels, reference
from frcnn.check import workloads as w
from frcnn.check.agreement import disagreement

RAMP = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)
faces = pytest.mark.parametrize("face", [kernels, reference])


@faces
@pytest.mark.parametrize(
    ("mode", "expected"),
    [("aligned", [6, 7, 11, 12]), ("legacy", [9, 10, 14, 15]), ("inclusive", [10.5, 12, 18, 19.5])],
)
def test_by_hand(face, mode, expected):
    np.testing.assert_allclose(
        face.roi_align(RAMP, [[0, 1, 1, 3, 3]], 2, mode=mode).ravel(), expected
    )


@faces
@pytest.mark.parametrize(
    "roi",
    [[0, 1, np.nan, 3, 3], [0, 1, 1, np.inf, 3], [np.nan] * 5, [0, 2, 2, 4, 2], [0, 0, 0, 1e30, 3]],
)
def test_rois_that_give_zeros_and_no_gradient(face, roi):
    assert not face.roi_align(RAMP + 1, [roi], 2, sampling_ratio=0).any()
    assert not face.roi_align_backward(
        np.ones((1, 1, 2, 2)), [roi], RAMP.shape, sampling_ratio=0
    ).any()


def test_a_vast_roi_visits_only_the_map():
    rois = np.tile(np.float32([0, -4e6, -4e6, 4e6, 4e6]), (1000, 1))  # 6e16 samples in all
    got = kernels.roi_align(np.ones_like(RAMP), rois, 1, sampling_ratio=0)
    assert (got > 0).all() and (got < 1e-12).all()


@pytest.mark.parametrize("index", [1, -1, 0.5])
def test_a_bad_image_index_names_its_row(index):
    rois = [[0, 1, 1, 3, 3], [index, 1, 1, 3, 3]]
    with pytest.raises(ValueError, match=f"rois row 1 has image index {index}"):
        kernels.roi_align(RAMP, rois, 2)
    with pytest.raises(ValueError, match="rois row 1"):
        kernels.roi_align_backward(np.ones((2, 1, 2, 2)), rois, RAMP.shape)


@given(
    seeds,
    st.tuples(st.integers(1, 3), st.integers(1, 35), st.integers(1, 30), st.integers(1, 50)),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.integers(-2, 4),
    st.sampled_from(MODES),
)
def test_backward_is_the_adjoint(rng, shape, size, ratio, mode):
    features, rois = w.normal(rng, *shape), loose_rois(rng, 8, shape[0], SMALL)
    options = {"spatial_scale": 0.25, "sampling_ratio": ratio, "mode": mode}
    pooled = kernels.roi_align(features, rois, size, **options)
    assert disagreement(pooled, reference.roi_align(features, rois, size, **options)) is None
    grad = w.normal(rng, *pooled.shape)
    back = kernels.roi_align_backward(grad, rois, shape, **options)
    np.testing.assert_allclose(
        *[(a * b).sum(dtype=float) for a, b in ((pooled, grad), (features, back))], atol=1e-3
    )


@pytest.mark.parametrize("channels_last", [False, True])
def test_streamed_outputs_at_any_thread_count(target, threads, channels_last):
    rng = np.random.default_rng(0)
    shape = (2, 97, 161, 150) if channels_last else (2, 150, 97, 161)
    features, rois = w.normal(rng, *shape), w.rois(rng, 600, 2)
    options = {"spatial_scales": [1 / 8], "channels_last": channels_last}
    results = []
    for count in (1, 2, 5):
        threads(count)
        pooled = kernels.pyramid_roi_align([features], rois, 7, **options)
        results.append(
            (pooled, *kernels.pyramid_roi_align_backward(pooled, rois, [shape], **options))
        )
        assert_same_bits(results[-1], results[0])
    assert (
        disagreement(pooled[::9], reference.pyramid_roi_align([features], rois[::9], 7, **options))
        is None
    )
    expected = reference.pyramid_roi_align_backward(pooled, rois, [shape], **options)
    assert disagreement(results[0][1:], expected) is None


def test_an_output_past_2_to_the_31_elements():
    count, rng = 2**31 // (64 * 32 * 32) + 3, np.random.default_rng(0)
    features, rois = w.normal(rng, 1, 64, 6, 6).astype(np.float16), w.rois(rng, count, 1, (6, 6))
    pooled = kernels.roi_align(features, rois, 32, sampling_ratio=1)
    assert pooled.size > 2**31
    expected = reference.roi_align(features, rois[-4:], 32, sampling_ratio=1)
    assert disagreement(pooled[-4:], expected) is None


@faces
def test_each_roi_pools_from_its_own_level(face):
    features = [np.full((1, 1, 512 // s, 512 // s), s, np.float32) for s in (4, 8, 16, 32)]
    rois = [[0, 0, 0, side, side] for side in (3, 111, 112, 223, 224, 448, 500)] + [
        [-1, 0, 0, 9, 9]
    ]
    got = face.pyramid_roi_align(features, rois, 1, spatial_scales=(1 / 4, 1 / 8, 1 / 16, 1 / 32))
    np.testing.assert_allclose(got.ravel(), [4, 4, 8, 8, 16, 32, 32, 0], rtol=1e-6)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("size", "ratio"), [((5, 3), 2), ((4, 9), 0), ((40, 33), 1)])
def test_crops_of_a_picture(target, threads, channels_last, size, ratio):
    """Bins far apart, bins of many pixels and bins of less than one, over several bands of rows."""
    rng = np.random.default_rng(0)
    shape = (2, 200, 700, 3) if channels_last else (2, 3, 200, 700)
    picture, rois = w.normal(rng, *shape), loose_rois(rng, 14, 2, (200, 700))
    rois[:2, 1:] = [650, 190, 20, 5], [-400, -90, 300, 120]
    options = {"spatial_scales": [1], "sampling_ratio": ratio, "channels_last": channels_last}
    crops = reference.pyramid_roi_align([picture], rois, size, **options)
    back = reference.pyramid_roi_align_backward(crops, rois, [shape], **options)
    results = []
    for count in (1, 5):
        threads(count)
        got = kernels.pyramid_roi_align([picture], rois, size, **options)
        results.append((got, *kernels.pyramid_roi_align_backward(crops, rois, [shape], **options)))
    assert disagreement(results[0], (crops, *back), "pyramid_roi_align") is None
    assert_same_bits(*results)


@pytest.mark.parametrize("channels", [3, 16])
def test_scratch_follows_the_rois(channels):
    code = f"""
import numpy as np, pathlib, re
from frcnn import kernels
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
picture, before = np.zeros((1, {channels}, 2000, 2000), "f4"), peak()
kernels.roi_align(picture, [[0, 0, 0, 2000, 2000]] * 8, 32)
print(peak() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 32 << 10  # KiB
