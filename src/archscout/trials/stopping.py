"""What ends a search before its budget: a target, its patience, or a request."""

from collections.abc import Mapping
from typing import Literal

from archscout._validation import whole_number
from archscout.errors import OptionError, shown, unknown
from archscout.trial import TrialRow
from archscout.trials.objectives import Goal, Limit, number
from archscout.trials.ranking import Ranking
from archscout.trials.records import ENDED, Records
from archscout.trials.store import StudyStore

type Reason = Literal["stopped", "target", "patience"]
type Target = Mapping[str, float] | float
_REQUESTS = "stops"
"""The file counts the requests to stop, and a run heeds those that come after it began."""


def request_stop(store: StudyStore) -> None:
    with store.writing():
        store.database.put(_REQUESTS, (store.database.get(_REQUESTS) or 0) + 1)


def checked_target(target: object, goal: Goal) -> dict[str, Limit]:
    """By objective, the value to reach. A lone number is for a lone objective."""
    if number(target) is not None and len(goal.objectives) == 1:
        target = {goal.objectives[0]: target}
    if not isinstance(target, Mapping) or not target:
        example = f'{{"{goal.objectives[0]}": 0.95}}'
        raise OptionError(f"target is {shown(target)}; expected values by objective, as in {example}")
    bounds = {}
    for name, value in target.items():
        if name not in goal.objectives:
            raise OptionError(f"the target has an {unknown('objective', name, goal.objectives)}")
        if (bound := number(value)) is None:
            raise OptionError(f"the target for {name} is {shown(value)}; expected a finite number")
        bounds[name] = Limit(bound, is_floor=name in goal.maximize)
    return bounds


class StoppingRule:
    """As a budget does, a target and patience go by the whole study, whichever run trained its trials."""

    def __init__(self, store: StudyStore, target: Target | None = None, patience: int | None = None) -> None:
        store.refresh()
        self._store = store
        self._target = {} if target is None else checked_target(target, store.goal)
        self._patience = None if patience is None else whole_number("patience", patience, 1, 10**12)
        self._requests = store.database.get(_REQUESTS)
        self._forget()

    def _forget(self) -> None:
        self._edition = self._store.edition
        self._changes_seen = 0
        self._on_target: set[str] = set()
        self._next_count = 0
        """How many trials must have ended before the patience can be spent."""

    def reason(self) -> Reason | None:
        """Why the search should choose no further trial, if it should not."""
        return "stopped" if self._store.database.get(_REQUESTS) != self._requests else self.by_results()

    def by_results(self) -> Reason | None:
        if not self._target and not self._patience:
            return None
        store = self._store
        with store.database.lock:
            store.refresh()
            if store.edition != self._edition:
                self._forget()
            if self._target and self._is_on_target():
                return "target"
            return "patience" if self._is_out_of_patience() else None

    def _is_on_target(self) -> bool:
        cache = self._store.cache
        for row in (cache.rows[index] for index in set(cache.changes[self._changes_seen :])):
            if row.state == "complete" and (row.key in self._on_target or self._meets(row.metrics)):
                self._judge_network(row)
        self._changes_seen = len(cache.changes)
        return bool(self._on_target)

    def _meets(self, metrics: Mapping[str, object]) -> bool:
        return all(bound.allows(metrics.get(name)) for name, bound in self._target.items())

    def _judge_network(self, row: TrialRow) -> None:
        """By the mean of its runs, and only within the limits."""
        store = self._store
        leaders = Ranking(store.cache.runs(row.key, row.epochs), store.goal, store.home).leaders
        if leaders and self._meets(leaders[0].metrics):
            self._on_target.add(row.key)
        else:
            self._on_target.discard(row.key)

    def _is_out_of_patience(self) -> bool:
        store = self._store
        ended = sum(len(store.cache.by_state[state]) for state in ENDED)
        if self._patience is None or ended < self._next_count:
            return False
        fruitless = Records(store.cache.rows, store.goal).fruitless(store.settings.full_schedule)
        first_of_this_search = store.database.get("edited_at") or 0
        left = self._patience - sum(trial.id >= first_of_this_search for trial in fruitless)
        self._next_count = ended + left if left > 0 else 0
        return left <= 0
