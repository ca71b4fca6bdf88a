import json

import numpy as np
import pytest

from frcnn import kernels, reference


@pytest.fixture(params=[kernels, reference], ids=["kernels", "reference"])
def face(request):
    return request.param


@pytest.fixture
def vector(shared):
    """Gives a named case of the outside vectors: its parameters, inputs and expected arrays."""

    def arrays(tensors):
        return {k: np.array(t["data"], t["dtype"]).reshape(t["shape"]) for k, t in tensors.items()}

    def load(source, name):
        cases = json.loads((shared / "vectors" / f"{source}.json").read_bytes())["cases"]
        case = next(case for case in cases if case["name"] == name)
        return case["params"], arrays(case["inputs"]), arrays(case["expected"]), case["tolerance"]

    return load
