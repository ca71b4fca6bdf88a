"""The cases that the docs show, and the rewriting of their figures there."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness import chart
from harness.cases import COMPOSED, PEERS, Case
from harness.report import Results, Times, duration, fastest, table


class Row(NamedTuple):
    """A line of the docs' table. With several cases, each figure is their range."""

    label: str
    cases: tuple[str, ...]
    in_readme: bool = False


ROWS = (
    Row(
        "IoU, 2,000 to 245,520 boxes × 128",
        ("IoU 2,000 × 128 scattered", "IoU 245,520 × 128 anchors"),
        in_readme=True,
    ),
    Row("decode, 245,520 boxes", ("decode 245,520 scattered",), in_readme=True),
    Row("NMS, 100 boxes", ("NMS 100 clustered at 0.5",), in_readme=True),
    Row(
        "NMS, 1,000 to 3,000",
        (
            "NMS 1,000 COCO at 0.5",
            "NMS 1,000 clustered at 0.7",
            "NMS 1,000 scattered at 0.5",
            "NMS 2,000 clustered at 0.7",
            "NMS 2,000 clustered at 0.7, new boxes each call",
            "NMS 2,000 scattered at 0.7",
            "NMS 3,000 clustered at 0.5",
            "NMS 3,000 scattered at 0.7",
        ),
        in_readme=True,
    ),
    Row(
        "NMS, 20,000 to 25,000",
        (
            "NMS 20,000 clustered at 0.7",
            "NMS 25,000 clustered at 0.7",
            "NMS 25,000 scattered at 0.5",
        ),
        in_readme=True,
    ),
    Row("Soft-NMS, 2,000", ("Soft-NMS 2,000 clustered, gaussian",)),
    Row(
        "Soft-NMS, 100,000, with or without an infinite box",
        ("Soft-NMS 100,000 spread, all ordinary", "Soft-NMS 100,000 spread, one infinite"),
    ),
    Row("rotated NMS, 2,000", ("rotated NMS 2,000, 40 an object",)),
    Row("ROIAlign, 1,000 RoIs", ("ROIAlign 1,000 RoIs, 7×7, on 2×256×96×160",), in_readme=True),
    Row("its backward", ("ROIAlign backward 1,000 RoIs, 7×7, on 2×256×96×160",), in_readme=True),
    Row(
        "300 crops from 24 megapixels",
        (
            "ROIAlign 300 RoIs, 32×32, on 1×3×4000×6000",
            "ROIAlign 300 RoIs, 224×224, on 1×3×4000×6000",
        ),
    ),
    Row(
        "RPN targets, two COCO photos",
        ("RPN targets, 2 COCO photos of 7 objects", "RPN targets, 2 COCO photos of 20 objects"),
        in_readme=True,
    ),
    Row(
        "YOLO's post-processing, 8,400 × 80",
        ("dense detections, 1 × 8,400 × 80, best label above 0.25",),
    ),
    Row("CIoU loss and gradient, 8,400", ("ciou loss and gradient, 8,400 pairs",)),
    Row(
        "each of MindSpore's seven ops, 8 boxes",
        (
            "IoU 8 × 8 clustered",
            "encode 8 scattered",
            "decode 8 scattered",
            "NMS 8 clustered at 0.7",
            "ROIAlign 8 RoIs, 2×2, on 1×4×16×16",
            "CheckValid 8",
            "RandomChoiceWithMask 4 of 6 in 8",
        ),
        in_readme=True,
    ),
)
CASES = dict.fromkeys(name for row in ROWS for name in row.cases)


def needs(case: Case, name: str) -> bool:
    """Leaves out the contenders that are only other forms of frcnn."""
    return case.name in CASES and name not in (*COMPOSED, "reference", "akg")


def _span(values: list[float], show: Callable[[float], str]) -> str:
    ends = (show(end(values)) for end in (min, max) if values)
    return " to ".join(dict.fromkeys(ends))


def _gain(value: float) -> str:
    rounded = float(f"{value:.2g}")
    text = f"{rounded:,.{0 if rounded >= 10 else 1 if rounded >= 1 else 2}f}×"
    return text if rounded >= 1 else f"**{text}**"


def _time(cases: list[Times], name: str) -> str:
    return _span([times[name] for times in cases if name in times], duration)


def _with_copy(cases: list[Times]) -> str:
    copies = [times["arrays"] / times["copy"] for times in cases if {"arrays", "copy"} <= {*times}]
    return _time(cases, "arrays") + (
        f" ({_span(copies, '{:.1f}'.format)} copies)" if copies else ""
    )


def _over_fastest(cases: list[Times]) -> str:
    rivals = [(times, peer) for times in cases if "arrays" in times and (peer := fastest(times))]
    names = ", ".join(dict.fromkeys(PEERS[peer] for _, peer in rivals))
    gains = _span([times[peer] / times["arrays"] for times, peer in rivals], _gain)
    return f"{gains} ({names})" if rivals else ""


def _over_mindspore(cases: list[Times], *modes: str) -> str:
    pairs = [(times.get(f"stock_{mode}"), times.get(mode)) for times in cases for mode in modes]
    return _span([theirs / ours for theirs, ours in pairs if theirs and ours], _gain)


def _measured(results: Results) -> Iterator[tuple[Row, list[Times]]]:
    for row in ROWS:
        if all(name in results for name in row.cases):
            yield row, [results[name][1] for name in row.cases]


def full_table(results: Results) -> str:
    header = ["Case", "frcnn", "First call", "Results kept", "Over the fastest peer"]
    return table(
        [*header, "Over MindSpore's op: PyNative", "graph"],
        (
            [
                row.label,
                _with_copy(cases),
                *(_time(cases, name) for name in ("first", "kept")),
                _over_fastest(cases),
                *(_over_mindspore(cases, mode) for mode in ("pynative", "graph")),
            ]
            for row, cases in _measured(results)
        ),
    )


def readme_table(results: Results) -> str:
    return table(
        ["Op", "Times as fast as the fastest peer, on arrays", "as MindSpore's op, on tensors"],
        (
            [row.label, _over_fastest(cases), _over_mindspore(cases, "pynative", "graph")]
            for row, cases in _measured(results)
            if row.in_readme
        ),
    )


def publish(results: Results, machine: str, root: Path) -> list[str]:
    """Rewrites the chart, and what lies between each page's marks. Returns the files' names."""
    pages = {
        "docs/benchmarks.md": f"{full_table(results)}\n{machine}\n",
        "README.md": readme_table(results),
    }
    for name, figures in pages.items():
        before, opening, _, closing, after = re.split(
            "(<!-- /?measured -->)", (root / name).read_text("utf-8")
        )
        (root / name).write_text(f"{before}{opening}\n\n{figures}\n{closing}{after}", "utf-8")
    picture = "docs/benchmarks.png"
    chart.draw({name: results[name] for name in CASES}, root / picture)
    return [*pages, picture]
