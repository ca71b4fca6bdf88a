"""The native core. Each op is also here as `name(inputs, options)`; see kernels/dispatch.py."""

from collections.abc import Sequence
from typing import Any

def plan(
    name: str,
    inputs: Sequence[tuple[Sequence[int], str]],
    options: tuple[Any, ...],
    bfloat16: bool = False,
) -> tuple[list[str], list[float], list[tuple[list[int], str]]]:
    """Checks a call from its inputs' shapes and type names.

    Returns the types that the inputs must have, the options as numbers, and the outputs' shapes and
    types.
    """

def register_options(values: Sequence[float]) -> list[int]:
    """The shape of an empty tensor that stands for these options in this process."""

def bound_entry(name: str, inputs: int, values: Sequence[float]) -> str:
    """A CPU entry point that needs no options tensor, or "" if this process has none left."""

def library_path() -> str:
    """The library with MindSpore's CPU entry points."""

def cpu_targets() -> list[str]:
    """The instruction sets that this machine can run, best first."""

def cpu_target() -> str:
    """The instruction set in use: FRCNN_CPU_TARGET if set, otherwise the best."""

def set_cpu_target(name: str) -> None: ...
def num_threads() -> int:
    """The most threads that a call uses: FRCNN_NUM_THREADS if set, otherwise one a processor."""

def set_num_threads(count: int) -> None: ...
