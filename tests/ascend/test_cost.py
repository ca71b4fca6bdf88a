"""Counts, not times: the figures in docs/ascend.md, with a little room."""

import pytest
from support.ascend_cost import JOBS, measure

# The most bytes and repeats, as multiples of the least, and the fewest busy cores.
LIMITS = {
    "IoU 245,520 × 128": (1.02, 1.05, 47),
    "IoU 128 × 245,520": (1.02, 1.05, 47),
    "IoU 245,520 × 10": (1.02, 1.9, 47),
    "encode 245,520": (1.02, 2.1, 47),
    "decode 245,520": (1.02, 2.0, 47),
    "anchors 192 × 320 × 3": (1.02, 3.2, 40),
    "NMS, 5 lists of 2,000 at 0.7": (1.1, 1.6, 4),
    "ROIAlign, 1,000 RoIs on 2 × 96 × 160 × 256": (4.1, 1.9, 30),
    "its backward": (1.35, 2.5, 40),
}


@pytest.mark.parametrize("name", JOBS)
def test_stays_near_the_minimum(npu, name):
    cost, (most_bytes, most_repeats, fewest_cores) = measure(npu, name), LIMITS[name]
    assert 1 <= cost["byte_ratio"] <= most_bytes
    assert 1 <= cost["repeat_ratio"] <= most_repeats
    assert cost["busy_cores"] >= fewest_cores
