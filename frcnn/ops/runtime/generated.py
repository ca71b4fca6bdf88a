"""Code that is written as the program runs, in a form whose source graph mode can read."""

import linecache
from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import Any

import mindspore as ms

_numbers = count()


def define(source: str, namespace: dict[str, Any]) -> Any:
    """The class or function that `source` calls NAME. Graph mode needs a module's `namespace`."""
    number = next(_numbers)
    source = source.replace("NAME", f"_generated{number}", 1)
    # MindSpore logs errors unless the file exists, so each source gets its own spelling of one.
    path = f"/dev/{number:b}null".replace("0", "./").replace("1", ".//")
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    exec(compile(source, path, "exec"), namespace)
    return namespace[f"_generated{number}"]


def tuple_text(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


@cache
def _runner_class(source: str) -> Any:
    return ms.jit_class(define(source, globals()))


def runner(parameters: Iterable[str], lines: Iterable[str], attributes: dict[str, Any]) -> Any:
    """An object with these attributes and a method `run`. Straight lines compile the soonest."""
    body = "".join(f"        {line}\n" for line in lines)
    made = _runner_class(f"class NAME:\n    def run(self, {', '.join(parameters)}):\n{body}")()
    vars(made).update(attributes)
    return made
