"""The one loop that joins a study to whatever runs its trials."""

from collections.abc import Callable
from typing import Any

from archscout.errors import Exhausted
from archscout.study.budget import Budget
from archscout.study.study import StudyCore
from archscout.study.trial import Trial


def run_trials(
    study: StudyCore, train: Callable[[Trial], Any], budget: Budget, on_finish: Callable[[Trial], None] | None = None
) -> None:
    while True:
        try:
            trial = study.claim(budget, None)
        except Exhausted:
            return
        if trial is None:
            return
        try:
            answer = train(trial)
        except Exception as error:
            finished = study.fail(trial, error)
        except BaseException:
            study.release(trial)
            raise
        else:
            finished = study.tell(trial, answer)
        if on_finish:
            on_finish(finished)
