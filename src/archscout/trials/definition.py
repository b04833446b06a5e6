"""What one process searches by: the study's space and settings, as live objects."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from archscout.errors import StudyError
from archscout.networks.model import BuiltInModel, Model, SavedModel
from archscout.spaces import Space
from archscout.strategies.protocol import Strategy
from archscout.strategies.registry import make_strategy
from archscout.trials.constraints import ComputedCosts
from archscout.trials.hints import Hints
from archscout.trials.history import HistoryTable
from archscout.trials.measurements import Measurements
from archscout.trials.measurers import COMPUTABLE, MeasureFunction, Measurer
from archscout.trials.model_settings import is_same_model
from archscout.trials.screening.screen import Screen
from archscout.trials.settings import Settings
from archscout.trials.store import StudyStore

_BUILT_IN_CHECKS = 64
"""Enough networks to meet every operation. One that has no definition is a mistake, and not the search's to avoid."""


@dataclass
class Definition:
    """The space and the settings as live objects. Those that are not given are made from the settings, on use."""

    space: Space
    settings: Settings
    given_strategy: Strategy | None = None
    given_hints: Hints | None = None
    given_measure: MeasureFunction | None = None
    given_model: Model | None = None
    measurements: Measurements = field(default_factory=Measurements)

    @classmethod
    def for_reading(cls, space: Space, store: StudyStore) -> Definition:
        """With what the study has measured and checked, but without changing its definition."""
        definition = cls(space, store.settings)
        definition.measurements.attach(store.database)
        if store.settings.limits:
            definition.measurements.compare_code(definition.measurers)
        definition.screen.follow(store.database, store.edition)
        return definition

    def under(self, settings: Settings, space: Space | None = None) -> Definition:
        """With other settings. Given objects stay for as long as the settings still describe them."""
        if settings == self.settings and space is None:
            return self
        strategy = self.given_strategy if settings.strategy == self.settings.strategy else None
        hints = self.given_hints if settings.hints == self.settings.hints else None
        measure = self.given_measure if settings.measure == self.settings.measure else None
        is_current = self.given_model and is_same_model(self.given_model.spec(), settings.model)
        model = self.given_model if is_current else None
        return Definition(space or self.space, settings, strategy, hints, measure, model, self.measurements)

    @cached_property
    def strategy(self) -> Strategy:
        if self.given_strategy is not None:
            return self.given_strategy
        if isinstance(saved := self.settings.strategy, dict) and "object" in saved:
            raise StudyError(
                f"the study's strategy was a {saved['object']} object, which is not saved; expected it to be given "
                "again, as in Study(space, ..., strategy=..., path=...)"
            )
        return make_strategy(saved)

    @cached_property
    def model(self) -> Model | None:
        """The user's own, or else the built-in one that is declared."""
        if self.settings.model is not None:
            return self.given_model or SavedModel(self.settings.model)
        network = self.settings.declared_network
        return None if network is None else BuiltInModel(self.space, network, self.settings.network_runtime)

    @cached_property
    def hints(self) -> Hints | None:
        if not self.settings.hints:
            return None
        hints = self.given_hints or Hints(self.space, self.settings.hints)
        hints.build_with(self.settings.declared_network)
        return hints

    @cached_property
    def measurers(self) -> list[Measurer]:
        """Where two give the same metric, the earlier one counts."""
        measurers: list[Measurer] = []
        if self.settings.measure:
            measurers.append(self.given_measure or MeasureFunction(self.settings.measure))
        if self.model:
            measurers.append(self.model)
        return measurers

    @cached_property
    def costs(self) -> ComputedCosts:
        return ComputedCosts(self.space, self.settings.goal, self.measurers, self.measurements)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.space, self.costs, self.measurements)

    def require_feasible(self) -> None:
        """Refuse a rule or a limit that nothing meets, and options with which a built-in network cannot be made."""
        for measurer, names in self.costs.stages:
            if measurer.metrics and self.settings.model is None and names[0] in COMPUTABLE:
                for arch in self.space.decode(self.space.sample(_BUILT_IN_CHECKS, np.random.default_rng(0))):
                    measurer.measure(arch, names)
        self.screen.require_feasible(self.settings.seed)

    @cached_property
    def table(self) -> HistoryTable:
        return HistoryTable(self.space, self.settings.goal, self.costs.reported_limits, self.settings.budget_metric)
