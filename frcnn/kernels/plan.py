"""A call with its inputs as one flat list, which is how MindSpore and the GPU take it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from frcnn import _native
from frcnn.spec.declaration import Arguments, Op

#: A shape, with -1 for a size that is not known yet, and the name of a type.
Spec = tuple[tuple[int, ...], str]
#: Arguments in hashable form, where each input is its position in the list, or a list's positions.
Layout = tuple[tuple[str, Any], ...]


def plain(value: Any) -> Any:
    """An option with tuples for lists and arrays, and Python's own numbers."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def is_constant(value: Any) -> bool:
    """Whether a plain option can key a cache. A tensor can be hashed, and yet change."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return value is None or isinstance(value, int | float | str)


def flatten(op: Op, arguments: Arguments) -> tuple[list[Any], Layout]:
    inputs: list[Any] = []
    layout = {name: plain(arguments[name]) for name in op.options}
    for name, is_list in op.inputs.items():
        value, first = arguments[name], len(inputs)
        if value is None:
            layout[name] = None
        else:
            inputs += list(value) if is_list else [value]
            layout[name] = tuple(range(first, len(inputs))) if is_list else first
    return inputs, tuple(layout.items())


def inputs_of_type(op: Op, arguments: Arguments, kind: type) -> list[tuple[str, Any]]:
    """The inputs, and items of lists of them, that have a type, each with the input's name."""
    found: list[tuple[str, Any]] = []
    for name, is_list in op.inputs.items():
        value = arguments[name]
        if isinstance(value, kind):
            found.append((name, value))
        elif is_list and isinstance(value, list | tuple):
            found += [(name, item) for item in value if isinstance(item, kind)]
    return found


def pick(position: Any, values: Sequence[Any] | Mapping[int, Any]) -> Any:
    """The input, or list of inputs, that a layout's entry stands for."""
    if isinstance(position, tuple):
        return tuple([values[item] for item in position])
    return None if position is None else values[position]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, tuple):
        return "".join(f"{_text(item)}," for item in value)
    return repr(float(value)).removesuffix(".0")


class Plan(NamedTuple):
    """All that follows from a call's shapes, types and options."""

    #: What a native entry point needs besides the tensors. See custom_ops/aot/aot.h.
    description: str
    #: With the types that the op wants.
    inputs: list[Spec]
    outputs: list[Spec]


def plan(op: Op, layout: Layout, specs: tuple[Spec, ...], *, bfloat16: bool = False) -> Plan:
    """Raises what the native op would for such a call. `bfloat16`: whether the device reads it."""
    # Native code has no names for the wide unsigned types, which do not fit float32.
    known = tuple(
        (shape, "float64" if kind in ("uint32", "uint64") else kind) for shape, kind in specs
    )
    types, outputs = _native.plan(op.name, dict(layout), known, bfloat16)
    arguments = [f"{name}={_text(value)}" for name, value in layout if value is not None]
    return Plan(
        " ".join([op.name, *types, *arguments]),
        [(shape, kind) for (shape, _), kind in zip(specs, types)],
        [(tuple(shape), kind) for shape, kind in outputs],
    )
