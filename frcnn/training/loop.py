"""A training run from start to finish."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from frcnn.checkpoint import Checkpoint
from frcnn.config import Config
from frcnn.data import Dataset, open_dataset
from frcnn.data.layouts import Export
from frcnn.data.loader import Batch, prefetched, training_batch
from frcnn.distributed import Group
from frcnn.evaluation.scoring import Scores
from frcnn.files import PathLike
from frcnn.inference.detector import Detector
from frcnn.inference.stopping import stop_requests
from frcnn.training.choosing import Settings, config_for_run
from frcnn.training.display import Display
from frcnn.training.folder import RunFolder
from frcnn.training.obstacles import obstacles
from frcnn.training.run import Run, load_start
from frcnn.training.schedule import learning_rate
from frcnn.training.scorer import Scorer
from frcnn.training.step import LOSS_NAMES

log = logging.getLogger(__name__)

_SCORING_COST = 0.5  # of a picture, beside training on it


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each step. `scores` is None unless the step was validated."""

    step: int
    steps: int
    losses: dict[str, float]
    learning_rate: float
    scores: Scores | None = None


Callback = Callable[[Progress], object]


def train(
    dataset: Dataset | PathLike,
    config: Config | Settings,
    out: PathLike,
    *,
    validation: Dataset | PathLike | None = None,
    callback: Callback | None = None,
    resume: bool = False,
    init: Checkpoint | PathLike | None = None,
    group: Group | None = None,
) -> Detector:
    """Trains on `dataset`, leaves `out`/last.ckpt, and returns that detector.

    SIGINT and SIGTERM write a checkpoint and raise KeyboardInterrupt.

    Args:
        dataset: a path stands for its train split, and its val split is the default `validation`.
        config: a whole config, or settings such as {"train": {"epochs": 24}}, around which the rest
            is chosen to suit the data and the device, or taken from the run that is resumed.
        validation: is scored along the way and at the end, for best.ckpt, the threshold and
            `train.patience`. A path stands for its val split.
        callback: is called on the leading rank after each step. Returning True ends the run.
        resume: goes on from the newest sound checkpoint in `out`, if there is one.
        init: the weights to start from, whose classes may differ, in place of `train.backbone`:
            a checkpoint, its path, or "coco".
    """
    if not isinstance(config, Config | Mapping):
        raise TypeError(
            f"config must be a Config, or settings such as {{}}, not {config!r}; in frcnn.config, "
            "preset takes a preset's name, and read_settings a file's Path"
        )
    if validation is None and isinstance(dataset, str | os.PathLike):
        if Export(Path(dataset)).validation():
            validation = dataset
        else:
            log.warning("%s has no val split, so the detector will not be scored", dataset)
    dataset = _opened(dataset, "dataset", "train")
    validation = None if validation is None else _opened(validation, "validation", "val")
    dataset.require_objects()
    group, folder = group or Group(), RunFolder(Path(out))
    with folder.locked() if group.leads else nullcontext():
        newest = folder.newest_checkpoint() if resume else None
        if group.leads and newest:
            folder.require_own_scores()
        elif group.leads:
            folder.require_free()
        stored = folder.stored(newest) if newest else None
        if init is not None and not isinstance(init, Checkpoint):
            init = None if newest else load_start(init)
        config, kept = config_for_run(dataset, config, stored, init, group.size)
        if config.train.patience and not validation and not newest:
            raise ValueError("train.patience needs pictures to score on, and this run has none")
        run = Run(dataset, config, folder, group, kept)
        for obstacle in obstacles(dataset, config, run.model) if group.leads else ():
            log.warning("%s", obstacle)
        if newest:
            run.restore(newest)
        else:
            run.initialise(init)
        scorer = Scorer(run, validation) if validation else None
        run.require_agreement()
        if newest and group.leads:
            folder.fall_back_to(newest)
        if scorer or run.step < run.steps:
            _Loop(run, scorer, callback if group.leads else None).finish()
    log.info("the detector is in %s, and its curves in %s", folder.last, folder.curves)
    return run.detector()


def _opened(data: Dataset | PathLike, name: str, split: str) -> Dataset:
    if isinstance(data, str | os.PathLike):
        return open_dataset(data, split)
    if not isinstance(data, Dataset):
        raise TypeError(f"{name} must be a path or a Dataset, not {type(data).__name__}")
    return data


class _Loop:
    def __init__(self, run: Run, scorer: Scorer | None, callback: Callback | None) -> None:
        self.run, self.scorer, self.callback = run, scorer, callback
        self.make_batch = partial(
            training_batch, run.dataset, run.config, rank=run.group.rank, ranks=run.group.size
        )

    def finish(self) -> None:
        """Takes the remaining steps, and scores the result."""
        run, dataset = self.run, self.run.dataset
        run.save()  # A new run too can then be resumed, from the weights that it started with.
        if run.group.leads:
            run.folder.begin(run.config)
            run.metrics.rewind(run.step)
        if self.scorer:
            self.scorer.begin()
        else:
            run.threshold = None  # It will not fit the weights to come.
        last = None
        if numbers := range(run.step, run.steps):
            log.info(
                "training for %d steps on %d pictures with %d objects of %d classes",
                *(run.steps, len(dataset.samples), dataset.count_objects(), len(dataset.classes)),
            )
            batches = prefetched(self.make_batch, numbers, Batch._fields, run.config.data.workers)
            with batches as rows, stop_requests() as stop:
                last = self._take_steps(map(Batch._make, rows), stop)
                self._require_sound_weights()
                run.save()
        scores = None
        if self.scorer:
            scores = self.scorer.conclude()
            run.save(again=True)
        run.plot()
        if last and self.callback:
            self.callback(replace(last, scores=scores))

    def _take_steps(self, batches: Iterator[Batch], stop: threading.Event) -> Progress | None:
        """Returns the run's last step, if it gets there. The callback has yet to hear of that."""
        run, train = self.run, self.run.config.train
        scored = self.scorer.plan.pictures_left(run.step, run.steps) if self.scorer else 0
        extra_steps = _SCORING_COST * scored / (train.batch_size * run.group.size)
        display = Display(run.step, run.steps, extra_steps, shown=run.group.leads)
        saved_at = began = time.monotonic()
        called_off = False
        with display.bar:
            for batch in batches:
                waited = time.monotonic() - began
                gradients = run.trainer.gradients(batch)
                run.require_healthy(gradients.losses, gradients.norm)

                # Saving comes here, when the weights have just been shown to give a sound loss.
                overdue = 0 < train.checkpoint_minutes * 60 < time.monotonic() - saved_at
                stalled = bool(self.scorer) and run.history.has_stalled(train.patience)
                wishes = run.group.sum(np.array([stop.is_set(), overdue, stalled, called_off]))
                stopping, overdue, stalled, called_off = wishes > 0
                if stopping or overdue or run.step % train.checkpoint_steps == 0:
                    run.save()
                    run.plot()
                    saved_at = time.monotonic()
                if stopping or stalled or called_off:
                    break

                rate = learning_rate(train, run.step, run.steps)
                run.trainer.apply(gradients, rate)
                run.step += 1
                losses, norm = dict(zip(LOSS_NAMES, gradients.losses.tolist())), gradients.norm
                del gradients  # or they would stay in memory beside the next step's
                seconds = time.monotonic() - began
                if run.group.leads:
                    run.metrics.append(
                        {"step": run.step, **losses, "learning_rate": rate, "gradient_norm": norm}
                        | {"loss_scale": run.trainer.loss_scale}
                        | {"seconds": seconds, "data_seconds": waited}
                    )
                display.update(losses, seconds)

                progress = Progress(run.step, run.steps, losses, rate)
                if run.step == run.steps:
                    return progress
                if self.scorer and self.scorer.is_due():
                    self._require_sound_weights()
                    display.make_room()
                    progress = replace(progress, scores=self.scorer.check())
                # Not just any true value: a lambda that logs returns whatever its last call does.
                answer = self.callback(progress) if self.callback else None
                called_off = isinstance(answer, bool | np.bool_) and bool(answer)
                began = time.monotonic()
        if stopping:
            log.warning("stopped at step %d; the same command with --resume goes on", run.step)
            raise KeyboardInterrupt
        cause = f"{train.patience} validations brought no better AP" if stalled else "asked to"
        log.info("stopping early at step %d, as %s", run.step, cause)
        return None

    def _require_sound_weights(self) -> None:
        self.run.require_healthy(self.run.trainer.losses(self.make_batch(self.run.step)))
