"""The results as a chart: a bar to the fastest peer, and a dot for each of the others."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from harness.cases import PEERS
from harness.report import Results, fastest, figure

WIN, LOSS, OTHER = "#2b7bba", "#d1495b", "#8a8a8a"
MODES = (("pynative", "PyNative", "o", WIN), ("graph", "graph", "D", "#e8a33d"))


def draw(results: Results, path: Path) -> None:
    rows = [
        (case, times) for case, times in results.values() if "arrays" in times and fastest(times)
    ]
    if not rows:
        return
    chart = Figure((11, 1.6 + 0.2 * len(rows)), layout="constrained")
    left, right = chart.subplots(1, 2, sharey=True, width_ratios=(5, 2))
    for y, (_, times) in enumerate(rows):
        ratios = {peer: times[peer] / times["arrays"] for peer in PEERS if peer in times}
        peer = min(ratios, key=ratios.__getitem__)
        lead = ratios.pop(peer)
        colour, label = (WIN, "fastest peer") if lead >= 1 else (LOSS, "a loss")
        left.barh(y, lead - 1, 0.7, 1, color=colour, label=label)
        left.plot(ratios.values(), [y] * len(ratios), ".", color=OTHER, label="other peers")
        note = f"{figure(lead)}× {PEERS[peer]}"
        left.text(1.01, y, note, transform=left.get_yaxis_transform(), va="center", size=8)
        for mode, label, marker, colour in MODES:
            if mode in times and f"stock_{mode}" in times:
                gain = times[f"stock_{mode}"] / times[mode]
                right.plot(gain, y, marker, color=colour, markersize=4, label=label)
    left.set_yticks(range(len(rows)), [case.name for case, _ in rows], size=8)
    left.set_ylim(len(rows) - 0.4, -0.6)
    for axes, title in (
        (left, "frcnn.kernels over each peer"),
        (right, "frcnn.ops over MindSpore"),
    ):
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
        axes.xaxis.set_minor_formatter("")
        axes.tick_params(axis="x", top=True, labeltop=True, labelsize=8)
        axes.grid(color="#e6e6e6")
        axes.set_axisbelow(True)
        axes.set_title(title, pad=36, size=9)
        if entries := {name: handle for handle, name in zip(*axes.get_legend_handles_labels())}:
            axes.legend(
                entries.values(),
                entries,
                loc="lower center",
                bbox_to_anchor=(0.5, 1),
                borderaxespad=2,
                ncols=3,
                frameon=False,
                fontsize=8,
            )
    chart.savefig(path, dpi=100)
