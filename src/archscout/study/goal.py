"""What a study is after, and how a training's answer is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from archscout.errors import SpaceError, StudyError, shown
from archscout.spaces.checks import plain
from archscout.study.trial import Metrics

MAX_OBJECTIVES = 16


def number(value: Any) -> float | None:
    """A finite number, also from a NumPy or PyTorch scalar; else None."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    try:
        value = value.item() if hasattr(value, "item") else value
        if isinstance(value, str | bytes | bool) or not math.isfinite(value):
            return None
        return int(value) if isinstance(value, Integral) else float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None


def _storable(value: Any) -> Any:
    if (finite := number(value)) is not None:
        return finite
    try:
        return plain(value)
    except SpaceError:
        return shown(value)


def metric_names(argument: str, names: str | Sequence[str] | None) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not all(isinstance(name, str) and name for name in listed):
        raise StudyError(f"{argument} is {shown(names)}; expected a metric's name, or a list of names")
    return list(listed)


@dataclass(frozen=True)
class Goal:
    maximize: list[str]
    minimize: list[str]
    limits: dict[str, float]
    """Upper bounds on metrics."""

    def __post_init__(self) -> None:
        if not 1 <= len(self.objectives) <= MAX_OBJECTIVES or len(set(self.objectives)) < len(self.objectives):
            raise StudyError(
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

    def read(self, answer: Any) -> Metrics:
        """A dict of metrics that can be stored. A lone value is the first objective's."""
        if not isinstance(answer, Mapping):
            answer = {self.objectives[0]: answer}
        return {str(name): _storable(value) for name, value in answer.items()}

    def fault(self, metrics: Metrics, required: Sequence[str]) -> str | None:
        """Why these metrics are no result, if they are not."""
        for name in required:
            if name not in metrics:
                return f"{name} is missing from the metrics {shown(list(metrics))}; expected a number for it"
            if number(metrics[name]) is None:
                return f"{name} is {shown(metrics[name])}; expected a finite number"
        return None

    def allows(self, metrics: Metrics) -> bool:
        """Whether every limit is known to be met."""
        return all((v := number(metrics.get(name))) is not None and v <= bound for name, bound in self.limits.items())
