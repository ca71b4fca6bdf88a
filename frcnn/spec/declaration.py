"""What a declaration says about an op, and how its public functions follow from it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = dict[str, Any]
#: An input's name, or that of a list of inputs with the index of one item.
Item = str | tuple[str, int]

_IS_LIST = {"Input": False, "Seed": False, "Shape": False, "Inputs": True, "Shapes": True}


class Tolerance(NamedTuple):
    """How far a float32 result may be from the reference's. Other types' limits follow from it."""

    #: As a share of the value itself.
    relative: float = 2e-5
    #: And as a share of its scale, the size of what may have cancelled in it. That is its row's
    #: largest value, up to 1, or in a row of four the opposite side of the box, if that is larger.
    absolute: float = 2e-6
    #: Makes the scale the largest value of the first axis's item, as long sums need.
    sums: bool = False


SUMS = Tolerance(sums=True)


@dataclass(frozen=True, eq=False)
class Op:
    #: The declared function. It returns its arguments by name, with the defaults filled in.
    bind: Callable[..., Arguments]
    gradient: tuple[Item, ...]
    tolerance: Tolerance
    counted: bool
    constant: tuple[str, ...]
    updates: tuple[str, ...]
    keeps_narrow: bool

    @cached_property
    def name(self) -> str:
        return self.bind.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.bind)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """For each input, the name of its type in `kinds`. All other arguments are options."""
        found = {name: p.annotation.split()[0] for name, p in self.signature.parameters.items()}
        return {name: kind for name, kind in found.items() if kind in _IS_LIST}

    @cached_property
    def inputs(self) -> dict[str, bool]:
        """For each input, whether it is a list of arrays."""
        return {name: _IS_LIST[kind] for name, kind in self.kinds.items()}

    @cached_property
    def options(self) -> tuple[str, ...]:
        return tuple(name for name in self.signature.parameters if name not in self.inputs)

    @cached_property
    def returns_tuple(self) -> bool:
        return str(self.signature.return_annotation).startswith("tuple")

    def publish(self, function: Function, module: str) -> Function:
        """Gives `function(*args, **kwargs)` the op's name, signature and help."""
        function.__name__ = function.__qualname__ = self.name
        function.__module__, function.__doc__ = module, self.bind.__doc__
        # Not __wrapped__, whose source MindSpore would compile instead.
        function.__signature__ = self.signature  # type: ignore[attr-defined]
        return function


def declare(
    *,
    gradient: tuple[Item, ...] = (),
    tolerance: Tolerance = Tolerance(),  # noqa: B008
    counted: bool = False,
    constant: tuple[str, ...] = (),
    updates: tuple[str, ...] = (),
    keeps_narrow: bool = False,
) -> Callable[[Function], Function]:
    """Makes an op of a function whose body is its docstring and `return locals()`.

    Args:
        gradient: the differentiable inputs. The op `<name>_backward` returns a gradient for each
            that is given, in this order. It is passed whatever its signature names: `grad`, `out`
            and this op's arguments. A `Shape` or `Shapes` stands for the first differentiable
            input, and `input_gradient=False` leaves that input's gradient out.
        counted: the kernel's last output counts the rows that it filled of the others, and callers
            get just those. A compiled graph cannot hold such an op.
        constant: inputs of which nobody expects a gradient. PyTorch's backward pass then leaves
            them out, where it would otherwise raise an error.
        updates: the inputs that the op changes in place.
        keeps_narrow: float16 inputs stay so under PyTorch's autocast, which otherwise makes them
            float32 for an op with a gradient.
    """

    def declared(function: Function) -> Function:
        op = Op(function, gradient, tolerance, counted, constant, updates, keeps_narrow)
        function.op = op  # type: ignore[attr-defined]
        return function

    return declared


def modules_of(package: str) -> Iterator[ModuleType]:
    """Every module of a package, so that no list of them has to be kept."""
    for module in iter_modules(import_module(package).__path__):
        yield import_module(f"{package}.{module.name}")
