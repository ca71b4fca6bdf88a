import pytest
from support.cases import CASES
from support.tensors import Apply, to_tensors

from frcnn import ops


@pytest.mark.parametrize("case", ["rpn_targets-3-40", "sample_rois-3-600-30"])
def test_samples_differ_by_step_and_follow_the_seed(mode, case):
    call = CASES[case]()
    stage, inputs = getattr(ops, call.op), to_tensors(call.args[:4])

    def steps():
        seeds = ops.SeedStream(7)

        def sample(*inputs):
            return stage(*inputs, seeds())[0]

        step = Apply(sample)
        return [step(*inputs).asnumpy().tobytes() for _ in range(3)]

    first = steps()
    assert len(set(first)) == 3
    assert steps() == first
