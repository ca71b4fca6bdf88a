"""Hypothesis strategies. Coordinates are small multiples of 1/4, so ties are common."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def boxes(draw, count=None, min_side=-2):
    count = draw(st.integers(0, 40)) if count is None else count
    near = draw(arrays(np.int32, (count, 2), elements=st.integers(-20, 40)))
    sides = draw(arrays(np.int32, (count, 2), elements=st.integers(min_side, 40)))
    return (np.hstack([near, near + sides]) / 4).astype(np.float32)
