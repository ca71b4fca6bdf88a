import os

import pytest
from support.ascend import Emulator, as_npu


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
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
