"""What the loop needs of a set of workers, wherever they run."""

from collections.abc import Iterable
from typing import Any, Literal, Protocol, TypeAlias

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
