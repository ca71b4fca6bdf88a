"""When a run is scored along the way, on which pictures, and with what results so far.

All of it follows from counts of steps and pictures, never from the clock, so that every rank and
every resumed run does the same.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from frcnn.config import TrainConfig
from frcnn.data.dataset import Dataset
from frcnn.evaluation.results import Results

# Pictures scored along the way, for each that is trained on. Scoring one costs about half as much.
_SHARE = 0.2
_LEAST_PICTURES, _LEAST_STEPS = 100, 50
_USUAL_COUNT, _MOST_COUNT = 10, 20  # of validations in a run


class Record(NamedTuple):
    step: int
    AP: float
    AP50: float
    AP75: float


@dataclass
class History:
    """A run's validations, with the fingerprint and the number of the pictures that they scored."""

    data: str = ""
    pictures: int = 0
    records: list[Record] = field(default_factory=list)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        history = cls(**state)
        return replace(history, records=[Record(*row) for row in history.records])

    def add(self, record: Record) -> None:
        self.records = [*(old for old in self.records if old.step < record.step), record]

    def has_stalled(self, patience: int) -> bool:
        """Whether so many validations have brought no better AP. None count while it is 0."""
        aps = [record.AP for record in self.records]
        return any(aps) and 0 < patience < len(aps) - aps.index(max(aps))


class Plan:
    """`part` is scored every `interval` steps.

    Args:
        batch: the pictures in a step, on all ranks.
        pictures: the size of the part, if an earlier stretch of the run has fixed it.
    """

    def __init__(
        self, whole: Dataset, config: TrainConfig, steps: int, batch: int, pictures: int = 0
    ) -> None:
        allowance = _SHARE * steps * batch
        count = steps / config.validate_steps if config.validate_steps else _USUAL_COUNT
        self._positions = _part(whole, pictures or max(_LEAST_PICTURES, int(allowance / count)))
        self.whole = whole
        self.part = replace(whole, samples=[whole.samples[k] for k in self._positions])
        self.part_is_whole = len(self._positions) == len(whole.samples)
        count = min(_MOST_COUNT, 1 + allowance // len(self._positions))
        self.interval = config.validate_steps or max(_LEAST_STEPS, math.ceil(steps / count))

    def narrowed(self, results: Results) -> Results:
        """The detections on `part`, from those on `whole`."""
        own = results.keeping(np.isin(results.samples, self._positions))
        return own._replace(
            dataset=self.part, samples=np.searchsorted(self._positions, own.samples)
        )

    def checks_left(self, step: int, steps: int) -> int:
        """The validations after `step` and before the end."""
        return max(0, (steps - 1) // self.interval - step // self.interval)

    def pictures_left(self, step: int, steps: int) -> int:
        """To be scored after `step`, the end included."""
        return self.checks_left(step, steps) * len(self.part.samples) + len(self.whole.samples)


def _part(dataset: Dataset, size: int) -> list[int]:
    """The positions of `size` random pictures, with one of each class among them."""
    order = np.random.default_rng(0).permutation(len(dataset.samples)).tolist()
    holders: dict[int, int] = {}
    for position in order:
        sample = dataset.samples[position]
        for label in sample.labels[~sample.crowd].tolist():
            holders.setdefault(label, position)
    return sorted(list(dict.fromkeys([*holders.values(), *order]))[:size])
