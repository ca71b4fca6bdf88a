"""How a call's gradient follows from the declarations, for MindSpore's autodiff and PyTorch's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from frcnn.kernels.plan import Layout, pick
from frcnn.spec import OPS
from frcnn.spec.declaration import Arguments, Op


def differentiable_positions(op: Op, layout: Layout) -> tuple[int, ...]:
    """Where in the flat list the inputs are, in the order of their gradients."""
    given = dict(layout)
    found: list[int] = []
    for item in op.gradient:
        name, index = item if isinstance(item, tuple) else (item, None)
        if (position := given[name]) is not None:
            position = position if index is None else position[index]
            found += position if isinstance(position, tuple) else [position]
    return tuple(found)


class Backward(NamedTuple):
    """The call of a backward op that belongs to a forward call."""

    op: Op
    #: Positions in a list of the forward's inputs, its result, and the gradient of that.
    inputs: dict[str, Any]
    options: dict[str, Any]
    #: For each of the forward's inputs, which of the backward op's results is its gradient.
    sources: tuple[int | None, ...]

    def gradients(self, values: Any, run: Callable[[Op, Arguments], Any]) -> list[Any]:
        """One for each of the forward's inputs, or None. `inputs` gives positions in `values`."""
        given = {name: pick(position, values) for name, position in self.inputs.items()}
        found = run(self.op, self.options | given)
        found = found if self.op.returns_tuple else (found,)
        return [None if source is None else found[source] for source in self.sources]


def backward_of(op: Op, layout: Layout, count: int, of_first: bool) -> Backward:
    """For `count` inputs. `of_first`: whether the first differentiable one's gradient is wanted."""
    declared, given = OPS[f"{op.name}_backward"], dict(layout)
    positions = differentiable_positions(op, layout)
    given |= {"out": count, "grad": count + 1, "input_gradient": of_first}
    given |= {
        n: given[str(op.gradient[0])] for n, kind in declared.kinds.items() if "Shape" in kind
    }
    if "input_gradient" in declared.options and not of_first:
        positions = positions[1:]
    return Backward(
        declared,
        {name: given[name] for name in declared.inputs},
        {name: given[name] for name in declared.options},
        tuple(positions.index(i) if i in positions else None for i in range(count)),
    )
