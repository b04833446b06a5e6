"""One training of one architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from archscout.errors import StudyError

State: TypeAlias = Literal["queued", "running", "complete", "partial", "failed"]
Metrics: TypeAlias = dict[str, Any]


class Reporter(partial[bool]):
    """A trial's line to its study. It stays behind when the trial is pickled, as for a pool of the user's own."""

    def __reduce__(self) -> Any:
        return type(None), ()


@dataclass
class Trial:
    """A trial is `partial` when it ran a short schedule or was stopped early; only a `complete` one can be the best."""

    id: int
    arch: Any
    seed: int
    """For the training's own random numbers."""
    state: State
    metrics: Metrics = field(default_factory=dict)
    reason: str | None = None
    """Why it failed, or is partial."""
    key: str = field(default="", repr=False)
    """Equal for trials of the same network."""
    repeat: int = field(default=0, repr=False)
    epochs: int | None = field(default=None, repr=False)
    """The schedule asked for, if the study has any."""
    origin: Literal["search", "enqueued", "retrained", "added"] = field(default="search", repr=False)
    curve: list[tuple[int, Metrics]] = field(default_factory=list, repr=False)
    """What `report` was given."""
    stopped_at: int | None = field(default=None, repr=False)
    """The epoch at which `report` last said to stop, unless the training went on."""
    predicted: float | None = field(default=None, repr=False)
    """The first objective, as the strategy expected it before the training."""
    started: float | None = field(default=None, repr=False, compare=False)
    finished: float | None = field(default=None, repr=False, compare=False)
    """Seconds since the Unix epoch."""
    owner: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    """The process that runs it; None for a trial that was asked for by hand."""
    outside: bool = field(default=False, repr=False)
    """Whether the study's present space excludes it."""
    home: Path | None = field(default=None, repr=False, compare=False)
    """The study's folder."""
    reporter: Callable[[int, Any], bool] | None = field(default=None, repr=False, compare=False)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def folder(self) -> Path:
        """A folder for this trial's files, made on first use. A study without a path deletes it when it ends."""
        if self.home is None:
            raise StudyError(f"trial {self.id} belongs to no study, so it has no folder")
        folder = self.home / "trials" / str(self.id)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def report(self, epoch: int, metrics: Metrics | float) -> bool:
        """Record a point of the learning curve, and learn whether to go on training."""
        if self.reporter is None:
            raise StudyError(f"trial {self.id} cannot report; expected a trial from ask or run, in its own process")
        return self.reporter(epoch, metrics)

    def as_dict(self) -> dict[str, Any]:
        """The trial as plain data."""
        return {name: value for name, value in vars(self).items() if name not in ("home", "reporter", "owner")}


@dataclass(eq=False)
class Network(Trial):
    """A network's complete trials taken together: the first of them, with the mean of their metrics."""

    runs: int = 1
    spread: dict[str, float] = field(default_factory=dict)
    """The sample standard deviation of each metric, where there are several runs."""

    __hash__ = Trial.__hash__

    def __eq__(self, other: object) -> bool:
        """A network that was trained once equals its trial."""
        compared = [member.name for member in fields(Trial) if member.compare]
        return isinstance(other, Trial) and all(getattr(self, name) == getattr(other, name) for name in compared)
