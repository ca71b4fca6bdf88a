"""Hands a call to the native core, which checks it, allocates the outputs and runs the kernel."""

from typing import Any

from frcnn import _native

_ENTRIES = vars(_native)


def run(name: str, inputs: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    """The op's output, or a tuple of them. Both tuples are in the order of csrc/ops."""
    return _ENTRIES[name](inputs, options)
