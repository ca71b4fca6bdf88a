"""Hands a call to the native core, which checks it, allocates the outputs and runs the kernel."""

from typing import Any

from numpy import ndarray

from frcnn import _native
from frcnn.kernels import cuda
from frcnn.kernels.cuda_arrays import device_of

_ENTRIES = vars(_native)


def run(name: str, inputs: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    """The op's output, or a tuple of them. Both tuples are in the order of csrc/ops."""
    # A CUDA array after a NumPy one is refused where it would be converted.
    if type(inputs[0]) is not ndarray:
        for value in inputs:
            if device := device_of(value):
                return cuda.run(name, inputs, options, device)
    return _ENTRIES[name](inputs, options)
