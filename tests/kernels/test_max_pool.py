"""Max pooling, beyond the shared cases."""

import numpy as np
import pytest

from frcnn import kernels

RAMP = np.arange(16.0).reshape(1, 4, 4, 1) - 20


@pytest.mark.parametrize(("padding", "expected"), [(0, [10, 11, 14, 15]), (1, [5, 7, 13, 15])])
def test_by_hand(padding, expected):
    out = kernels.max_pool_nhwc(RAMP, 3, stride=2, padding=padding)
    assert (out.ravel() + 20).tolist() == expected


def test_the_first_of_equal_cells_gets_the_gradient():
    grad = kernels.max_pool_nhwc_backward([[[[3]]]], np.ones((1, 2, 2, 1)), 2, stride=2)
    assert grad.ravel().tolist() == [3, 0, 0, 0]


def test_nan_is_kept(target):
    x = np.where(RAMP == -20, np.nan, RAMP)
    assert np.isnan(kernels.max_pool_nhwc(x, 2, stride=2)).ravel().tolist() == [1, 0, 0, 0]


def test_a_window_must_touch_the_map():
    with pytest.raises(ValueError, match="padding must be from 0 to 2, got 3"):
        kernels.max_pool_nhwc(RAMP, 3, padding=3)
