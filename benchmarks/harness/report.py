"""The results as Markdown tables. A ratio is a peer's time over frcnn's, so above 1 is a win."""

import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from frcnn import kernels
from harness.cases import COPY, OWN, PEERS, Case

Times = dict[str, float]  # Seconds a call, by contender, and frcnn's "first" and "kept".
Results = dict[str, tuple[Case, Times]]  # By the name of the case.
LIBRARIES = (
    "mindspore",
    "numpy",
    "cython",
    "torchvision",
    "openvino",
    "onnxruntime",
    "cython_bbox",
    "shapely",
    "opencv-python-headless",
)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms")
    return f"{figure(seconds * scale)} {unit}"


def figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ratio(times: Times, peer: str | None, own: str = "arrays") -> str:
    if peer not in times or own not in times:
        return ""
    value = times[peer] / times[own]
    return f"{figure(value)}×" if round(value, 2) >= 1 else f"**{figure(value)}×**"


def fastest(times: Times, among: Iterable[str] = PEERS) -> str | None:
    return min((name for name in among if name in times), key=times.__getitem__, default=None)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns without a value are left out, and so is a table without a row."""
    columns = [column for column in zip(header, *rows) if any(column[1:])]
    if not columns:
        return ""
    head, *body = zip(*columns)
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, ["---"] * len(head), *body))


def _targets(results: Results) -> Iterator[list[str]]:
    for case, times in results.values():
        for target, over, own in case.targets:
            if (peer := fastest(times, over)) and own in times:
                met = "met" if round(times[peer] / times[own], 2) >= target else "**missed**"
                sides = [
                    f"{OWN[own]} {duration(times[own])}",
                    f"{(PEERS | COPY)[peer]} {duration(times[peer])}",
                ]
                yield [case.name, *sides, ratio(times, peer, own), f"{round(target, 2):g}×", met]


def _peers(results: Results) -> Iterator[list[str]]:
    for case, times in results.values():
        if "arrays" in times:
            others = sorted(times.keys() & (PEERS | COPY), key=times.__getitem__)
            ratios = "; ".join(f"{ratio(times, name)} {(PEERS | COPY)[name]}" for name in others)
            own = (duration(times.get(name)) for name in ("arrays", "first", "kept"))
            yield [case.name, *own, ratios]


def _mindspore(results: Results) -> Iterator[list[str]]:
    for case, times in results.values():
        row = []
        for mode in ("pynative", "graph"):
            gains = (ratio(times, f"{other}_{mode}", mode) for other in ("stock", "composed"))
            row += [duration(times.get(mode)), *gains]
        row.append(duration(times.get("akg")))
        if any(row):
            yield [case.name, *row]


def machine(blocking: bool) -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = []
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return (
        f"{names[0] if names else platform.machine()}, {kernels.cpu_target()} kernels, "
        f"threads: {kernels.num_threads()}, MindSpore's launches "
        f"{'blocking' if blocking else 'asynchronous'}. {', '.join(versions)}."
    )


def markdown(results: Results, machine: str) -> str:
    others = ["Over MindSpore's op", "Over our composed form"]
    tables = {
        "Targets": table(
            ["Case", "frcnn", "Peer", "Ratio", "Target", ""],
            dict.fromkeys(map(tuple, _targets(results))),
        ),
        "Through arrays": table(
            ["Case", "frcnn", "First call", "Results kept", "Peers, fastest first"], _peers(results)
        ),
        "Through MindSpore": table(
            ["Case", "PyNative", *others, "Graph", *others, "AKG"], _mindspore(results)
        ),
    }
    legend = "Times are medians. A ratio is the peer's time over frcnn's, and a loss is in bold."
    parts = (f"### {title}\n\n{text}" for title, text in tables.items() if text)
    return "\n".join([f"{machine}\n{legend}\n", *parts])
