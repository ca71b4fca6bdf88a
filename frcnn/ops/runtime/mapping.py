"""The AOT operators under `vmap`: a call for each item, in straight lines.

MindSpore's general rule does the same in a loop, which exceeds its call depth at some 300 items.
"""

from collections.abc import Callable
from typing import Any

from mindspore import ops

from frcnn.ops.runtime.generated import runner, tuple_text


def _mapped(operator: ops.Custom, size: int, axes: tuple[int | None, ...]) -> Any:
    """An object whose `run` takes and gives tensors as pairs with their mapped axis."""
    pairs = [f"a{i}" for i in range(len(axes))]
    attributes = {"operator": operator, "stack": ops.Stack()}
    lines = []
    for i, axis in enumerate(axes):
        if axis is None:
            lines.append(f"x{i} = a{i}[0]")
        else:
            attributes[f"split{i}"] = ops.Unstack(axis)
            lines.append(f"x{i} = self.split{i}(a{i}[0])")
    varies = set(axes) != {None}
    items = size if varies else 1
    for item in range(items):
        inputs = [f"x{i}" if axis is None else f"x{i}[{item}]" for i, axis in enumerate(axes)]
        lines.append(f"y{item} = self.operator({', '.join(inputs)})")
    several, results = operator.attrs["multi_output"], []
    for i in range(len(operator.attrs["output_names"])):
        parts = tuple_text(f"y{item}[{i}]" if several else f"y{item}" for item in range(items))
        results.append(f"(self.stack({parts}), 0)" if varies else f"({parts}[0], None)")
    lines.append(f"return {tuple_text(results) if several else results[0]}")
    return runner(pairs, lines, attributes)


def rule_for(operator: ops.Custom, size: int) -> Callable[..., Any] | None:
    """None leaves other people's operators to the general rule."""
    if "frcnn" not in operator.attrs:
        return None

    @ops.constexpr(reuse_result=False)
    def prepare(axes: tuple[int | None, ...]) -> Any:
        return _mapped(operator, size, axes)

    def rule(*pairs: Any) -> Any:
        return prepare(tuple([pair[1] for pair in pairs])).run(*pairs)

    return rule
