"""A study as a record: its file, its settings, and what can be read from its trials."""

import copy
import shutil
import tempfile
import uuid
import weakref
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from archscout.errors import StudyError, shown
from archscout.spaces import Space
from archscout.spaces.spec import from_spec
from archscout.study import ranking
from archscout.study.budget import Budget, trainings
from archscout.study.ledger import Ledger
from archscout.study.settings import Settings, difference
from archscout.study.storage import FILE_NAME, Storage
from archscout.study.trial import Network, Trial


def folder_of(path: str | PathLike[str]) -> Path:
    """Absolute, since a training may change the working directory."""
    folder = Path(path).expanduser().absolute()
    return folder.parent if folder.name == FILE_NAME and folder.is_file() else folder


def saved_settings(folder: Path | None) -> Settings:
    """Those of the study in this folder, or the defaults if there is none."""
    if folder is None or not (folder / FILE_NAME).is_file():
        return Settings()
    with closing(Storage(folder, create=True)) as storage:
        return Settings() if storage.is_new() else Settings(**storage.get("settings"))


class Record:
    path: Path | None
    settings: Settings

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        """Open a saved study with its own space and settings. Opening writes nothing and imports none of its rules."""
        study = cls.__new__(cls)
        study.path = folder_of(path)
        study._storage = Storage(study.path, create=False)
        study.settings = Settings(**study._storage.get("settings"))
        study._begin()
        return study

    def _create_or_reopen(self, space: Space, given: dict[str, Any], sources: list[Any] | None) -> None:
        """What is not `given` stays as it was saved."""
        self.space = space
        self._storage = storage = Storage(self.path, create=True)
        spec = space.spec() if self.path else {}
        with storage.transaction():
            if storage.is_new():
                storage.create()
                self.settings = saved = Settings(**given)
                edited = True
            else:
                saved, old_spec = Settings(**storage.get("settings")), storage.get("space")
                self.settings, edited = replace(saved, **given), old_spec != spec
                if reason := difference(saved, self.settings, old_spec, spec):
                    raise StudyError(f"{self.path} holds another study: {reason}; expected the same, or a new folder")
            self._begin()
            if edited:
                storage.put("space", spec)
                self._mark_outsiders()
            if sources is not None:
                storage.put("sources", sources)
            if edited or replace(self.settings, seed=saved.seed) != saved:
                storage.put("settings", asdict(replace(self.settings, seed=saved.seed)))
                storage.put("memory", {})
        self._begin()

    def _begin(self) -> None:
        self.goal = self.settings.goal
        home = self.path or Path(tempfile.gettempdir(), f"archscout-{uuid.uuid4().hex}")
        if not self.path:
            weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
        weakref.finalize(self, self._storage.close)
        self._ledger = Ledger(self._storage, self.goal, home)

    def _mark_outsiders(self) -> None:
        """After an edit of the space: every trial stays, and knows whether the space still includes it."""
        if not (trials := self.trials):
            return
        codes, faults = self.space.encode_known([trial.arch for trial in trials], strict=False)
        rows = np.setdiff1d(np.arange(len(trials)), list(faults))
        known = dict(
            zip(rows, zip(self.space.keys(codes[rows]), self.space.valid(codes[rows]), strict=True), strict=True)
        )
        # Describing an operation can make two networks one. No row may meet another's old place on the way.
        self._storage.write([replace(trial, repeat=-1 - trial.id) for trial in trials])
        runs = Counter[tuple[str, int | None]]()
        for trial in trials:
            key, inside = known.get(trial.id, (int(trial.key, 16), False))
            trial.key, trial.outside = f"{key:016x}", not inside
            trial.repeat = runs[trial.key, trial.epochs]
            runs[trial.key, trial.epochs] += 1
        self._storage.write(trials)

    @cached_property
    def space(self) -> Space:
        return from_spec(self.space_spec)

    @property
    def space_spec(self) -> dict[str, Any]:
        """The space as plain data. Unlike `space`, it never needs a rule."""
        return self._storage.get("space") if self.path else self.space.spec()

    @property
    def trials(self) -> list[Trial]:
        """Every trial, by id."""
        self._ledger.refresh()
        return list(self._ledger.trials)

    def trials_in(self, *states: str) -> list[Trial]:
        """The trials in any of these states, by id."""
        self._ledger.refresh()
        return self._ledger.in_state(*states)

    @property
    def trainings(self) -> int:
        """How many trials count against the budget."""
        self._ledger.refresh()
        return trainings(self._ledger)

    def spent(self, budget: Budget) -> bool:
        self._ledger.refresh()
        return budget.spent(self._ledger)

    def trial(self, which: Trial | int) -> Trial:
        """A trial as it stands now."""
        self._ledger.refresh()
        index, trials = which.id if isinstance(which, Trial) else which, self._ledger.trials
        if not isinstance(index, int | np.integer) or not 0 <= index < len(trials):
            expected = f"a trial or an id from 0 to {len(trials) - 1}" if trials else "one from ask; it has none yet"
            raise StudyError(f"the study has no trial {shown(index)}; expected {expected}")
        if isinstance(which, Trial) and (which.seed, which.key) != (trials[index].seed, trials[index].key):
            raise StudyError(f"trial {index} is from another study; expected one of this study's")
        return trials[index]

    @property
    def leaders(self) -> list[Network]:
        """The networks with a complete result that meets every limit, best first, each once."""
        return ranking.leaders(self.trials_in("complete"), self.goal)

    @property
    def pareto_front(self) -> list[Network]:
        """The leaders that no other beats in every objective."""
        return copy.deepcopy(ranking.pareto_front(self.leaders, self.goal))

    @property
    def best(self) -> Network:
        """The best network that meets every limit. If it was trained more than once, its metrics are the means."""
        if len(self.goal.objectives) > 1:
            names = " and ".join(self.goal.objectives)
            raise StudyError(f"no one trial is best in {names}; see study.pareto_front for the trade-offs")
        if leaders := self.leaders:
            return copy.deepcopy(leaders[0])  # People edit it, to try a variant.
        if complete := self.trials_in("complete"):
            inside = any(not trial.outside for trial in complete)
            fault = f"meets the limits {self.goal.limits}" if inside else "lies inside the space and passes its rules"
            raise StudyError(f"none of the {len(complete)} complete trials {fault}")
        failures = self.trials_in("failed")
        why = f"; {len(failures)} failed, such as trial {failures[0].id}: {failures[0].reason}" if failures else " yet"
        raise StudyError(f"there is no best trial, since none is complete{why}")

    def __repr__(self) -> str:
        place = f" in {self.path}" if self.path else ""
        return f"<Study of {', '.join(self.goal.objectives)}{place}, trials: {len(self.trials)}>"
