"""One run's dealings with the queue: what to train next, what came of it, and what dead runs left."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from archscout.errors import ArchscoutError, Exhausted, OutdatedStudy, StudyError, TrainingError, shown
from archscout.runners._process.kill import end_orphans
from archscout.runners.failures import Failure
from archscout.runners.messages import Job
from archscout.runners.outages import OutageDetector
from archscout.storage import spool
from archscout.storage.heartbeat import Heartbeat
from archscout.trial import Answer, Trial, TrialRow, as_trials, with_model
from archscout.trials.budget import Budget
from archscout.trials.kept_weights import warn_of_lost_leaders
from archscout.trials.queue import UNFINISHED, TrialQueue
from archscout.trials.results import why_never_reported
from archscout.trials.stopping import StoppingRule

type Ending = Literal["budget", "exhausted", "target", "patience", "stopped"]

ERROR_FILE = "error.txt"
_RECOVERY_SECONDS = 1.0
log = logging.getLogger("archscout")


class RunSession:
    def __init__(
        self,
        queue: TrialQueue,
        budget: Budget | None,
        stopping: StoppingRule,
        heartbeat: Heartbeat,
        on_finish: Callable[[Trial], None] | None,
    ) -> None:
        self._queue = queue
        self._store = queue.store
        self._budget = budget
        self._stopping = stopping
        self._heartbeat = heartbeat
        self._owner = heartbeat.owner
        self._on_finish = on_finish
        self._outages = OutageDetector(queue, retraining=budget is None)
        self._ending: Ending = "budget"
        self._halt: ArchscoutError | None = None
        """Raised once the trainings that are under way have ended."""
        self.suspects: set[int] = set()
        """Trials during which two runs in a row have died."""
        self._told_to_stop: set[int] = set()
        self._preempted_once: set[int] = set()
        self._next_recovery = 0.0

    def has_work(self) -> bool:
        self._recover()
        self._heartbeat.remove_old_files({row.owner.token for row in self._store.trials_in("running") if row.owner})
        if self._is_over():
            return False
        if self._outages.has_owed:
            return True
        if self._ending == "patience" and not self._store.trials_in("queued"):
            return False
        return not self._store.spent(self._budget) if self._budget else bool(self._store.trials_in("queued"))

    def _is_over(self) -> bool:
        """Patience ends only the search's own choices: what the user has queued is still trained."""
        self._ending = self._stopping.reason() or "budget"
        return self._ending in ("stopped", "target")

    def next(self) -> Job | None:
        """None if there is nothing to start now. That may change when a running trial ends."""
        if self._outages.is_outage or self._halt or self._is_over():
            return None
        if time.monotonic() >= self._next_recovery:
            self._recover()
        self._outages.redo_one()
        row = self._claim()
        if row is None and (self._recover() or self._outages.redo_one(as_a_last_resort=True)):
            row = self._claim()
        if row is None:
            return None
        return Job(**row.as_dict(), home=self._store.home, spool_file=self._spool_file(row))

    def _claim(self) -> TrialRow | None:
        queued_only = self._budget is None or self._ending == "patience"
        try:
            return self._queue.claim(
                self._budget, self._owner, queued_only=queued_only, near_a_success=self._outages.in_doubt
            )
        except Exhausted:
            self._ending = "exhausted"
        except OutdatedStudy as error:  # The trainings that are under way are still wanted.
            self._halt = error
        return None

    def _spool_file(self, row: TrialRow) -> Path | None:
        return spool.file_of(self._store.path, row.owner, row.id)

    def _recover(self) -> bool:
        """Put back the trials of runs that are gone, and say whether there were any."""
        self._next_recovery = time.monotonic() + _RECOVERY_SECONDS
        running = [(row, row.owner) for row in self._store.trials_in("running") if row.owner]
        states = {}
        for token, owner in {owner.token: owner for _, owner in running}.items():
            states[token] = self._heartbeat.state_of(owner)
            if states[token] == "dead":
                end_orphans(owner.token, owner.pid)
                self._heartbeat.remove_file_of(owner)
        gone = [(row, owner) for row, owner in running if states[owner.token] != "alive"]
        for row, owner in gone:
            self._salvage(row)
            if row.id in owner.redone:
                self.suspects.add(row.id)
        if gone:
            self._owner = replace(self._owner, redone=tuple(row.id for row, _ in gone))
        return bool(gone)

    def _salvage(self, row: TrialRow) -> None:
        """Store an interrupted trial's result if its worker got that far, and else queue it again."""
        if left := spool.find(self._spool_file(row)):
            self._record(row.id, left.answer, left.seconds)
        else:
            self._queue.release(row.id, row.owner)
        spool.discard(self._spool_file(row))

    def _is_mine(self, row: TrialRow) -> bool:
        return row.state == "running" and row.owner is not None and row.owner.token == self._owner.token

    def discarded(self, trial_ids: Iterable[int]) -> set[int]:
        """Those of these trials that the user has withdrawn."""
        self._store.refresh()
        return self._store.cache.by_state["discarded"].intersection(trial_ids)

    def report(self, trial_id: int, epoch: float, metrics: Answer) -> bool:
        row = self._store.trial(trial_id)
        # A run that was taken for dead leaves the curve to its successor, but its result is wanted if it comes first.
        go_on = self._queue.report(trial_id, epoch, metrics) if self._is_mine(row) else row.state in UNFINISHED
        if go_on:
            self._told_to_stop.discard(trial_id)
        else:
            self._told_to_stop.add(trial_id)
        return go_on

    def finish(self, trial_id: int, answer: Answer | Failure) -> None:
        """Store a trial's answer or failure, unless another run has taken it over and that would lose something."""
        failure = answer if isinstance(answer, Failure) else None
        before = self._store.trial(trial_id)
        cut_short = trial_id in self._told_to_stop
        self._told_to_stop.discard(trial_id)
        if failure and failure.preempted and trial_id not in self._preempted_once:
            self._preempted_once.add(trial_id)
            return self.put_back(trial_id)
        row = None
        if self._is_mine(before) or not (failure or cut_short):
            if failure:
                self._keep_details(before, failure)
            row = self._record(trial_id, answer)
        spool.discard(spool.file_of(self._store.path, self._owner, trial_id))
        if row is None or row.state == "discarded":
            return
        if row.state == "failed":
            self._outages.failed(row, failure or Failure(str(row.reason)))
            self._note_unreported(row)
        else:
            self._outages.succeeded()
        if self._on_finish:
            self._on_finish(with_model(as_trials([row], self._store.home)[0], self._queue.agreement.definition.model))
        elif row.state == "failed":
            log.warning("trial %d failed: %s", trial_id, row.reason)

    def _note_unreported(self, row: TrialRow) -> None:
        """A metric that nothing gives would fail every training, so the first one ends the run."""
        if reason := why_never_reported(row, self._queue.agreement.definition.costs, self._store):
            self._queue.blame_an_outage([row.id])
            self._halt = self._halt or TrainingError(reason)

    def _record(self, trial_id: int, answer: Answer | Failure, seconds: float | None = None) -> TrialRow | None:
        """None if another run's result came first."""
        try:
            if isinstance(answer, Failure):
                return self._queue.fail(trial_id, answer.reason)
            return self._queue.tell(trial_id, answer, seconds)
        except StudyError as error:
            if self._store.trial(trial_id).state not in UNFINISHED:
                return None
            result = "" if isinstance(answer, Failure) else f" (trial {trial_id} gave {shown(answer)})"
            raise StudyError(f"{error}; once that is mended, the same run resumes{result}") from error

    def _keep_details(self, row: TrialRow, failure: Failure) -> None:
        """This write is also how a full disk is told from a bad network, whatever error it gave the training."""
        problem = failure.reason if failure.disk_full else None
        try:
            if self._store.path:
                folder = as_trials([row], self._store.home)[0].folder
                (folder / ERROR_FILE).write_text(f"{failure.reason}\n\n{failure.details}", "utf-8", "backslashreplace")
        except OSError as error:
            problem = str(error)
        if problem:
            raise StudyError(
                f"trial {row.id} could not write to the disk ({problem}); the study is intact, so make room and "
                "run it again"
            )

    def put_back(self, trial_id: int | None = None) -> None:
        """Return one unfinished trial of this run to the queue, or all of them."""
        for row in self._store.trials_in("running"):
            if self._is_mine(row) and trial_id in (None, row.id):
                self._salvage(row)

    def end(self) -> Ending:
        if self._halt:
            raise self._halt
        self._outages.raise_if_any()
        warn_of_lost_leaders(self._store)
        if self._ending == "exhausted":
            log.warning("no untried architecture is left: the search ends after %d trainings", self._store.trainings)
        return self._ending
