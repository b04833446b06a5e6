"""What a run and its workers say to each other. Workers import this, so it stays free of NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from archscout.errors import ArchscoutError
from archscout.runners.failures import Failure
from archscout.trial import Answer, Report, Trial, TrialFields, copied

type Train = Callable[[Trial], Answer]


@dataclass(kw_only=True)
class Job(TrialFields):
    """A trial to train."""

    home: Path
    spool_file: Path | None
    """Where to leave the result until it is stored; None for a study in memory."""

    def as_trial(self, report: Report) -> Trial:
        return Trial(**copied(self.as_dict()), _home=self.home, _report=report)


@dataclass(frozen=True)
class Reply:
    """To a `Reported`."""

    go_on: bool
    error: ArchscoutError | None = None


@dataclass(frozen=True)
class Ready:
    """The worker has loaded the training."""


@dataclass(frozen=True)
class Broken:
    """The worker could not load the training."""

    failure: Failure


@dataclass(frozen=True)
class Reported:
    epoch: float
    metrics: Answer


@dataclass(frozen=True)
class Done:
    answer: Answer | Failure


@dataclass(frozen=True)
class Died:
    how: str
    from_outside: bool
    """Whether it was no crash of the training, but a request to end or the loss of its machine."""


type ToWorker = Job | Reply
type FromWorker = Ready | Broken | Reported | Done | Died


class Pool(Protocol):
    """Numbered workers, wherever they run. Each is `Ready` once started, and answers every `send` with one message."""

    def start(self, slot: int) -> None: ...

    def send(self, slot: int, message: ToWorker) -> None: ...

    def receive(self, timeout: float) -> list[tuple[int, FromWorker]]:
        """What has arrived, after waiting up to `timeout` seconds for the first."""

    def stop(self, slots: Iterable[int], *, at_once: bool) -> None:
        """End workers and all they started. Unless `at_once`, they get a moment to exit in good order."""
