"""What a study is after: its objectives and its limits. Also how a training's answer is read."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from archscout.errors import OptionError, shown
from archscout.trial import Answer, Metrics, storable

MAX_OBJECTIVES = 16

type Limits = dict[str, float | str]
"""By metric: a ceiling as a number or as "<=4", or a floor as ">=0.9"."""

_COMPARISON = re.compile(r"\s*(<=|>=|≤|≥)(.*)")


def number(value: Any) -> float | None:
    """A finite number, also from a NumPy or PyTorch scalar; else None."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    try:
        value = value.item() if hasattr(value, "item") else value
        if isinstance(value, str | bytes | bool) or not math.isfinite(value):
            return None
        return int(value) if isinstance(value, Integral) else float(value)
    except TypeError, ValueError, RuntimeError, OverflowError:
        return None


def metric_names(argument: str, names: str | Sequence[str] | None) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not all(isinstance(name, str) and name for name in listed):
        raise OptionError(f"{argument} is {shown(names)}; expected a metric's name, or a list of names")
    return list(listed)


@dataclass(frozen=True)
class Limit:
    """A ceiling or a floor on a metric. A value on the bound meets it."""

    bound: float
    is_floor: bool = False

    @classmethod
    def read(cls, name: str, given: object) -> Self:
        if (bound := number(given)) is not None:
            return cls(bound)
        if isinstance(given, str) and (comparison := _COMPARISON.fullmatch(given)):
            try:
                bound = number(float(comparison[2]))
            except ValueError:
                bound = None
            if bound is not None:
                return cls(bound, is_floor=comparison[1] in (">=", "≥"))
        raise OptionError(
            f'the limit on {name} is {shown(given)}; expected a ceiling, as 4.0 or "<=4", or a floor, as ">=0.9"'
        )

    @property
    def sign(self) -> int:
        """What to multiply the metric and the bound by, so that the limit is a ceiling."""
        return -1 if self.is_floor else 1

    def allows(self, value: object) -> bool:
        known = number(value)
        return known is not None and self.sign * known <= self.sign * self.bound

    def __str__(self) -> str:
        return f"at {'least' if self.is_floor else 'most'} {self.bound:,.10g}"


def checked_limits(limits: object, maximize: Sequence[str]) -> Limits:
    if not isinstance(limits, Mapping) or not all(isinstance(name, str) for name in limits):
        raise OptionError(f'limits is {shown(limits)}; expected bounds by metric, as in {{"latency": 4.0}}')
    checked: Limits = {}
    for name, given in limits.items():
        bound = Limit.read(name, given).bound
        if name in maximize and not isinstance(given, str):
            raise OptionError(
                f"the limit {bound:g} on {name}, which is maximised, would be a ceiling; expected a floor, as in "
                f'{{"{name}": ">={bound:g}"}}, or "<={bound:g}" if a ceiling is meant'
            )
        checked[name] = given if isinstance(given, str) else bound
    return checked


@dataclass(frozen=True)
class Goal:
    maximize: list[str]
    minimize: list[str]
    limits: Limits

    def __post_init__(self) -> None:
        if not 1 <= len(self.objectives) <= MAX_OBJECTIVES or len(set(self.objectives)) < len(self.objectives):
            raise OptionError(
                f"the objectives are {shown(self.objectives)}; expected 1 to {MAX_OBJECTIVES} different metrics, "
                'as in maximize="accuracy"'
            )

    @cached_property
    def objectives(self) -> list[str]:
        return [*self.maximize, *self.minimize]

    @cached_property
    def signs(self) -> list[int]:
        """What to multiply each objective by so that higher is better."""
        return [1] * len(self.maximize) + [-1] * len(self.minimize)

    @cached_property
    def constraints(self) -> dict[str, Limit]:
        return {name: Limit.read(name, given) for name, given in self.limits.items()}

    @property
    def limits_in_words(self) -> str:
        return " and ".join(f"{name} {limit}" for name, limit in self.constraints.items())

    def read(self, answer: Answer) -> Metrics:
        """A dict of metrics that can be stored. A lone value is the first objective's."""
        if not isinstance(answer, Mapping):
            answer = {self.objectives[0]: answer}
        return {str(name): storable(value) for name, value in answer.items()}

    @property
    def objectives_in_words(self) -> str:
        return ", ".join([*(f"maximize {n}" for n in self.maximize), *(f"minimize {n}" for n in self.minimize)])

    def has_objectives(self, metrics: Metrics) -> bool:
        return all(number(metrics.get(name)) is not None for name in self.objectives)

    def allows(self, metrics: Metrics) -> bool:
        """Whether every limit is known to be met."""
        return all(limit.allows(metrics.get(name)) for name, limit in self.constraints.items())
