import pytest
from support.tensors import MODES, in_mode


@pytest.fixture(params=MODES)
def mode(request):
    with in_mode(request.param):
        yield request.param
