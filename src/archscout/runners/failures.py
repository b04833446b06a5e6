"""How a training failed. Workers import this, so it stays free of NumPy."""

import errno
import signal
import subprocess
import traceback
from dataclasses import dataclass

from archscout.errors import TrainingError

_REQUESTS_TO_END = [known for known in signal.Signals if known.name in ("SIGTERM", "SIGINT", "SIGHUP")]


class Preempted(TrainingError):
    """The training's program was ended from outside."""


@dataclass(frozen=True)
class Failure:
    """Text only: an exception would keep the frames of a failed training, and its GPU memory, alive."""

    reason: str
    details: str = ""
    disk_full: bool = False
    preempted: bool = False
    """An end from outside is not the network's fault, unless it happens to the same trial twice."""
    environmental: bool = False
    """Whether it is of a kind that no network causes: a misspelt name, a missing package, a file or a connection."""

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if isinstance(error, TrainingError):
            return cls(str(error), "\n".join(getattr(error, "__notes__", ())), preempted=_is_preemption(error))
        users_frames = error.__traceback__ and error.__traceback__.tb_next
        return cls(
            f"{type(error).__name__}: {error}".removesuffix(": "),
            "".join(traceback.format_exception(type(error), error, users_frames)),
            isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT),
            _is_preemption(error),
            isinstance(error, NameError | ImportError | SyntaxError | OSError),
        )


def _is_preemption(error: BaseException) -> bool:
    if isinstance(error, subprocess.CalledProcessError):
        return ended_on_request(error.returncode)
    if isinstance(error, SystemExit):
        return ended_on_request(error.code)
    return isinstance(error, Preempted)


def ended_on_request(code: object) -> bool:
    """Whether an exit code stands for such a signal: from `subprocess`, from a shell, or passed on by a wrapper."""
    return any(code in (-number, 128 + number, 256 - number) for number in _REQUESTS_TO_END)


def describe_exit(code: int) -> str:
    """How a process ended, from an exit code as `subprocess` or a shell gives it."""
    number = -code if code < 0 else code - 128
    if number not in signal.valid_signals():
        return f"exited with code {code}"
    name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
    return f"was killed by {name}" + (", as happens when memory runs out" if name == "SIGKILL" else "")
