"""Scoring a run's detector, and keeping what comes of it: the threshold, best.ckpt, the report."""

import logging
from contextlib import suppress

import numpy as np

from frcnn.checkpoint import Checkpoint
from frcnn.data.dataset import Dataset, listing
from frcnn.data.holdout import seen_in_training
from frcnn.evaluation.limits import cap_for, most_objects
from frcnn.evaluation.mistakes import find_mistakes
from frcnn.evaluation.report import write_report
from frcnn.evaluation.results import Results, write_results
from frcnn.evaluation.running import evaluate, scorable
from frcnn.evaluation.scoring import Scores, score
from frcnn.files import set_aside
from frcnn.inference.detector import Detector
from frcnn.training.run import Run
from frcnn.training.validation import History, Plan, Record

log = logging.getLogger(__name__)

Outcome = tuple[Scores, Results]


class Scorer:
    """Every rank makes the same calls and detects its share. Only the leading one gets scores."""

    def __init__(self, run: Run, validation: Dataset) -> None:
        self.run, history, train = run, run.history, run.config.train
        whole, batch = scorable(validation, run.dataset.classes), train.batch_size * run.group.size
        self.plan = Plan(whole, train, run.steps, batch, history.pictures)
        if history.data != self.plan.part.fingerprint():
            if history.records:
                log.warning("the validation pictures have changed, so earlier scores do not count")
            self.plan = Plan(whole, train, run.steps, batch)
            run.history = History(self.plan.part.fingerprint(), len(self.plan.part.samples))
        if run.group.leads and (seen := seen_in_training(whole, run.dataset)):
            log.warning(
                "%d of the %d validation pictures are also trained on, so scores will be too "
                "high: %s",
                *(len(seen), len(whole.samples), listing(seen, 3)),
            )
        if 0 < train.patience >= (checks := self.plan.checks_left(0, run.steps)):
            log.warning(
                "train.patience = %d cannot end this run, which is validated %d times along the "
                "way; set train.validate_steps to less than %d",
                *(train.patience, checks, self.plan.interval),
            )
        self._cap = cap_for(most_objects(whole))
        self._best: Record | None = None
        self._whole_outcome: tuple[int, Outcome | None] = (-1, None)

    def begin(self) -> None:
        """Takes over best.ckpt. After a crash it may be ahead of the step that the run is at."""
        folder = self.run.folder
        if not self.run.group.leads or not folder.best.exists():
            return
        with suppress(ValueError):
            progress = Checkpoint.load(folder.best).progress
            if progress.get("scored_on") == self.run.history.data:
                self._best = Record(*progress["record"])
                return
        log.warning(
            "%s is damaged or was not chosen on these pictures, and is kept as %s",
            *(folder.best, set_aside(folder.best, "earlier").name),
        )

    def is_due(self) -> bool:
        return self.run.step % self.plan.interval == 0

    def check(self) -> Scores | None:
        """Scores the part that is scored along the way."""
        outcome = self._evaluate(self.plan.part)
        if self.plan.part_is_whole:
            self._whole_outcome = self.run.step, outcome
        if not outcome:
            return None
        record = self._enter(outcome[0])
        best = ", the best so far" if record == self._best else ""
        log.info("step %d: AP %.3f, AP50 %.3f%s", record.step, record.AP, record.AP50, best)
        self.run.plot()
        return outcome[0]

    def conclude(self) -> Scores | None:
        """Scores all the pictures, and writes results.json, scores.json and the report."""
        run, folder = self.run, self.run.folder
        step, outcome = self._whole_outcome
        if step != run.step:
            outcome = self._evaluate(self.plan.whole)
        if not outcome:
            return None
        scores, results = outcome
        # A run that its callback has stopped must go on as if it had not been.
        if run.step == run.steps or self.is_due():
            whole = self.plan.part_is_whole
            self._enter(scores if whole else score(self.plan.narrowed(results), self._cap))
        log.info("\nscores on %s\n\n%s\n", self.plan.whole.name, scores)
        folder.require_own_scores()
        write_results(folder.results, results)
        scores.save(folder.scores)
        log.info("%s", write_report(folder.report, scores, results))
        if self._best:
            log.info(
                "%s has step %d, with AP %.3f on the %d pictures that chose it",
                *(folder.best, self._best.step, self._best.AP, run.history.pictures),
            )
        return scores

    def _evaluate(self, dataset: Dataset) -> Outcome | None:
        """Also gives the run its threshold, unless nothing was found."""
        run, threshold = self.run, -1.0
        kept = run.identity.get("kept", ())
        # As it will be loaded, so that `frcnn eval` gives the same figures to the last digit.
        detector = Detector.from_checkpoint(run.snapshot())
        if outcome := evaluate(detector, dataset, run.group, cap=self._cap, keep=kept):
            mistakes = find_mistakes(outcome[1], self._cap)
            if mistakes.overall.f1[mistakes.overall.best]:
                # Below the model's own threshold there were no detections to judge.
                threshold = max(mistakes.threshold, run.config.model.score_threshold)
        [shared] = run.group.sum(np.array([threshold * run.group.leads])).tolist()
        run.threshold = round(shared, 6) if shared >= 0 else None
        return outcome

    def _enter(self, scores: Scores) -> Record:
        run = self.run
        record = Record(run.step, *(scores.figures[name] or 0.0 for name in Record._fields[1:]))
        run.history.add(record)
        run.folder.write_validations(run.history.records)
        # Among equals, the weights that have learnt for longer.
        if not self._best or (record.AP, record.step) >= (self._best.AP, self._best.step):
            run.snapshot(scored_on=run.history.data, record=record).save(run.folder.best)
            self._best = record
        return record
