"""The trials in memory, kept level with the file, as objects and as the arrays that strategies read."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from archscout.arrays import Array
from archscout.spaces import Space
from archscout.strategies.protocol import COMPLETE, FAILED, PARTIAL, PENDING, History
from archscout.study.goal import Goal, number
from archscout.study.storage import Storage
from archscout.study.trial import Trial

_STATUS = {"queued": PENDING, "running": PENDING, "complete": COMPLETE, "partial": PARTIAL, "failed": FAILED}


def signed_curve(trial: Trial, goal: Goal) -> dict[int, float]:
    """The first objective by epoch, higher being better. A result that came well after the last report ends it."""
    points = trial.curve
    if points and trial.state == "complete" and trial.epochs and points[-1][0] + 1 < trial.epochs:
        points = [*points, (trial.epochs, trial.metrics)]
    name, sign = goal.objectives[0], goal.signs[0]
    return {epoch: sign * value for epoch, metrics in points if (value := number(metrics.get(name))) is not None}


class Ledger:
    """Each refresh reads only what has changed, so that a long study is no slower per trial than a short one."""

    def __init__(self, storage: Storage, goal: Goal, home: Path) -> None:
        self._storage, self._goal, self._home = storage, goal, home
        self.trials: list[Trial] = []
        self.by_state: dict[str, set[int]] = defaultdict(set)
        self.by_key: dict[str, list[int]] = defaultdict(list)
        self.added = 0
        self.curves: list[dict[int, float]] = []
        self._revision = 0
        self._stale: set[int] = set()
        self._columns: dict[str, Array] = {}

    def refresh(self) -> None:
        with self._storage.lock:
            changed, revision = self._storage.changed_since(self._revision)
            for trial in changed:
                trial.home = self._home
                if trial.id == len(self.trials):
                    self.trials.append(trial)
                    self.curves.append({})
                    self.by_key[trial.key].append(trial.id)
                    self.added += trial.origin == "added"
                self.by_state[self.trials[trial.id].state].discard(trial.id)
                self.by_state[trial.state].add(trial.id)
                self.trials[trial.id], self.curves[trial.id] = trial, signed_curve(trial, self._goal)
                self._stale.add(trial.id)
            self._revision = revision

    def in_state(self, *states: str) -> list[Trial]:
        return [self.trials[index] for index in sorted(index for state in states for index in self.by_state[state])]

    def history(self, space: Space, limited: Sequence[str], **context: Any) -> History:
        """The trials that the space can still express."""
        if self._stale or not self._columns:
            self._update_columns(space, limited)
        rows = np.flatnonzero(self._columns["known"])
        whole = len(rows) == len(self.trials)
        columns: dict[str, Any] = {
            name: c if whole else c[rows] for name, c in self._columns.items() if name != "known"
        }
        return History(**columns, curves=list(self.curves) if whole else [self.curves[row] for row in rows], **context)

    def _update_columns(self, space: Space, limited: Sequence[str]) -> None:
        rows = sorted(self._stale)
        trials = [self.trials[row] for row in rows]
        old = len(self._columns.get("known", ()))
        new = [trial for trial in trials if trial.id >= old]

        def table(names: Sequence[str]) -> Array:
            values = [[number(t.metrics.get(name)) if t.state != "failed" else None for name in names] for t in trials]
            return np.array(values, float).reshape(len(trials), len(names))

        columns = dict(self._columns)
        if new or not columns:
            codes, faults = space.encode_known([trial.arch for trial in new], strict=False)
            known, keys = ~np.isin(np.arange(len(new)), list(faults)), np.zeros(len(new), np.uint64)
            keys[known] = space.keys(codes[known])
            for name, values in {"codes": codes, "keys": keys, "known": known}.items():
                columns[name] = np.concatenate([columns.get(name, values[:0]), values])
        for name, values in {
            "status": np.array([_STATUS[trial.state] for trial in trials], int),
            "epochs": np.array([trial.epochs or 0 for trial in trials], int),
            "scores": table(self._goal.objectives) * self._goal.signs,
            "measured": table(limited),
        }.items():
            columns[name] = np.concatenate([columns.get(name, values[:0]), values[: len(new)]])
            columns[name][rows] = values
        self._columns, self._stale = columns, set()
