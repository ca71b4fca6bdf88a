"""A plan as straight-line code, which Python runs and graph mode compiles."""

from collections.abc import Iterator
from operator import getitem
from typing import Any

from frcnn.ops.fusion.planning import Plan, Step
from frcnn.ops.runtime.generated import runner, tuple_text
from frcnn.ops.runtime.gradient import Caller


def _steps_in(result: Any) -> Iterator[Step]:
    if isinstance(result, Step):
        yield result
    else:
        for item in result:
            yield from _steps_in(item)


def program(plan: Plan, call: Caller) -> Any:
    """An object whose `run` takes the cell's inputs. It makes its calls of ops with `call`."""
    constants: dict[str, Any] = {"call": call}
    variables: dict[Step, str] = {}

    def text(value: Any) -> str:
        if isinstance(value, Step):
            return variables[value]
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, tuple) and not all(isinstance(x, int | str) for x in value):
            return tuple_text(map(text, value))
        name = f"c{len(constants)}"
        constants[name] = value
        return f"self.{name}"

    def call_text(step: Step) -> str:
        if step.function is getitem:
            return f"{text(step.args[0])}[{step.args[1]}]"
        if isinstance(step.function, str):
            values = (step.function, tuple(step.options), *step.options.values())
            return f"self.call({', '.join(map(text, values))})"
        return f"{text(step.function)}({', '.join(map(text, step.args))})"

    kept = set(_steps_in(plan.result))
    last_use = {x: step for step in plan.steps for x in step.inputs if x not in kept}
    inputs, lines, spare = [], [], []
    for number, step in enumerate(plan.steps):
        # A name is used again as soon as possible, so that Python frees the maps that it held.
        spare += [variables[x] for x in dict.fromkeys(step.inputs) if last_use.get(x) is step]
        variables[step] = spare.pop() if spare else f"x{number}"
        if step.function is None:
            inputs.append(variables[step])
        else:
            lines.append(f"{variables[step]} = {call_text(step)}")
    return runner(inputs, [*lines, f"return {text(plan.result)}"], constants)
