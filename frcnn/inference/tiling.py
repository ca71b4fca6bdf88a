"""Detecting in a large picture through overlapping tiles, and merging across their seams.

Tiles at the training scale find most objects whole. Pieces of an object that every tile cut are
joined, and it gets a second look through a window of its own. Ever coarser tiles, up to the whole
picture, find what is too large for the finer ones.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from frcnn import kernels
from frcnn.data.transforms import Size
from frcnn.inference.detections import Detections

MAX_TILES = 100_000
# Shares of a tile's sides.
_OVERLAP = 0.25
_MARGIN = 0.02  # A box that ends this near a seam may be cut by it.
_SAME = 0.5  # the IoU from which two windows saw one thing

#: A window's x1, y1, x2, y2, and how many times coarser than in training it is to be seen.
Window = tuple[int, int, int, int, int]
#: Gives each window's detections, in the whole picture's pixels.
Look = Callable[[Sequence[Window]], Iterable[Detections]]


@dataclass
class _View:
    """What one window showed."""

    window: np.ndarray  # x1, y1, x2, y2
    inner: np.ndarray  # A box that passes a side of this is cut there.
    zoom: int
    found: Detections

    def cuts(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4): the sides at which this window would cut each box."""
        return _passes(boxes, self.inner)

    def sees(self, boxes: np.ndarray) -> np.ndarray:
        """The parts of the boxes within this window."""
        return boxes.clip(np.tile(self.window[:2], 2), np.tile(self.window[2:], 2))


def _passes(boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (boxes - limits) * (-1, -1, 1, 1) > 0


def require_few_tiles(size: Size, tile: Size, name: str = "a picture") -> None:
    if (count := _counts(np.array(size), np.minimum(tile, size)).prod()) > MAX_TILES:
        raise ValueError(
            f"{name} of {size[1]}×{size[0]} would take {count} tiles, "
            f"and the limit is {MAX_TILES}; use larger tiles"
        )


def detect_in_tiles(look: Look, size: Size, tile: Size, iou_threshold: float) -> Detections:
    """All objects in a picture of `size`, however many. `iou_threshold` is that of NMS."""
    require_few_tiles(size, tile)
    extent, sides = np.array(size[::-1]), np.array(tile[::-1])

    def views(windows: Sequence[Window]) -> Iterator[_View]:
        for (*corners, zoom), found in zip(windows, look(windows)):
            yield _View(np.array(corners), _inner(corners, sides * zoom, extent), zoom, found)

    first = list(views(list(_grids(extent, sides))))
    for view in first:
        if view.zoom > 1:  # Smaller objects are left to finer tiles.
            spans = view.found.boxes[:, 2:] - view.found.boxes[:, :2]
            view.found = view.found[(spans > sides * view.zoom / 4).any(axis=1)]
    whole, cut = _sorted_out(first)
    found = _across_scales([*whole, *_second_looks(cut, views, extent, sides)], sides)
    return found[kernels.nms(found.boxes, found.scores, iou_threshold, classes=found.labels)]


def _grids(extent: np.ndarray, sides: np.ndarray) -> Iterator[Window]:
    """Evenly spread tiles, then ones of twice the size, and so on until one holds the picture."""
    for level in range(1 + _doublings((extent / sides).max())):
        spans = np.minimum(sides << level, extent)
        counts = _counts(extent, spans)
        xs, ys = (np.linspace(0, room, n).round() for room, n in zip(extent - spans, counts))
        yield from (_window(np.array([x, y]), spans, 1 << level) for y in ys for x in xs)


def _counts(extent: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The tiles along each side."""
    return 1 + np.ceil((extent - spans) / (spans * (1 - _OVERLAP))).astype(int)


def _doublings(ratio: float) -> int:
    return math.ceil(math.log2(max(1, ratio)))


def _window(corner: np.ndarray, spans: np.ndarray, zoom: int) -> Window:
    x1, y1, x2, y2 = map(int, (*corner, *(corner + spans)))
    return x1, y1, x2, y2, zoom


def _inner(corners: Sequence[int], sides: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """A window less its margins. The picture's own edges cut nothing."""
    near, far, margin = np.array(corners[:2]), np.array(corners[2:4]), _MARGIN * sides
    return np.r_[np.where(near > 0, near + margin, 0), np.where(far < extent, far - margin, extent)]


def _joined(parts: Sequence[Detections]) -> Detections:
    columns = zip(*((part.boxes, part.scores, part.labels) for part in parts))
    boxes, scores, labels = map(np.concatenate, columns)
    return Detections(boxes, scores, labels, parts[0].classes)


def _neighbours(views: Sequence[_View]) -> Iterator[list[int]]:
    """For each view, the places of the others that it overlaps."""
    windows = np.array([view.window for view in views]).reshape(-1, 4)
    for place, own in enumerate(windows):
        meets = ((windows[:, :2] < own[2:]) & (windows[:, 2:] > own[:2])).all(axis=1)
        yield [other for other in np.flatnonzero(meets).tolist() if other != place]


def _sorted_out(views: Sequence[_View]) -> tuple[list[_View], list[_View]]:
    """Views with just the whole objects, and with the pieces of those that none saw whole."""
    whole, cut = [], []
    for view, others in zip(views, _neighbours(views)):
        found = view.found
        cuts = view.cuts(found.boxes)
        is_cut, kept = cuts.any(axis=1), np.ones(len(found), bool)
        for other in (views[place] for place in others if len(found)):
            if other.zoom == view.zoom:  # Where it has the better view, its word counts.
                theirs = other.cuts(found.boxes)
                better = (theirs <= cuts).all(axis=1) & (theirs < cuts).any(axis=1)
                kept &= ~better | _passes(found.boxes, other.window).any(axis=1)
        whole.append(replace(view, found=found[kept & ~is_cut]))
        if (kept & is_cut).any():
            cut.append(replace(view, found=found[kept & is_cut]))
    return whole, cut


def _stitched(views: Sequence[_View]) -> Iterator[Detections]:
    """Groups of pieces. Two belong together if they agree where their windows overlap."""
    firsts = np.cumsum([0, *(len(view.found) for view in views)])
    groups = [[piece] for piece in range(firsts[-1])]
    for place, others in enumerate(_neighbours(views)):
        for later in (other for other in others if other > place):
            a, b = views[place], views[later]
            agree = kernels.box_iou(b.sees(a.found.boxes), a.sees(b.found.boxes)) > _SAME
            agree &= (a.found.labels[:, None] == b.found.labels) & (a.zoom == b.zoom)
            for i, j in np.argwhere(agree) + firsts[[place, later]]:
                small, large = sorted((groups[i], groups[j]), key=len)
                if small is not large:
                    large += small
                    for piece in small:
                        groups[piece] = large
    if views:
        pieces = _joined([view.found for view in views])
        yield from (pieces[np.array(g)] for piece, g in enumerate(groups) if piece == g[0])


def _second_looks(
    cut: Sequence[_View],
    views: Callable[[Sequence[Window]], Iterator[_View]],
    extent: np.ndarray,
    sides: np.ndarray,
) -> Iterator[_View]:
    """The objects that the pieces belong to, each from a window that holds all of it."""
    plans: dict[Window, list[tuple[np.ndarray, Detections]]] = {}
    for pieces in _stitched(cut):
        box = np.r_[pieces.boxes[:, :2].min(axis=0), pieces.boxes[:, 2:].max(axis=0)]
        plans.setdefault(_around(box, extent, sides), []).append((box, pieces))
    for view, groups in zip(views(list(plans)), plans.values()):
        seen = view.found[~view.cuts(view.found.boxes).any(axis=1)]
        for box, pieces in groups:
            # Pieces may have chained several objects of a crowd, or be only part of one.
            matches = seen[
                (kernels.box_iou(pieces.boxes, seen.boxes, mode="iof") > _SAME).any(axis=0)
            ]
            yield replace(view, found=matches)
            best = pieces[pieces.scores.argmax(keepdims=True)]
            if len(pieces) > 1 and 2 * matches.scores.max(initial=0) < best.scores[0]:
                yield replace(view, found=replace(best, boxes=box[None]))


def _across_scales(views: Sequence[_View], sides: np.ndarray) -> Detections:
    """Settles what is left where a box from a coarse window holds boxes from finer ones."""
    found = _joined([view.found for view in views])
    zooms = np.concatenate([np.full(len(view.found), view.zoom) for view in views])
    order = np.argsort(found.boxes[:, 0] + found.boxes[:, 2])
    middles, kept = found.boxes[order][:, ::2].mean(axis=1), np.ones(len(found), bool)
    for large in np.flatnonzero(zooms > 1):
        box, score = found.boxes[large], found.scores[large]
        near = order[slice(*middles.searchsorted(box[::2]))]
        held = kernels.box_iou(found.boxes[near], box[None], mode="iof")[:, 0] > _SAME
        inside = near[held & (zooms[near] < zooms[large])]
        fits = max((box[2:] - box[:2]) / sides) < zooms[inside]
        surer = found.scores[inside] >= score
        if (fits & surer).any():  # From afar, several things look like one.
            kept[large] = False
        else:  # From too near, a part looks like a whole.
            kept[inside[~fits & ~surer & (found.labels[inside] == found.labels[large])]] = False
    return found[kept]


def _around(box: np.ndarray, extent: np.ndarray, sides: np.ndarray) -> Window:
    """The finest window with room round a box. It lies on a grid, so that neighbours share it."""
    zoom = 1 << _doublings(max((box[2:] - box[:2]) / (0.8 * sides)))
    spans, step = np.minimum(sides * zoom, extent), sides * zoom / 8
    corner = np.round((box[:2] + box[2:] - spans) / 2 / step) * step
    return _window(corner.round().clip(0, extent - spans), spans, zoom)
