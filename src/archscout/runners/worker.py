"""A worker: a trainer, which runs one trial after another, and a keeper, which outlives it to end all it started.

The keeper runs no code of the user's, so it acts even when a training holds the GIL. It holds the read end of a pipe,
the lifeline, which closes when the run wants the worker gone or is itself killed. The trainer watches the keeper alike.
"""

import ctypes
import mmap
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from archscout.runners import handover
from archscout.runners.outcome import Failure, attempt, portable
from archscout.runners.parcel import unpack
from archscout.runners.tree import end_descendants

_PR_SET_CHILD_SUBREAPER = 36


def main(channel: int, lifeline: int, parcel: int) -> NoReturn:
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        # Daemons that a trial starts then stay in this tree when their parents exit.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    keeper_alive, held_by_keeper = os.pipe()
    if trainer := os.fork():
        os.close(parcel)
        _keep(trainer, lifeline)
    os.close(held_by_keeper)
    threading.Thread(target=_outlive, args=(keeper_alive,), daemon=True).start()
    try:
        _serve(Connection(channel), parcel)
    except (EOFError, ConnectionError):
        sys.exit()  # In good order, so that the user's files are flushed and exit handlers run.


def _keep(trainer: int, lifeline: int) -> NoReturn:
    """Exits with the trainer's code, or 128 + its signal."""
    wakeup, rung = os.pipe()
    os.set_blocking(rung, False)
    signal.set_wakeup_fd(rung)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    run, code = os.getppid(), 0
    while os.getppid() == run:  # A fork of the run may hold the lifeline open after the run's death.
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == trainer:
            code = os.waitstatus_to_exitcode(status)
            break
        if not pid and (ready := select.select([lifeline, wakeup], [], [], 1)[0]):
            if lifeline in ready:
                break
            os.read(wakeup, 4096)
    end_descendants()
    os._exit(code if code >= 0 else 128 - code)


def _outlive(keeper_alive: int) -> NoReturn:
    os.read(keeper_alive, 1)
    end_descendants()
    os._exit(128 + signal.SIGKILL)


def _serve(channel: Connection, parcel: int) -> NoReturn:
    try:
        with mmap.mmap(parcel, 0, access=mmap.ACCESS_READ) as packed:
            train = unpack(packed)
    except (Exception, SystemExit) as error:
        channel.send(("broken", Failure.of(error)))
        raise EOFError from None
    os.close(parcel)
    channel.send(("ready", None))
    reporter = _reporter(channel)
    while True:
        trial = channel.recv()
        trial.reporter = reporter
        try:
            answer = attempt(train, trial)
        except SystemExit as error:
            answer = Failure.of(error)
        if not isinstance(answer, Failure):
            handover.leave(trial, answer := portable(answer))
        sys.stdout.flush()
        channel.send(("done", answer))


def _reporter(channel: Connection) -> Callable[[int, Any], bool]:
    one_at_a_time = threading.Lock()

    def report(epoch: int, metrics: Any) -> bool:
        with one_at_a_time:
            channel.send(("report", (portable(epoch), portable(metrics))))
            reply = channel.recv()
        if isinstance(reply, Exception):
            raise reply
        return bool(reply)

    return report
