"""What a detector finds in one picture."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects in the picture's own pixels, best first."""

    boxes: np.ndarray  #: (N, 4) float32: x1, y1, x2, y2
    scores: np.ndarray  #: (N,) float32, from 0 to 1
    labels: np.ndarray  #: (N,) int32. Label k is `classes[k - 1]`.
    classes: tuple[str, ...]
    file: Path | None = None  #: of a picture that was found in a folder

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> "Detections":
        """Those in a mask, or at an array of indices."""
        boxes, scores, labels = self.boxes[rows], self.scores[rows], self.labels[rows]
        return replace(self, boxes=boxes, scores=scores, labels=labels)

    __iter__ = None  # or Python would index it with numbers

    @property
    def names(self) -> list[str]:
        """The class name of each box."""
        return [self.classes[label - 1] for label in self.labels]

    def above(self, threshold: float) -> "Detections":
        """Those that score at least `threshold`."""
        return self[self.scores >= threshold]
