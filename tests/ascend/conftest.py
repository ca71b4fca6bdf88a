import os

import pytest
from support.ascend import Emulator


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    return Emulator((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "ascend")
