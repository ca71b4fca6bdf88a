"""Starting a model from a checkpoint whose classes may differ, or from a backbone."""

import logging
import math
import re
from collections.abc import Sequence

import numpy as np
from mindspore import Tensor

from frcnn import models
from frcnn.checkpoint import Checkpoint
from frcnn.data.dataset import listing
from frcnn.data.loader import Batch

log = logging.getLogger(__name__)


def start_from(init: Checkpoint, model: "models.FasterRCNN", classes: Sequence[str]) -> None:
    """Gives each of the model's `classes` the weights of its namesake in `init`, if it has one."""
    if tuple(classes) == init.classes:
        models.load_state(model, init.weights)
        return
    models.load_state(model, init.weights, skip_classes=True)
    alike = {_plain(name): name for name in init.classes}
    namesakes = [x if x in init.classes else alike.get(_plain(x), x) for x in classes]
    if new := [name for name in namesakes if name not in init.classes]:
        log.info("the checkpoint lacks these classes, which start anew: %s", listing(new))
    if len(new) == len(classes):
        return
    weights = models.state(model)
    # A layer has `width` outputs for each class, after those of the background if it has any.
    widths = {"head.score": 1} | ({} if model.config.shared_box else {"head.box": 4})
    for layer, width in widths.items():
        for name in (f"{layer}.weight", f"{layer}.bias"):
            theirs, ours = (
                x.reshape(*x.shape[:-1], -1, width) for x in (init.weights[name], weights[name])
            )
            columns = dict(zip([None, *init.classes][-theirs.shape[-2] :], range(theirs.shape[-2])))
            for column, owner in enumerate([None, *namesakes][-ours.shape[-2] :]):
                if owner in columns:
                    ours[..., column, :] = theirs[..., columns[owner], :]
    models.load_state(model, weights)


def scale_laterals(model: "models.FasterRCNN", batch: Batch, size: float) -> None:
    """Scales the pyramid's first layers as if the backbone's maps had a root mean square of `size`.

    Pretrained maps can be ten times smaller than fresh layers expect, which then learn slowly.
    """
    inputs = batch[:2] if model.runs_on_arrays() else map(Tensor.from_numpy, batch[:2])
    weights = models.state(model)
    for level, maps in enumerate(model.backbone(model.normalize(*inputs))):
        values = maps if isinstance(maps, np.ndarray) else maps.float().asnumpy()
        if found := math.sqrt(np.square(values).mean(dtype=np.float64)):
            weights[f"pyramid.lateral.{level}.weight"] *= size / found
    models.load_state(model, weights)


def _plain(name: str) -> str:
    """The same for "Traffic_Light" and "traffic light"."""
    return re.sub(r"[ _-]", "", name.casefold())
