"""Convolution with packed weights, against the plain reference with the weights as they were."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases_layers import NUMBERS, layer

from frcnn import kernels, reference
from frcnn._native import BFLOAT16
from frcnn.kernels.convert import convert
from frcnn.kernels.packing import pack_weight

#: Of the root mean square of the result.
ERRORS = {"int8": 2e-2, "int16": 5e-4, "float32": 3e-6}
TILE_COST = {0: 1, 4: 6, 6: 12}
LARGE = {
    "strided": (0, (2, 31, 40, 136), 80, 3, 2, 1, "u"),
    "dense": (0, (140, 4200), 270, 1, 1, 0, "rvu"),
    "streamed": (0, (1, 128, 130, 20), 512, 1, 1, 0, "hu"),
    "small tiles": (4, (3, 21, 22, 32), 48, 3, 1, 1, "ru"),
    "large tiles": (6, (2, 41, 37, 80), 32, 3, 1, 1, "h"),
}
FORMS = [(n, name) for n in NUMBERS for name in LARGE if n != "int8" or "tiles" not in name]


def packed(number, tile, x, weight, bias, **options):
    return kernels.convolve_packed(x, bias=bias, **pack_weight(weight, number, tile), **options)


def narrowed(x):
    return (x.view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)


def widened(x):
    return convert("x", x, np.dtype(np.float32))


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module", params=FORMS, ids="-".join)
def large(request):
    number, name = request.param
    tile, *variant = LARGE[name]
    args, kwargs = layer(np.random.default_rng(0), *variant)
    return number, tile, args, kwargs, reference.convolve(*args, **kwargs)


def test_rounding_is_bounded_and_the_same_at_any_thread_count(large, target, threads):
    number, tile, args, kwargs, expected = large
    threads(1)
    alone = packed(number, tile, *args, **kwargs)
    assert error(alone, expected) < ERRORS[number] * TILE_COST[tile]
    threads(7)
    np.testing.assert_array_equal(packed(number, tile, *args, **kwargs), alone)


def test_bfloat16_maps_only_round_the_result(large, target):
    number, tile, (x, *rest), kwargs, _ = large
    narrow = {k: narrowed(v) for k, v in (kwargs | {"x": x}).items() if k in ("x", "residual")}
    wide = {k: widened(v) for k, v in narrow.items()}
    weights = dict(zip(("weight", "bias"), rest))
    got = packed(number, tile, **weights, **kwargs | narrow, bfloat16=True)
    assert got.dtype == BFLOAT16
    np.testing.assert_allclose(
        widened(got), packed(number, tile, **weights, **kwargs | wide), 2**-8
    )


@given(
    st.sampled_from(NUMBERS),
    st.tuples(st.integers(1, 2), st.integers(4, 9), st.integers(4, 9), st.integers(1, 70)),
    st.integers(1, 70),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(0, 2),
    st.sets(st.sampled_from("rhvu")),
)
def test_any_geometry(number, shape, outputs, size, stride, padding, extras):
    args, kwargs = layer(np.random.default_rng(0), shape, outputs, size, stride, padding, extras)
    expected = reference.convolve(*args, **kwargs)
    got = packed(number, 0, *args, **kwargs)
    np.testing.assert_allclose(got, expected, rtol=0, atol=10 * ERRORS[number])


@pytest.mark.parametrize(("number", "name"), FORMS)
def test_an_item_does_not_depend_on_its_neighbours(number, name):
    tile, shape, *variant, _ = LARGE[name]
    (x, *rest), kwargs = layer(np.random.default_rng(0), (3, *np.minimum(shape[1:], 32)), *variant)
    x[0], x[2] = 1e9, np.nan
    alone = packed(number, tile, x[1:2], *rest, **kwargs)
    np.testing.assert_array_equal(packed(number, tile, x, *rest, **kwargs)[1:2], alone)


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("value", [1e-12, 1, -3, 1e15])
def test_no_sum_overflows_where_a_row_is_parallel_to_a_column(number, value, target):
    x, weight = np.full((1, 2048), value, np.float32), np.full((2048, 2), (0.5, -7), np.float32)
    got = packed(number, 0, x, weight, [0, 0])
    np.testing.assert_allclose(got, x.astype(float) @ weight, 1e-5 if number == "float32" else 1e-3)


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf, 1e30, 0])
def test_an_odd_value_gives_a_right_result_or_no_finite_one(number, value, target):
    (x, weight, bias), _ = layer(np.random.default_rng(0), (3, 100), 40)
    x[0, 70], x[1], weight[5, 9], weight[:, 10] = value, value, value, value
    got, expected = packed(number, 0, x, weight, bias), reference.convolve(x, weight, bias)
    finite = np.isfinite(got)
    assert finite[2, :9].all()
    assert np.isfinite(expected[finite]).all()
    scale = np.abs(x).max(1, keepdims=True).astype(float) * np.abs(weight).max(0)
    assert (np.abs(got[finite] - expected[finite]) <= 0.05 * scale[finite] + 1e-6).all()


@pytest.mark.parametrize("number", NUMBERS)
def test_nan_survives_relu_and_bfloat16(number, target):
    (x, weight, bias), _ = layer(np.random.default_rng(0), (2, 100), 51)
    x[0, 3] = np.nan
    got = widened(packed(number, 0, x, weight, bias, relu=True, bfloat16=True))
    assert np.isnan(got).all(1).tolist() == np.isnan(got).any(1).tolist() == [True, False]


def test_int8_columns_keep_their_sums():
    weight = np.random.default_rng(0).normal(size=(2048, 64)).astype(np.float32)
    got = packed("int8", 0, np.ones((1, 2048)), weight, np.zeros(64))
    steps = (got - weight.sum(0)) / np.abs(weight).max(0) * 127
    assert steps.std() < 4  # Rounding each to the nearest gives 13.


def test_bfloat16_maps_are_pooled_as_they_are():
    x = narrowed(np.random.default_rng(0).normal(size=(2, 9, 8, 19)).astype(np.float32))
    got = kernels.max_pool_nhwc(x, 3, stride=2, padding=1)
    assert got.dtype == BFLOAT16
    expected = reference.max_pool_nhwc(widened(x), 3, stride=2, padding=1)
    np.testing.assert_array_equal(widened(got), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((1, 4, 4, 32))}, "not a packed weight"),
        ({"bias": np.ones(33)}, "not a packed weight"),
        ({"number": "int8"}, "not a packed weight"),
        ({"tile": 6}, "not a packed weight"),
        ({"terms": np.ones((36, 2, 16))}, "terms must have shape"),
        ({"stride": 2}, "tile must be 0, or"),
        ({"valid": [True]}, "tile must be 0, or"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"x": np.ones((1, 4, 4, 16)), "bias": np.ones(16), "padding": 1}
    good |= pack_weight(np.ones((3, 3, 16, 16)), "int16", 4)
    with pytest.raises(ValueError, match=message):
        kernels.convolve_packed(**good | change)


@pytest.mark.parametrize(
    ("weight", "x"),
    [((3, 3, 16, 4), (1, 5, 5, 8)), ((1, 3, 16, 4), (1, 5, 5, 16)), ((100, 4), (2, 99))],
)
def test_windows_that_are_shorter_than_the_weights_are_refused(weight, x):
    with pytest.raises(ValueError, match=f"packed for {np.prod(weight[:-1])}"):
        packed("int8", 0, np.ones(x), np.ones(weight), np.zeros(4))
