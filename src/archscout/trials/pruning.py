"""Asking the model of learning curves whether a running trial is worth finishing."""

from collections.abc import Callable

from archscout.strategies.bayesian.pruning import Pruner
from archscout.strategies.bayesian.search import default_search
from archscout.strategies.protocol import History
from archscout.trial import Mark, TrialRow
from archscout.trials.cache import signed_curve
from archscout.trials.definition import Definition
from archscout.trials.early_stopping import score_to_beat
from archscout.trials.store import StudyStore


class Pruning:
    """`history` takes a definition, and whether the budget counts trainings."""

    def __init__(self, store: StudyStore, history: Callable[[Definition, bool], History]) -> None:
        self._store = store
        self._history = history
        self._fitted: tuple[object, Pruner] | None = None

    def is_hopeless(self, trial: TrialRow, definition: Definition, again: bool) -> bool:
        """`again` is for a trial whose last report was answered with a stop."""
        goal = definition.settings.goal
        curve = signed_curve(trial, goal)
        if trial.epochs != definition.settings.full_schedule or trial.curve[-1][0] not in curve:
            return False
        pruner = self._pruner(definition, Mark.COUNTED in trial.marks)
        row = definition.table.row_of(trial.id)
        if row is None or not (reached := pruner.stage_of(row, curve, again)):
            return False
        costs = definition.costs.of(trial.arch) if len(goal.objectives) > 1 else {}
        to_beat = score_to_beat(trial, costs, self._store.cache, goal)
        return to_beat is not None and pruner.should_stop(row, curve, *reached, to_beat)

    def _pruner(self, definition: Definition, counted: bool) -> Pruner:
        """It is fitted anew only when a trial has changed its state, or the study its definition."""
        states = {state: len(ids) for state, ids in self._store.cache.by_state.items() if ids}
        moment = self._store.edition, counted, states
        if self._fitted is None or self._fitted[0] != moment:
            strategy = definition.given_strategy
            if strategy is None and definition.settings.strategy == "default":
                strategy = default_search()
            self._fitted = moment, Pruner(definition.space, self._history(definition, counted), strategy)
        return self._fitted[1]
