"""Keeping one process's definition of a study in agreement with the file, and so with other processes.

The file says of each trial whether it is outside the space. Rules are code, which can change under the same name, so
whoever gives the study its rules judges every trial again. Any change begins a new edition of the study. A process
that then finds other settings follows them; one that finds another space, or other verdicts, proposes no more.
"""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from archscout._arrays import Codes, Mask
from archscout._typing import Spec
from archscout.errors import LostClass, LostFunction, OutdatedStudy
from archscout.spaces.spec import from_spec
from archscout.trial import Mark
from archscout.trials.definition import Definition
from archscout.trials.redefinition import Redefinition, apply_verdicts
from archscout.trials.settings import Settings, edited
from archscout.trials.store import StudyStore
from archscout.trials.verdicts import disputes, judge

_PROBES = 64
"""Rules are told apart by their answers for this many fixed architectures, and for the study's trials."""

log = logging.getLogger("archscout")


class Agreement:
    """Keeps a process's `definition` in line with its store."""

    def __init__(self, store: StudyStore, definition: Definition | None = None) -> None:
        self._store = store
        self._owns_space = definition is not None
        """Whether the space is this process's own. That of an opened study is the file's, until a rule is called."""
        self._spec: Spec = {}
        if store.path:
            self._spec = store.space_spec if definition is None else definition.space.spec()
        self._space = from_spec(self._spec) if definition is None else definition.space
        self.definition = definition or Definition(self._space, store.settings)
        self.definition.measurements.attach(store.database)
        self.edition = store.edition
        self._checked_edition = store.edition
        self.known_goal = self.definition.settings.goal
        """The goal that this process's training was written for. A lone number is its first objective."""
        self._opening = 0
        """Its number among those who gave the study its rules. The latest judges the others' trials."""
        self._judged = 0
        """How many trials it has judged."""

    @cached_property
    def _probe(self) -> str | None:
        if not self._spec or not self._space.has_rules:
            return None
        sample = self._space.without_restrictions().sample(_PROBES, np.random.default_rng(0))
        return np.packbits(self._space.valid(sample)).tobytes().hex()

    def define(
        self, changes: Mapping[str, Any], sources: list[Any] | None = None, defaults: Mapping[str, Any] | None = None
    ) -> None:
        """Make this process's space, and the saved settings with these changes, the study's.

        `defaults` has, for each part that the space has gained, the value that the earlier trials had.
        """
        store = self._store
        change = Redefinition(store, self._space, self._spec, defaults)
        with store.database.lock:
            while True:
                store.refresh()
                earlier = store.goal
                wanted = self.definition.under(edited(store.settings, changes, store.cache.has_results))
                definition = change.prepare(wanted, lambda: self._probe, sources)
                if change.commit(definition):
                    break
        self.definition = definition
        self._owns_space = True
        self.known_goal = goal = definition.settings.goal
        if goal.objectives_in_words != earlier.objectives_in_words:
            log.warning(
                "the study's goal was to %s, and is now to %s", earlier.objectives_in_words, goal.objectives_in_words
            )
        self._opening = change.opening
        self._judged = len(change.verdicts)
        self.edition = self._checked_edition = change.edition

    def as_the_training_knows(self, settings: Settings, reported: Collection[str] = ()) -> Settings:
        """A training cannot be blamed for not reporting a metric that another process has since put in the goal."""
        known = self.known_goal
        if settings.goal == known:
            return settings
        expected = {*known.objectives, *reported}
        maximize = [name for name in settings.maximize if name in expected]
        minimize = [name for name in settings.minimize if name in expected]
        if not maximize and not minimize:
            maximize = known.objectives[:1]
        limits = {name: bound for name, bound in settings.limits.items() if name in known.limits}
        return replace(settings, maximize=maximize, minimize=minimize, limits=limits)

    def inside(self, codes: Codes) -> Mask | None:
        """Which architectures the study's space includes; None if that takes rules that this process does not have."""
        try:
            return self.require_current().space.accepting().valid(codes)
        except LostClass, LostFunction, OutdatedStudy:
            space = self.definition.space
            return None if space.has_rules else space.accepting().valid(codes)

    def follow(self) -> Definition:
        """Take on what other processes have changed. It calls none of the user's code."""
        store = self._store
        store.refresh()
        if store.edition != self.edition:
            self.edition = store.edition
            spec = store.space_spec if store.path else {}
            if spec != self._spec and not self._owns_space:
                self._spec, self._space = spec, from_spec(spec)
            if not self._owns_space:
                self.known_goal = store.goal
            space = self._space if spec == self._spec else from_spec(spec)
            self.definition = self.definition.under(store.settings, None if space is self.definition.space else space)
            if self.definition.measurements.follow():
                self.definition = replace(self.definition)
        return self.definition

    def require_current(self) -> Definition:
        """As `follow`, for choosing what to train: an error unless this process's space and rules are the study's."""
        self.follow()
        if not self._owns_space:
            self._checked_edition = self.edition
            with suppress(LostClass, LostFunction):  # Queued trials can still be trained; proposing says what is lost.
                if self._probe is not None or self.definition.measurers:  # Their code may have been edited.
                    self.define({})
                self._owns_space = True
        if reason := self._outdated():
            raise OutdatedStudy(
                f"another process has changed this study's {reason}; its results are kept, and it goes on once it is "
                "opened again"
            )
        self.judge_newcomers()
        return self.definition

    def _unreported_objective(self) -> str | None:
        """One that another process has added, and that the latest training did not give."""
        new = [name for name in self.definition.settings.goal.objectives if name not in self.known_goal.objectives]
        if not new:
            return None
        ended = self._store.cache.in_state("complete", "partial")
        trained = [row for row in ended if row.finished and row.stopped_at is None]
        latest = max(trained, key=lambda row: row.finished or 0, default=None)
        given = () if latest is None else (*latest.metrics, *self.definition.costs.names)
        return next((name for name in new if name not in given), None) if latest else None

    def _outdated(self) -> str | None:
        if unreported := self._unreported_objective():
            return f"objectives to include {unreported}, which this training has not reported"
        if self._checked_edition == self.edition:
            return None
        store = self._store
        if self.definition.space is not self._space:
            return "space"
        if self.definition.measurements.is_outdated:
            return "measurements"
        if self._probe is not None:
            rows = store.cache.rows
            disputed = any(disputes(rows[index], verdict) for index, verdict in judge(rows, self._space).items())
            if disputed or self._probe != store.database.get("probe"):
                return "rules"
        reported = set(self.known_goal.limits).union(*(row.metrics for row in store.cache.in_state("complete")[-1:]))
        if unknown := self.definition.costs.reported_limits.keys() - reported:
            return f"limits to include {min(unknown)}, which this training has not reported"
        self._checked_edition = self.edition
        return None

    def judge_newcomers(self) -> None:
        """Judge the trials that have come since the last call, unless another process has newer rules."""
        store = self._store
        with store.database.lock:
            self.follow()
            if not self._opening or self._judged == len(store.cache.rows) or self.definition.space is not self._space:
                return
            rows = store.cache.rows[self._judged :]
            if store.database.get("opening") != self._opening:
                rows = [row for row in rows if Mark.UNJUDGED in row.marks and self._checked_edition == self.edition]
            edition, judged = self.edition, len(store.cache.rows)
            verdicts = judge(rows, self._space)
            if any(Mark.UNJUDGED in row.marks or disputes(row, verdicts[row.id]) for row in rows):
                with store.writing() as changed:
                    if store.edition != edition:
                        return
                    if apply_verdicts(store, verdicts, {}, changed):
                        store.begin_edition()
            self._judged = judged
            self.follow()
