"""A plot of a run's metrics log and its validations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from frcnn.files import replacing
from frcnn.training.validation import Record

_TITLES = {
    "rpn_cls": "RPN objectness loss",
    "rpn_box": "RPN box loss",
    "learning_rate": "learning rate",
    "cls": "class loss",
    "box": "box loss",
    "gradient_norm": "gradient norm",
}


def plot_curves(log: dict[str, np.ndarray], records: Sequence[Record], out: Path) -> None:
    """Each step's value, faintly, under the means of about fifty stretches of the run."""
    steps = log["step"]
    stretches = np.array_split(np.arange(len(steps)), min(50, len(steps)))
    thinned = slice(None, None, 1 + len(steps) // 5000)
    names, beside = list(_TITLES), ["AP"] if records else []
    layout: list[Any] = [names[:3] + beside, names[3:] + beside]
    figure = Figure((16 if records else 12, 6.5))
    figure.subplots_adjust(0.06, 0.08, 0.98, 0.94)
    panels = figure.subplot_mosaic(layout, sharex=True)
    for name, title in _TITLES.items():
        axes = panels[name]
        values = np.where(np.isfinite(log[name]), log[name], np.nan)
        smoothed = name != "learning_rate"
        axes.plot(steps[thinned], values[thinned], "C0", alpha=0.25 if smoothed else 1, lw=1)
        if smoothed:
            means = [(steps[rows].mean(), values[rows].mean()) for rows in stretches]
            axes.plot(*zip(*means), "C0")
        axes.set(title=title, ylim=(0, None))
    if records:
        at, *figures = zip(*records)
        for name, aps in zip(Record._fields[1:], figures):
            panels["AP"].plot(at, aps, "o-", label=name, markersize=3)
        panels["AP"].set(title="validation", ylim=(0, 1))
        panels["AP"].legend()
    for axes in panels.values():
        axes.grid(alpha=0.3)
    figure.supxlabel("step", fontsize="medium")
    with replacing(out) as partial:
        figure.savefig(partial, format="png")
