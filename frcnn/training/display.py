"""What a run shows while it trains: a bar with the losses, and once the time that it will take."""

import logging
import statistics
from collections.abc import Mapping

from frcnn.progress import progress_bar

log = logging.getLogger(__name__)

_BAR = "{desc} {n_fmt}/{total_fmt} |{bar}| {remaining} left{postfix}"
# The first step also loads, allocates and compiles. Of the next ones, so many are timed.
_LEAST_TIMED, _MOST_TIMED, _ENOUGH_SECONDS = 2, 10, 10.0


class Display:
    """`extra_steps` is the time that scoring will take, counted in steps."""

    def __init__(self, step: int, steps: int, extra_steps: float, *, shown: bool) -> None:
        options = {"initial": step, "bar_format": _BAR, "leave": True, "smoothing": 0.05}
        self.bar = progress_bar(None, "step", steps, disable=not shown, **options)
        self._left = steps - step + extra_steps
        self._losses: dict[str, float] = {}
        self._seconds: list[float] | None = [] if shown else None

    def update(self, losses: Mapping[str, float], seconds: float) -> None:
        self._losses = {k: 0.9 * self._losses.get(k, x) + 0.1 * x for k, x in losses.items()}
        text = " ".join(f"{name} {loss:.3f}" for name, loss in self._losses.items())
        self.bar.set_postfix_str(text, refresh=False)
        self.bar.update()
        self._left -= 1
        if self._seconds is None:
            return
        self._seconds.append(seconds)
        timed = self._seconds[1:]
        if len(timed) >= (_LEAST_TIMED if sum(timed) > _ENOUGH_SECONDS else _MOST_TIMED):
            each, self._seconds = statistics.median(timed), None
            self.make_room()
            log.info("a step takes %.2g s, so expect about %s", each, _duration(each * self._left))

    def make_room(self) -> None:
        """For a line of the log. The bar comes back with its next update."""
        if not self.bar.disable and self.bar.last_print_t > self.bar.start_t:
            self.bar.clear()


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
