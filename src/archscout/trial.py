"""One training of one architecture: as users see it, and as the file holds it. Workers import this, without NumPy."""

import enum
import json
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from archscout._format import as_json, dotted
from archscout._typing import Arch
from archscout.errors import NetworkError, StudyError, shown

if TYPE_CHECKING:
    from torch import nn

type State = Literal["queued", "running", "complete", "partial", "failed", "discarded"]
type Origin = Literal["search", "enqueued", "retrained", "added"]
type Metrics = dict[str, Any]
type Answer = Mapping[str, Any] | float | None
"""What a training gives: its metrics by name, or a number for the first objective."""
type Report = Callable[[float, Answer], bool]

CHECKPOINT = "checkpoint"
RUN_TOKEN = re.compile(r"\d{1,9}-[0-9a-f]{32}")
"""A run's process id and a random part."""
WEIGHTS_FILE = "archscout_model.pt"
"""In a trial's folder, under a name that no user's training would choose."""


@dataclass
class TrialFields:
    """What users' trials and stored rows have in common. `Trial` describes the fields."""

    id: int
    arch: Arch
    seed: int
    state: State
    metrics: Metrics = field(default_factory=dict)
    reason: str | None = None
    key: str = field(default="", repr=False)
    repeat: int = field(default=0, repr=False)
    epochs: int | None = field(default=None, repr=False)
    origin: Origin = field(default="search", repr=False)
    curve: list[tuple[float, Metrics]] = field(default_factory=list, repr=False)
    stopped_at: float | None = field(default=None, repr=False)
    predicted: float | None = field(default=None, repr=False)
    started: float | None = field(default=None, repr=False, compare=False)
    finished: float | None = field(default=None, repr=False, compare=False)
    outside: bool = field(default=False, repr=False)
    continues: int | None = field(default=None, repr=False)
    start_epoch: Any = field(default=0, repr=False)  # A number of the kind that was reported, so `range` takes it.

    def as_dict(self) -> dict[str, Any]:
        """The trial as plain data."""
        return {name: getattr(self, name) for name in _FIELD_NAMES}


_FIELD_NAMES = tuple(member.name for member in fields(TrialFields))
_COMPARED = tuple(member.name for member in fields(TrialFields) if member.compare)


class Mark(enum.IntFlag):
    """What the study remembers of a trial besides its state. The values are stored, so they never change."""

    NONE = 0
    UNJUDGED = 1
    """It was added where the space's rules could not be called. It counts as outside until they are."""
    OUTAGE = 2
    """Its failure may not be the network's fault, so the next run tries it again."""
    OVER_LIMIT = 4
    """It was told to stop for a cost over its limit."""
    IGNORES_STOP = 8
    """It went on reporting after it was told to stop."""
    LACKS_METRIC = 16
    """It trained to its end, and lacks only a cost, a limited metric, or one that became an objective later."""
    HAS_CHECKPOINT = 32
    """It is partial, and left a checkpoint."""
    COUNTED = 64
    """It was started under a budget of trainings, and no other."""
    HAD_FAILED = 256
    """It was a failed trial when it was discarded."""
    DISCARDED_WITH_FILE = 512
    """It was discarded with its whole import, so importing it again brings it back."""
    RETRIED = 1024
    """The user had it queued again. If it fails once more, that is no sign of an outage."""
    AMENDED = 2048
    """Metrics were added to it after it ended."""


@dataclass(frozen=True)
class Owner:
    """The run that has a trial."""

    token: str
    host: str
    lease: float
    redone: Sequence[int] = ()
    """The trials that it took over from a dead run."""

    @property
    def is_well_formed(self) -> bool:
        """The token names files and processes, and comes from a file that anyone could have written."""
        return RUN_TOKEN.fullmatch(str(self.token)) is not None

    @property
    def pid(self) -> int:
        return int(self.token.partition("-")[0])


@dataclass
class TrialRow(TrialFields):
    """A trial as it is stored. A row is replaced and never changed, and never reaches a user."""

    owner: Owner | None = None
    """The run that has it; None for a trial that was asked for by hand."""
    marks: Mark = Mark.NONE


class Builder(Protocol):
    """What a trial needs of its study's `Model`."""

    def build(self, arch: Arch, seed: int) -> "nn.Module": ...

    def save(self, net: "nn.Module", folder: Path) -> None: ...

    def load(self, arch: Arch, folder: Path) -> "nn.Module": ...

    def by_name(self) -> "Builder": ...


@dataclass
class Trial(TrialFields):
    """One training of one architecture. It is a copy: changing it changes nothing in the study.

    Attributes:
        id: its place among the study's trials, from 0.
        arch: the architecture, as plain values.
        seed: for the training's own random numbers.
        state: "queued", "running", "complete", "partial", "failed" or "discarded". A partial trial ran a short
            schedule, was stopped early or lacks a new objective; only a complete one can be the best.
        metrics: what the training gave.
        reason: why it failed, or is partial.
        key: text that is equal for trials of the same network.
        repeat: how many earlier trials that network had at this schedule.
        epochs: the schedule to run, if the study has any.
        origin: "search", "enqueued", "retrained" or "added".
        curve: the pairs of an epoch and its metrics that `report` was given.
        stopped_at: the epoch at which `report` said to stop, unless the training went on.
        predicted: the first objective, as the search expected it before the training.
        started: when it began, in seconds since the Unix epoch.
        finished: when it ended.
        outside: whether the study's present space or rules exclude it.
        continues: the id of the partial trial whose network it takes up again, if any.
        start_epoch: the last epoch of that trial if it left a checkpoint, and otherwise 0.
    """

    _home: Path | None = field(default=None, repr=False, compare=False)
    _report: Report | None = field(default=None, repr=False, compare=False)
    _model: Builder | None = field(default=None, repr=False, compare=False)

    def __hash__(self) -> int:
        return hash(self.id)

    def __getstate__(self) -> dict[str, Any]:
        """The line to the study stays behind when a trial is pickled, as for a pool of the user's own."""
        return vars(self) | {"_report": None, "_model": self._model and self._model.by_name()}

    @property
    def folder(self) -> Path:
        """A folder for this trial's files, made on first use. A study without a path deletes it when it ends."""
        if self._home is None:
            raise StudyError(f"trial {self.id} belongs to no study, so it has no folder")
        folder = trial_folder(self._home, self.id)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def checkpoint(self) -> Path:
        """Where to write a file or a folder from which this training can go on, should the search come back to it."""
        return self.folder / CHECKPOINT

    @property
    def resume_from(self) -> Path | None:
        """The checkpoint from which to go on after `start_epoch`; None for a training from the start."""
        if self._home is None or self.continues is None or not self.start_epoch:
            return None
        return trial_folder(self._home, self.continues) / CHECKPOINT

    @property
    def params(self) -> dict[str, Any]:
        """The architecture as a flat dict of scalars, for loggers: `{"head.width": 32, "layers.0": "conv"}`.

        An architecture that is not made of named parts is under `arch`.
        """
        return _flattened("" if isinstance(self.arch, dict) else "arch", self.arch)

    def report(self, epoch: float, metrics: Answer) -> bool:
        """Record a point of the learning curve, and learn whether to go on training.

        Args:
            epoch: how far the training has come, in epochs, fractions of them, or steps.
            metrics: the metrics by name, or a number for the first objective.

        Returns:
            False if the training should stop now.
        """
        if self._report is None:
            raise StudyError(f"trial {self.id} cannot report; expected a trial from ask or run, in its own process")
        return self._report(epoch, metrics)

    def model(self) -> "nn.Module":
        """A new module for this architecture, whose first weights the trial's seed decides."""
        return self._builder().build(self.arch, self.seed)

    def save(self, net: "nn.Module") -> None:
        """Keep the weights of `net`, the trained module from `model`, for `load` and for exports."""
        self._builder().save(net, self.folder)

    def load(self) -> "nn.Module":
        """The module with its saved weights, on the CPU and in eval mode. Reading the weights runs no code."""
        return self._loaded_from(self.id)

    def _loaded_from(self, trial_id: int) -> "nn.Module":
        builder = self._builder()
        if self._home is None or not self._home.is_dir():
            raise NetworkError(
                f"the study of trial {self.id} has no saved weights; expected its training to call trial.save(net), "
                "and a study without a path to be still in use"
            )
        return builder.load(self.arch, trial_folder(self._home, trial_id))

    def _builder(self) -> Builder:
        if self._model is None:
            raise StudyError(
                f"the study of trial {self.id} declares no model; expected Study(model=Model(build, example)), or "
                "network={...} for a built-in one"
            )
        return self._model


@dataclass(eq=False)
class Network(Trial):
    """A network's complete trials taken together: the first of them, with the mean of their metrics.

    Attributes:
        runs: how many complete trials it has.
        spread: the sample standard deviation of each metric, where there are several runs.
    """

    runs: int = 1
    spread: dict[str, float] = field(default_factory=dict)
    _best_runs: list[int] = field(default_factory=list, repr=False)

    __hash__ = Trial.__hash__

    def __eq__(self, other: object) -> bool:
        """A network that was trained once equals its trial."""
        return isinstance(other, Trial) and all(getattr(self, name) == getattr(other, name) for name in _COMPARED)

    @property
    def trial_with_weights(self) -> int:
        """The id of its best run whose weights are saved, which `load` and exports take; else its own."""
        saved = (
            run for run in self._best_runs if self._home and (trial_folder(self._home, run) / WEIGHTS_FILE).is_file()
        )
        return next(saved, self.id)

    def load(self) -> "nn.Module":
        """As `Trial.load`. A network that was trained several times gets the weights of its best run."""
        return self._loaded_from(self.trial_with_weights)

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"runs": self.runs, "spread": self.spread}


def _flattened(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | list):
        return {name: value}
    flat = {} if value else {name: as_json(value)}
    for own, inner in value.items() if isinstance(value, dict) else enumerate(value):
        flat |= _flattened(dotted(name, own), inner)
    return flat


def trial_folder(home: Path, trial_id: int) -> Path:
    return home / "trials" / str(trial_id)


def copied[T](value: T) -> T:
    """A deep copy, several times faster than `copy.deepcopy`."""
    return pickle.loads(pickle.dumps(value))


def as_trials(rows: Sequence[TrialRow], home: Path, report: Report | None = None) -> list[Trial]:
    """Copies of stored rows, to hand to a user."""
    return [Trial(**copied(row.as_dict()), _home=home, _report=report) for row in rows]


def with_model[AnyTrial: "Trial"](trial: AnyTrial, model: Builder | None) -> AnyTrial:
    trial._model = model
    return trial


def portable(answer: Answer) -> Answer:
    """An answer as plain data, so that reading it needs none of the worker's libraries or devices."""
    if isinstance(answer, Mapping):
        return {str(name): storable(value) for name, value in answer.items()}
    return storable(answer)


def storable(value: Any) -> Any:
    """A value in JSON's types, with NaN and the infinities as numbers; or else a short text."""
    if type(value) in (float, str):
        return value
    try:
        return json.loads(json.dumps(value, default=_unwrap))
    except TypeError, ValueError, RecursionError:
        return shown(value)


def _unwrap(value: Any) -> Any:
    """For the scalars and arrays of NumPy, PyTorch and the like."""
    try:
        return value.item() if hasattr(value, "item") else float(value)
    except ValueError, RuntimeError:
        return value.tolist()
