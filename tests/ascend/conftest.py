import os

import pytest
from support.ascend import Emulator, as_npu

from frcnn.ops import backend


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    if backend.device() != "CPU":
        pytest.skip("the emulated operators run on MindSpore's CPU target")
    folder = tmp_path_factory.getbasetemp()
    return Emulator((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "ascend")


@pytest.fixture
def npu(emulator):
    with as_npu(emulator):
        yield emulator


@pytest.fixture
def npu_without_operators():
    with as_npu(None):
        yield
