"""A study's saved settings: checking what the user gives, and squaring it with what the file holds."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from archscout.errors import StudyError, shown
from archscout.spaces.checks import plain, whole_number
from archscout.spaces.spec import conflict
from archscout.study.goal import Goal, number

MAX_EPOCHS = 10**9


@dataclass(frozen=True)
class Settings:
    """Plain data only. The space and the earlier studies' results can be large, and are stored apart."""

    maximize: list[str] = field(default_factory=list)
    minimize: list[str] = field(default_factory=list)
    strategy: Any = "default"
    seed: int = field(default_factory=lambda: secrets.randbits(32))
    limits: dict[str, float] = field(default_factory=dict)
    epochs: list[int] = field(default_factory=list)
    early_stopping: bool = True
    hints: dict[str, dict[str, str]] = field(default_factory=dict)
    network: dict[str, Any] = field(default_factory=dict)
    task: str | None = None

    @property
    def goal(self) -> Goal:
        return Goal(self.maximize, self.minimize, self.limits)


def checked_limits(limits: Any) -> dict[str, float]:
    if isinstance(limits, Mapping):
        bounds = {name: bound for name, value in limits.items() if (bound := number(value)) is not None}
        if len(bounds) == len(limits) and all(isinstance(name, str) for name in bounds):
            return bounds
    raise StudyError(f'limits is {shown(limits)}; expected upper bounds by metric, as in {{"latency": 4.0}}')


def checked_network(options: Any) -> dict[str, Any]:
    """Checked before they are saved, since a folder with other options is another study."""
    if not isinstance(options, Mapping):
        raise StudyError(f'network is {shown(options)}; expected the options of build, as in {{"classes": 100}}')
    if given := plain(dict(options)):
        from archscout.networks.options import OPTIONS, settled

        settled(given, [], OPTIONS, {})
    return given


def checked_schedules(epochs: int | Sequence[int]) -> list[int]:
    listed = epochs if isinstance(epochs, Sequence) else [epochs]
    return sorted({whole_number("epochs", count, 1, MAX_EPOCHS) for count in listed})


def difference(old: Settings, new: Settings, old_space: dict[str, Any], new_space: dict[str, Any]) -> str | None:
    """Why results under the old settings cannot be compared with results under the new, if they cannot."""
    for name in ("task", "maximize", "minimize"):
        if getattr(old, name) != getattr(new, name):
            return f"its {name} is {shown(getattr(old, name))}, not {shown(getattr(new, name))}"
    if old.network and old.network != new.network:
        return f"its network options are {shown(old.network)}, not {shown(new.network)}"
    if old.epochs[-1:] != new.epochs[-1:]:
        return f"its full schedule is {max(old.epochs, default=None)} epochs, not {max(new.epochs, default=None)}"
    return conflict(old_space, new_space, "its space")
