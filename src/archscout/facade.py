"""The `Study` that users hold: the core, joined to the layers above it."""

from collections.abc import Callable
from typing import Any

from archscout.runners.loop import run_trials
from archscout.study.budget import Budget
from archscout.study.study import StudyCore
from archscout.study.trial import Trial


class Study(StudyCore):
    __doc__ = StudyCore.__doc__

    def run(
        self,
        train: Callable[[Trial], Any],
        budget: int | None = None,
        *,
        epoch_budget: int | None = None,
        time_budget: float | None = None,
        on_finish: Callable[[Trial], None] | None = None,
    ) -> None:
        """Train until the study's total reaches a budget, or no network is left. The same call resumes."""
        run_trials(self, train, Budget(budget, epoch_budget, time_budget), on_finish)
