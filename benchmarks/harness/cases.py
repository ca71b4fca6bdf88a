"""Cases, contenders, and the test that times each contender on each case."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pytest

from frcnn import kernels, reference
from frcnn.check.workloads import Call

# Contenders by the name that `-k` selects, with their headings.
OWN = {"arrays": "arrays", "pynative": "PyNative", "graph": "graph", "akg": "AKG"}
PEERS = {
    "numpy": "NumPy",
    "reference": "NumPy reference",
    "stock_pynative": "MindSpore's op, PyNative",
    "stock_graph": "MindSpore's op, graph",
    "composed_pynative": "our composed form, PyNative",
    "composed_graph": "our composed form, graph",
    "scalar": "Cython loop",
    "torchvision": "torchvision",
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "cython_bbox": "cython_bbox",
    "shapely": "Shapely",
    "opencv": "OpenCV",
}
# Not a peer, but a floor: a plain copy of as many bytes as the op must move.
COPY = {"copy": "a copy of the bytes"}
STOCK = ("stock_pynative", "stock_graph")
COMPOSED = ("composed_pynative", "composed_graph")
MINDSPORE = ("pynative", "graph", *STOCK)


class Target(NamedTuple):
    """`own` should be `ratio` times as fast as the fastest of the contenders `over`."""

    ratio: float
    over: tuple[str, ...] = tuple(PEERS)
    own: str = "arrays"


# On tiny inputs: a tenth of the time of MindSpore's op through arrays, and level in either mode.
OVERHEAD = (
    Target(10, STOCK),
    Target(1, ("stock_pynative",), "pynative"),
    Target(1, ("stock_graph",), "graph"),
)


def _itself(result: Any, call: Call | None = None) -> Any:
    return result


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    make: Callable[[np.random.Generator], Call]
    targets: tuple[Target, ...] = ()
    # Contenders that lack this variant, or that would take many seconds.
    without: tuple[str, ...] = ()
    # The part of a result that must agree, where more than one result is right.
    digest: Callable[[Any, Call], Any] = _itself
    # Above 1, calls take this many inputs in turn. Contenders must read the call's own arrays.
    turns: int = 1


class Entry(NamedTuple):
    """A contender, ready to go. Only `run` is timed; `read` gives its result in frcnn's form."""

    run: Callable[[], Any]
    read: Callable[[Any], Any] = _itself
    # What `run` asks of frcnn.kernels, if a new process should time that too.
    calls: tuple[Call, ...] = ()


# A contender that needs a setting while it runs gives a context manager.
Contender = Callable[[Call], Entry | AbstractContextManager[Entry]]


def call(op: str, *args: Any, **kwargs: Any) -> Call:
    return Call(op, args, kwargs)


def function(run: Callable[..., Any]) -> Contender:
    """A contender from a function with the op's own signature."""
    return lambda given: Entry(lambda: run(*given.args, **given.kwargs))


def arrays(given: Call) -> Entry:
    return function(getattr(kernels, given.op))(given)._replace(calls=(given,))


def with_forward(given: Call) -> Entry:
    """`arrays`, but a loss's backward comes after its forward, as it does for the peers."""
    if not given.op.endswith("_backward"):
        return arrays(given)
    forward = Call(given.op.removesuffix("_backward"), given.args[1:], given.kwargs)

    def run() -> Any:
        forward.on(kernels)
        return given.on(kernels)

    return Entry(run, calls=(forward, given))


def numpy_reference(given: Call) -> Entry:
    return function(getattr(reference, given.op))(given)


@lru_cache(1)
def prepared(case: Case) -> tuple[list[Call], Any]:
    """The case's calls, and the result that every contender must give for the first."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    calls = [case.make(rng) for _ in range(case.turns)]
    return calls, case.digest(calls[0].on(kernels), calls[0])


def _in_turn(run: Callable[[], Any], given: Call, calls: list[Call]) -> Callable[[], Any]:
    """`run`, after copying the arrays of the next of the calls into those of `given`."""
    turns = cycle(
        [(to, new) for to, new in zip(given.args, each.args) if isinstance(to, np.ndarray)]
        for each in calls
    )

    def next_turn() -> Any:
        for to, new in next(turns):
            to[...] = new
        return run()

    return next_turn


def assert_same(got: Any, expected: Any) -> None:
    """Integers must be equal. Floats get room for another library's order of operations."""
    if isinstance(expected, tuple):
        assert len(got) == len(expected), f"{len(got)} outputs in place of {len(expected)}"
        for pair in zip(got, expected):
            assert_same(*pair)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.shape == expected.shape, f"shape {got.shape} in place of {expected.shape}"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected)
    elif expected.size:
        error, scale = np.abs(got - expected).max(), max(expected.max(), -expected.min())
        assert error <= 1e-4 * scale, f"off by {error} where values reach {scale}"


def compare(cases: Iterable[Case], contenders: Mapping[str, Contender]) -> Callable[..., None]:
    """A test for each case and contender, with an id such as nms_2000_clustered-openvino."""

    def slug(case: Case) -> str:
        return "_".join(re.findall("[a-z0-9]+", case.name.lower().replace(",", "")))

    pairs = [
        pytest.param(case, name, id=f"{slug(case)}-{name}")
        for case in cases
        for name in contenders
        if name not in case.without
    ]

    @pytest.mark.parametrize(("case", "name"), pairs)
    def test(measure: Callable[..., None], case: Case, name: str) -> None:
        calls, expected = prepared(case)
        # Starting from the last turn, a contender that missed the change fails its check.
        given = deepcopy(calls[-1]) if case.turns > 1 else calls[0]
        made = contenders[name](given)
        with nullcontext(made) if isinstance(made, Entry) else made as entry:

            def check(result: Any) -> None:
                if name not in COPY:
                    assert_same(case.digest(entry.read(result), given), expected)

            run = _in_turn(entry.run, given, calls) if case.turns > 1 else entry.run
            turns = [contenders[name](each).calls for each in calls] if entry.calls else []
            measure(case, name, run, check, turns)

    return test
