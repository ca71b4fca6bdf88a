"""The native core. Arguments come by name, as an op's declaration in frcnn.spec binds them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

OPS: frozenset[str]
#: Stands for bfloat16, which NumPy lacks: a record whose one field holds the bits.
BFLOAT16: np.dtype[np.void]

def kernel(
    name: str, convert: Callable[..., Any], as_tuple: bool
) -> Callable[[dict[str, Any]], Any]:
    """The op on NumPy arrays. `convert(name, value, dtype)` makes one of any other input."""

def shortcut(
    op: Any, convert: Callable[..., Any]
) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """The same from a call's args and kwargs. It gives NotImplemented in place of any error."""

def plan(
    name: str,
    arguments: dict[str, Any],
    inputs: Sequence[tuple[Sequence[int], str]],
    bfloat16: bool,
) -> tuple[list[str], list[tuple[list[int], str]]]:
    """Checks a call from its inputs' shapes and type names, which `arguments` gives by position.

    Returns the types that the inputs must have, and the outputs' shapes and types.
    """

def library_path() -> str:
    """The library with MindSpore's CPU entry points."""

def cpu_targets() -> list[str]:
    """The instruction sets that this machine can run, best first."""

def cpu_target() -> str:
    """The instruction set in use: FRCNN_CPU_TARGET if set, otherwise the best."""

def quick_numbers() -> list[str]:
    """The numbers that packed layers multiply sooner than plain ones here, quickest first."""

def keep_memory(keep: bool) -> None:
    """Until each True is matched by a False, the pool keeps enough for its greatest use."""

def set_cpu_target(name: str) -> None: ...
def num_threads() -> int:
    """The most threads that a call uses: FRCNN_NUM_THREADS if set, otherwise one a processor."""

def set_num_threads(count: int) -> None: ...
