"""The state of a training run, and saving and restoring it."""

import hashlib
import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from frcnn import models
from frcnn.checkpoint import Checkpoint
from frcnn.config import Config
from frcnn.data.dataset import Dataset
from frcnn.data.loader import training_batch
from frcnn.distributed import Group
from frcnn.evaluation.limits import DETECTOR_LIMITS
from frcnn.files import PathLike
from frcnn.inference.detector import Detector
from frcnn.training.curves import plot_curves
from frcnn.training.folder import RunFolder
from frcnn.training.metrics import Metrics
from frcnn.training.objects import Objects
from frcnn.training.pretrained import COCO, coco_detector
from frcnn.training.schedule import total_steps
from frcnn.training.step import Trainer
from frcnn.training.tuning import scale_laterals, start_from
from frcnn.training.validation import History

log = logging.getLogger(__name__)


class DivergedError(ValueError):
    """The loss or its gradient is no longer a usable number."""


def load_start(source: PathLike) -> Checkpoint:
    """The checkpoint to fine-tune: a file, or "coco"."""
    return coco_detector() if source == COCO else Checkpoint.load(Path(source).expanduser())


class Run:
    """Every rank has one. `kept` names the limits on detections that the user has set."""

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        folder: RunFolder,
        group: Group,
        kept: Collection[str],
    ) -> None:
        self.dataset, self.config, self.folder, self.group = dataset, config, folder, group
        self.model = models.FasterRCNN(config.model, len(dataset.classes), seed=config.train.seed)
        self.trainer = Trainer(self.model, config, group)
        self.metrics, self.history = Metrics(folder.metrics), History()
        self.threshold: float | None = None
        self.step, self.saved_step = 0, -1
        self.steps = total_steps(config.train, len(dataset.samples), group.size)
        self.identity: dict[str, Any] = {"data": dataset.fingerprint(), "ranks": group.size}
        height, width = map(round, Objects.of(dataset).picture_size())
        self.identity["picture_size"] = height, width
        if dataset.held_out:
            self.identity["held_out"] = list(dataset.held_out)
        if kept:
            self.identity["kept"] = sorted(kept)

    def initialise(self, init: Checkpoint | None) -> None:
        if init:
            start_from(init, self.model, self.dataset.classes)
            return
        if self.config.train.backbone != "random":
            models.load_backbone(self.model, self.config.train.backbone)
        if size := self.config.train.feature_size:  # on the same batch in every rank
            scale_laterals(self.model, training_batch(self.dataset, self.config, 0), size)

    def restore(self, path: Path) -> None:
        checkpoint = Checkpoint.load(path, with_momentum=True)
        progress = checkpoint.progress
        if not checkpoint.momentum:
            raise ValueError(f"{path} holds no training state; start from it with --init")
        if progress["data"] != self.identity["data"]:
            raise ValueError(
                f"{path} was trained on other pictures, boxes or classes than {self.dataset.name}; "
                "to train on these, start a new run from it with --init"
            )
        if progress["ranks"] != self.group.size:
            raise ValueError(
                f"{path} was trained by {progress['ranks']} ranks, not {self.group.size}"
            )
        changes = checkpoint.config.differences(self.config)
        for name, (old, new) in changes.items():
            section, _, key = name.partition(".")
            shapes_training = section == "model" and key not in DETECTOR_LIMITS
            if shapes_training or name in ("train.seed", "train.batch_size", "train.optimizer"):
                raise ValueError(f"{name} was {old}, and cannot become {new} in a resumed run")
        if progress["step"] > self.steps:
            raise ValueError(
                f"{path} is at step {progress['step']}, past the {self.steps} asked for"
            )
        for name, (old, new) in changes.items():
            log.warning("%s changes from %s to %s", name, old, new)
        models.load_state(self.model, checkpoint.weights)
        self.trainer.restore(checkpoint.momentum, progress["loss_scaling"])
        self.history = History.from_state(progress.get("validation", {}))
        self.threshold = checkpoint.threshold
        self.step = self.saved_step = progress["step"]
        log.info("resuming from step %d of %d", self.step, self.steps)

    def require_agreement(self) -> None:
        facts = (self.step, self.steps, self.identity, self.config, self.history)
        if not self.group.agree(_digest(repr(facts).encode())):
            raise ValueError(
                "the ranks differ in their data, their config or the step to resume at"
            )

    def require_healthy(self, losses: np.ndarray, norm: float = 0.0) -> None:
        if not self.trainer.has_diverged(losses, norm):
            return
        self.plot()
        raise DivergedError(
            f"training diverged after step {self.step}, with a loss of {losses.sum():.3g} and a "
            f"gradient norm of {norm:.3g}. {self.folder.last} keeps step {self.saved_step}. "
            f"Go on at a rate under {self.config.train.learning_rate:g} with "
            "--resume --set train.learning_rate=RATE"
        )

    def detector(self) -> Detector:
        """On the model itself, so it follows the training."""
        size = self.identity["picture_size"]
        return Detector(self.model, self.config, self.dataset.classes, self.threshold, size)

    def snapshot(self, **progress: Any) -> Checkpoint:
        """The detector as it stands, without what only training needs."""
        progress |= {"step": self.step, **self.identity}
        weights, classes = models.state(self.model), self.dataset.classes
        return Checkpoint(self.config, classes, weights, {}, progress, self.threshold)

    def save(self, *, again: bool = False) -> None:
        if self.step == self.saved_step and not again:
            return
        momentum, scaling = self.trainer.state() if self.group.leads else ({}, {})
        checkpoint = self.snapshot(loss_scaling=scaling, validation=vars(self.history))
        if self.group.size > 1 and not self.group.agree(_digest(*checkpoint.weights.values())):
            raise RuntimeError(f"the ranks' weights differ at step {self.step}")
        if self.group.leads:
            keep = self.config.train.keep_checkpoints
            self.folder.save(replace(checkpoint, momentum=momentum), self.step, keep)
        self.saved_step = self.step

    def plot(self) -> None:
        if len((columns := self.metrics.columns())["step"]):
            plot_curves(columns, self.history.records, self.folder.curves)


def _digest(*parts: bytes | np.ndarray) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else part)
    return digest.digest()
