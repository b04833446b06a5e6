"""What the loop needs of a set of workers, wherever they run."""

import io
import pickle
import sys
from collections.abc import Iterable
from typing import Any, Literal, Protocol, TypeAlias

from archscout.runners.outcome import Train, TrainingError

Message: TypeAlias = tuple[Literal["ready", "broken", "report", "done", "died", "lost"], Any]
"""`died` is a crash of the training's process. `lost` is an end from outside, such as that of its machine."""


class Pool(Protocol):
    """Numbered workers. Each says `ready` once started, and then answers every `send` with one message."""

    def start(self, slot: int) -> None: ...

    def send(self, slot: int, message: Any) -> None:
        """A trial to run, or the reply to a report."""

    def receive(self, timeout: float) -> list[tuple[int, Message]]:
        """What has arrived, after waiting up to `timeout` seconds for the first."""

    def stop(self, slots: Iterable[int], *, at_once: bool) -> None:
        """End workers and all they started. Unless `at_once`, they get a moment to exit in good order."""


def pack(train: Train) -> bytes:
    """All that a fresh process needs to train. A script's or notebook's functions go by value, so none is run again."""
    import cloudpickle

    packed = io.BytesIO()
    pickle.dump((sys.path, sys.argv), packed)
    custom = sys.modules.get("archscout.networks.custom")
    try:
        cloudpickle.dump(custom.REGISTERED if custom else {}, packed)
        cloudpickle.dump(train, packed)
    except Exception as error:
        raise TrainingError(
            f"the training function cannot be sent to a worker ({error}); expected it to open its files, locks and "
            "connections itself, and not to use the study"
        ) from error
    return packed.getvalue()


def unpack(packed: Any) -> Train:
    """The inverse of `pack`, from a file. It is the run's own, made moments ago, and so is safe to unpickle."""
    sys.path[:], sys.argv[:] = pickle.load(packed)
    if operations := pickle.load(packed):
        from archscout.networks.custom import REGISTERED

        REGISTERED.update(operations)
    return pickle.load(packed)
