"""How much a study may spend in all, over every run and every worker."""

import math
import time
from dataclasses import dataclass

from archscout.errors import StudyError, shown
from archscout.spaces.checks import whole_number
from archscout.study.goal import number
from archscout.study.ledger import Ledger
from archscout.study.trial import Trial


@dataclass(frozen=True)
class Budget:
    """No trial starts once any of these is reached. Added and interrupted trials cost nothing."""

    trainings: int | None = None
    epochs: int | None = None
    seconds: float | None = None
    """Wall time during which at least one trial was running."""

    def __post_init__(self) -> None:
        if self.trainings is None and self.epochs is None and self.seconds is None:
            raise StudyError("there is no budget; expected a number of trainings, of epochs or of seconds")
        for name, count in (("the budget", self.trainings), ("the budget of epochs", self.epochs)):
            if count is not None:
                whole_number(name, count, 0, 10**12)
        if self.seconds is not None and (number(self.seconds) is None or self.seconds < 0):
            raise StudyError(f"the budget of time is {shown(self.seconds)}; expected a number of seconds")

    def spent(self, ledger: Ledger) -> bool:
        if self.trainings is not None and trainings(ledger) >= self.trainings:
            return True
        if self.epochs is None and self.seconds is None:
            return False
        started = [trial for trial in ledger.trials if trial.started is not None]
        if self.epochs is not None and epochs_used(started) >= self.epochs:
            return True
        return self.seconds is not None and seconds_used(started) >= self.seconds


def trainings(ledger: Ledger) -> int:
    return len(ledger.trials) - ledger.added - len(ledger.by_state["queued"])


def epochs_used(trials: list[Trial]) -> int:
    """A running trial is charged its whole schedule, so that workers together do not overshoot."""
    longest = max((len(trial.curve) for trial in trials), default=0)
    total = 0
    for trial in trials:
        reported = trial.curve[-1][0] + (trial.curve[0][0] == 0) if trial.curve else 0
        if trial.state == "running":
            total += trial.epochs or longest
        elif trial.state == "failed" or trial.stopped_at is not None:
            total += max(reported, 1)
        elif trial.epochs or reported:
            total += trial.epochs or reported
        else:
            raise StudyError(f"trial {trial.id} has no count of epochs; expected Study(epochs=...) or trial.report")
    return total


def seconds_used(trials: list[Trial]) -> float:
    """A trial that was asked for by hand and never told has no known end, and is left out."""
    total, covered, now = 0.0, -math.inf, time.time()
    for start, end in sorted((t.started, t.finished or now) for t in trials if t.started and (t.finished or t.owner)):
        total, covered = total + max(end - max(start, covered), 0), max(covered, end)
    return total
