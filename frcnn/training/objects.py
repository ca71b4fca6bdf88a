"""A data set's objects as a model meets them: their sizes, and the anchors that they get."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from frcnn import kernels, models
from frcnn.config import DataConfig
from frcnn.data import transforms
from frcnn.data.dataset import Dataset, Sample

_MEASURED, _ASSIGNED = 2000, 50  # pictures
_RARE = 20  # A class with fewer objects has less say.


@dataclass(frozen=True)
class Objects:
    """Those of some pictures, taken evenly from the whole set."""

    samples: Sequence[Sample]

    @classmethod
    def of(cls, dataset: Dataset) -> "Objects":
        dataset.require_objects()
        samples = [sample for sample in dataset.samples if not sample.crowd.all()]
        return cls([sample.keeping(~sample.crowd) for sample in _spread(samples, _MEASURED)])

    def picture_size(self) -> tuple[float, float]:
        """A height and width with the median area and the median aspect."""
        heights, widths = np.log([(sample.height, sample.width) for sample in self.samples]).T
        area, aspect = np.median(heights + widths), np.median(widths - heights)
        return math.exp((area - aspect) / 2), math.exp((area + aspect) / 2)

    def count(self, share: float) -> int:
        """The number of objects that this share of the pictures do not exceed."""
        return math.ceil(np.quantile([len(sample.labels) for sample in self.samples], share))

    def sides(self, config: DataConfig, *shares: float) -> list[float]:
        """Quantiles of the root of their area, once resized."""
        return self._quantiles(np.sqrt(self._extents(config).prod(axis=1)), shares)

    def ratios(self, config: DataConfig, *shares: float) -> list[float]:
        """Quantiles of their height over their width, once resized."""
        widths, heights = self._extents(config).T
        return self._quantiles(heights / widths, shares)

    def _extents(self, config: DataConfig) -> np.ndarray:
        boxes = np.concatenate([boxes for _, boxes in _resized(self.samples, config)])
        return (boxes[:, 2:] - boxes[:, :2]).clip(1e-3)

    def _quantiles(self, values: np.ndarray, shares: Sequence[float]) -> list[float]:
        """Each class weighs the same, as it does in AP."""
        labels = np.concatenate([sample.labels for sample in self.samples])
        order = np.argsort(values)
        mass = np.cumsum(1 / np.bincount(labels).clip(_RARE)[labels[order]])
        return values[order][np.searchsorted(mass / mass[-1], shares)].tolist()

    def anchoring(self, model: "models.FasterRCNN", config: DataConfig) -> Counter[str]:
        """Counts "all" objects, the "unfitted" that no anchor overlaps well, and those left out.

        Those get no positive anchor, and are counted under the setting that is the cause, or as
        "shared" if a neighbour takes all their best anchors.
        """
        rules = model.config
        counts: Counter[str] = Counter()
        for size, boxes in _resized(_spread(self.samples, _ASSIGNED), config):
            height, width = transforms.padded_size(size)
            boxes = (boxes - (0, 0, rules.offset, rules.offset)).astype(np.float32)
            anchors = model.rpn.anchors(height, width, boxes)
            border = rules.rpn_allowed_border
            far = np.array(size[::-1]) - rules.offset + border
            inside = ((anchors[:, :2] >= -border) & (anchors[:, 2:] <= far)).all(axis=1)
            least = rules.rpn_min_pos_iou
            trials = [(least, inside), (0, inside), (0, None), (rules.rpn_neg_iou, None)]
            now, lenient, unbounded, fitting = (
                np.isin(
                    np.arange(len(boxes)),
                    kernels.assign_boxes(
                        anchors,
                        boxes,
                        pos_iou=rules.rpn_pos_iou,
                        neg_iou=rules.rpn_neg_iou,
                        min_pos_iou=min_pos_iou,
                        valid=valid,
                        claim=rules.claim,
                        offset=rules.offset,
                    ),
                )
                for min_pos_iou, valid in trials
            )
            found = {
                "all": np.ones_like(now),
                "unfitted": unbounded & ~fitting,
                "rpn_min_pos_iou": ~now & lenient,
                "rpn_allowed_border": ~now & ~lenient & unbounded,
                "shared": ~now & ~lenient & ~unbounded,
            }
            counts.update({name: int(rows.sum()) for name, rows in found.items()})
        return counts


def _spread(samples: Sequence[Sample], most: int) -> Sequence[Sample]:
    return samples[:: math.ceil(len(samples) / most)]


def _resized(
    samples: Sequence[Sample], config: DataConfig
) -> Iterator[tuple[transforms.Size, np.ndarray]]:
    for sample in samples:
        size = transforms.resized_size(own := (sample.height, sample.width), config)
        yield size, transforms.rescale_boxes(sample.boxes, own, size)
