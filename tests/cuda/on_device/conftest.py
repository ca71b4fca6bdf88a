"""FRCNN_TEST_DEVICE is "torch" or "cupy" for a card, or else the path of the emulated library."""

import os
from importlib import import_module

import pytest
from support.cuda import Card, Emulation, TorchCard


@pytest.fixture(scope="session")
def gpu():
    name = os.environ["FRCNN_TEST_DEVICE"]
    if name in ("torch", "cupy"):
        return (TorchCard if name == "torch" else Card)(import_module(name))
    return Emulation(name)


@pytest.fixture
def emulation(gpu):
    if not isinstance(gpu, Emulation):
        pytest.skip("only the emulation can see this")
    return gpu


@pytest.fixture
def torch(gpu):
    if not isinstance(gpu, TorchCard):
        pytest.skip("needs a card, through PyTorch")
    return gpu.module
