"""Convolution, beyond the shared cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases_layers import layer, layer_backward

from frcnn import kernels, reference

# One for each method: direct, in slices, streamed, dense; Winograd on few, small and large tiles.
LARGE = {
    "strided": ((2, 21, 30, 96), 80, 3, 2, 1, "su"),
    "deep": ((1, 40, 45, 1100), 40, 1, 1, 0, "sru"),
    "streamed": ((1, 128, 130, 4), 256, 1, 1, 0, "hu"),
    "dense": ((130, 2100), 530, 1, 1, 0, "vu"),
    "few tiles": ((2, 10, 13, 144), 80, 3, 1, 1, "sru"),
    "small tiles": ((3, 31, 42, 32), 48, 3, 1, 1, "sru"),
    "large tiles": ((2, 71, 77, 64), 80, 3, 1, 1, "sru"),
}


def error(got, expected):
    assert got.shape == expected.shape
    return np.abs(got - expected).max(initial=0) / np.abs(expected).max(initial=1e-9)


def both_passes(face, args, kwargs):
    return face.convolve(*args[2:], **kwargs), *face.convolve_backward(*args, **kwargs)


@pytest.fixture(scope="module", params=LARGE)
def large(request):
    args, kwargs = layer_backward(np.random.default_rng(0), *LARGE[request.param])
    return args, kwargs, both_passes(reference, args, kwargs)


def test_by_hand():
    x = np.arange(9).reshape(1, 3, 3, 1)
    weight = np.reshape([[1, 0], [0, -2]], (2, 2, 1, 1))  # gives [[-8, -9], [-11, -12]]
    norm = ([3], [-10], [4])  # which becomes [[3, 1.5], [-1.5, -3]]
    out = kernels.convolve(x, weight, [1], norm=norm, epsilon=0, residual=[[[[1]]]], relu=True)
    assert out.reshape(2, 2).tolist() == [[5, 3.5], [0.5, 0]]


def test_every_method_agrees_with_reference_at_any_thread_count(large, target, threads):
    args, kwargs, expected = large
    threads(1)
    alone = both_passes(kernels, args, kwargs)
    assert max(map(error, alone, expected)) < 3e-5
    for count in (2, 7):
        threads(count)
        for got, wanted in zip(both_passes(kernels, args, kwargs), alone):
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("shape", [(1, 16, 16, 16), (1, 65, 65, 64)], ids=["small tiles", "large"])
@pytest.mark.parametrize(
    ("taps", "offset", "share"),
    [
        ([0, 1, 0, 1, -4, 1, 0, 1, 0], 1e4, 1e-6),  # Nearly all of the input cancels.
        ([0, 0, 0, 0, 0, 0, 0, 0, 1], 0, 1e-4),  # The transforms magnify a corner the most.
    ],
)
def test_winograds_error_follows_the_inputs(shape, taps, offset, share, target):
    rng, channels = np.random.default_rng(0), shape[-1]
    x = offset + rng.choice([-1, 1], shape) * rng.uniform(0.9, 1, shape)
    args = (x, np.reshape(taps, (3, 3, 1, 1)) * np.eye(channels), np.zeros(channels))
    wrong = kernels.convolve(*args, padding=1) - reference.convolve(*args, padding=1)
    assert np.abs(wrong).max() < share * np.abs(x).max() * np.abs(taps).sum()


def test_bfloat16_stays_within_its_rounding(large):
    args, kwargs, expected = large
    assert max(map(error, both_passes(kernels, args, kwargs | {"bfloat16": True}), expected)) < 1e-2


def test_bfloat16_keeps_tiny_gradients_through_winograds_layers():
    (grad, *rest), kwargs = layer_backward(np.random.default_rng(0), *LARGE["small tiles"])
    got = kernels.convolve_backward(1e-12 * grad, *rest, **kwargs, bfloat16=True)
    expected = kernels.convolve_backward(grad, *rest, **kwargs)
    assert max(error(1e12 * ours, wanted) for ours, wanted in zip(got, expected)) < 1e-2


@given(
    st.tuples(st.integers(1, 2), st.integers(4, 12), st.integers(4, 12), st.integers(1, 20)),
    st.integers(1, 70),
    st.integers(1, 4),
    st.integers(1, 5),
    st.integers(0, 4),
    st.sets(st.sampled_from("srhvu")),
    st.booleans(),
)
def test_any_geometry(shape, outputs, size, stride, padding, extras, bfloat16):
    rng = np.random.default_rng(0)
    args, kwargs = layer_backward(rng, shape, outputs, size, stride, padding, extras)
    got = both_passes(kernels, args, kwargs | {"bfloat16": bfloat16})
    for ours, expected in zip(got, both_passes(reference, args, kwargs)):
        limit = (3e-2 if bfloat16 else 1e-5) * np.abs(expected).max(initial=3)
        np.testing.assert_allclose(ours, expected, rtol=0, atol=limit)


@pytest.mark.parametrize("name", ["strided", "small tiles"])
def test_backward_is_the_adjoint(name):
    rng = np.random.default_rng(0)
    (grad, _, x, weight, bias), kwargs = layer_backward(rng, *LARGE[name][:-1])
    out = kernels.convolve(x, weight, 0 * bias, **kwargs)
    grad_x, grad_weight, _ = kernels.convolve_backward(grad, out, x, weight, bias, **kwargs)
    products = [
        np.sum(a * b, dtype=float) for a, b in [(out, grad), (x, grad_x), (weight, grad_weight)]
    ]
    np.testing.assert_allclose(products[1:], products[0], atol=0.02)


def test_reference_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    args, kwargs = layer_backward(np.random.default_rng(0), (2, 9, 8, 5), 7, 3, 2, 1, "sru")
    inputs = [
        torch.tensor(a, requires_grad=True)
        for a in (*args[2:], kwargs["norm"][0], kwargs["residual"])
    ]
    x, weight, bias, gamma, residual = inputs
    y = torch.conv2d(x.permute(0, 3, 1, 2), weight.permute(3, 2, 0, 1), stride=2, padding=1)
    y = torch.nn.functional.batch_norm(y, *map(torch.tensor, kwargs["norm"][1:]), gamma, bias)
    y = (y.permute(0, 2, 3, 1) + residual).relu()
    expected = (y.detach(), *torch.autograd.grad(y, inputs, torch.tensor(args[0])))
    assert max(map(error, both_passes(reference, args, kwargs), map(np.array, expected))) < 1e-5


def test_skipped_rows_may_hold_anything():
    (grad, out, x, weight, bias), kwargs = layer_backward(np.random.default_rng(0), *LARGE["dense"])
    expected = both_passes(kernels, (grad, out, x, weight, bias), kwargs)
    x[~kwargs["valid"]] = grad[~kwargs["valid"]] = np.nan
    for got, wanted in zip(both_passes(kernels, (grad, out, x, weight, bias), kwargs), expected):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("name", ["strided", "small tiles"])
def test_nan_survives_relu(name):
    (x, weight, bias), kwargs = layer(np.random.default_rng(0), *LARGE[name])
    x[0, 0, 0, 0] = np.nan
    out = kernels.convolve(x, weight, bias, **kwargs)
    assert np.isnan(out[0, 0, 0]).all()
    assert np.isfinite(out[:, 6:]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((4, 4, 3))}, r"x must have shape .* got \(4, 4, 3\)"),
        ({"x": np.ones((1, 2, 4, 3))}, "smaller than a window"),
        ({"x": np.ones((2, 26))}, "not windows of weight"),
        ({"weight": np.ones((3, 3, 4, 5))}, r"weight must have shape \(.*3, any\)"),
        ({"weight": np.ones((3, 0, 3, 5))}, "weight must not be empty"),
        ({"bias": np.ones(4)}, r"bias must have shape \(5,\)"),
        ({"norm": (np.ones(5), np.ones(5), np.ones(6))}, "norm must have shape"),
        ({"residual": np.ones((1, 3, 2, 5))}, r"residual must have shape \(1, 2, 2, 5\)"),
        ({"valid": [True, False]}, r"valid must have shape \(1,\)"),
        ({"stride": 0}, "stride must be from 1"),
        ({"padding": -1}, "padding must be from 0"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"x": np.ones((1, 4, 4, 3)), "weight": np.ones((3, 3, 3, 5)), "bias": np.ones(5)}
    with pytest.raises(ValueError, match=message):
        kernels.convolve(**good | change)
