"""Rewrites the part of api.md that follows from the ops' declarations: python docs/make_api.py."""

import inspect
import sys
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from frcnn import _native
from frcnn.spec import OPS
from frcnn.spec.declaration import Op

PAGE = Path(__file__).with_name("api.md")
MARK = "<!-- The rest is written by make_api.py, from frcnn/spec. -->\n"


def signature(op: Op) -> str:
    bare = [one.replace(annotation=one.empty) for one in op.signature.parameters.values()]
    text = op.name + str(inspect.Signature(bare)).replace("'", '"')
    return textwrap.fill(text, 100, subsequent_indent="    ", break_long_words=False)


def notes(op: Op) -> Iterator[str]:
    for name, hint in get_type_hints(op.bind).items():
        if get_origin(hint) is Literal:
            yield f"`{name}` is one of " + ", ".join(f'`"{x}"`' for x in get_args(hint)) + "."
    if op.gradient:
        names = (x if isinstance(x, str) else f"{x[0]}[{x[1]}]" for x in op.gradient)
        yield "Differentiable in " + ", ".join(f"`{name}`" for name in names) + "."
    if op.counted:
        yield "The size of its result varies, so a compiled graph cannot hold it."
    if op.name not in _native.OPS:
        yield "Not in `frcnn.ops`."


def entry(op: Op) -> str:
    description, _, arguments = (inspect.getdoc(op.bind) or "").partition("\n\nArgs:\n")
    listed = (
        line if line.startswith(" ") else "- `{}`:{}".format(*line.split(":", 1))
        for line in textwrap.dedent(arguments).splitlines()
    )
    parts = f"### {op.name}", f"```\n{signature(op)}\n```", description, "\n".join(listed)
    return "\n\n".join(filter(None, (*parts, "\n".join(notes(op)))))


def page() -> str:
    index = ["| Topic | Ops |", "| --- | --- |"]
    for module, ops in groupby(OPS.values(), lambda op: op.bind.__module__):
        topic = (sys.modules[module].__doc__ or "").splitlines()[0]
        links = ", ".join(f"[`{op.name}`](#{op.name})" for op in ops)
        index.append(f"| {topic} | {links} |")
    written = PAGE.read_text("utf-8").split(MARK)[0] + MARK
    parts = written + "\n## The ops", "\n".join(index), *map(entry, OPS.values())
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
