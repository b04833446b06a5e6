"""A worker: a trainer, which runs one trial after another, and a keeper, which outlives it to end all it started.

The keeper runs no code of the user's, so it acts even when a training holds the GIL. It holds the read end of a pipe,
the lifeline, which closes when the run wants the worker gone or is itself killed. The trainer watches the keeper alike.
"""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import NoReturn

from archscout.runners._process.kill import end_descendants
from archscout.runners._process.serialize import deserialize
from archscout.runners._process.signals import SIGNALS, SignalWatch
from archscout.runners.failures import Failure
from archscout.runners.messages import Broken, Done, Job, Ready, Reply, Reported
from archscout.trial import Answer, Report, portable, storable

_PR_SET_CHILD_SUBREAPER = 36


def main(channel: int, lifeline: int, training: int) -> NoReturn:
    for descriptor in (channel, lifeline, training):
        os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        # Daemons that a trial starts then stay in this tree when their parents exit.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    keeper_alive, held_by_keeper = os.pipe()
    watch = SignalWatch()
    if trainer := os.fork():
        os.close(training)
        _keep(trainer, lifeline, watch)
    os.close(held_by_keeper)
    threading.Thread(target=_outlive, args=(keeper_alive, watch), daemon=True).start()
    with watch.listening(), suppress(EOFError, ConnectionError):
        _serve(Connection(channel), training, watch)
    sys.exit()  # In good order, so that the user's files are flushed and exit handlers run.


def _keep(trainer: int, lifeline: int, watch: SignalWatch) -> NoReturn:
    """Exits with the trainer's code, or 128 + its signal. After a request to end, that signal is SIGTERM."""
    wakeup, rung = os.pipe()
    os.set_blocking(rung, False)
    signal.set_wakeup_fd(rung)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in SIGNALS:
        signal.signal(number, lambda *_: watch.note_outside_request())
    run, code = os.getppid(), 0
    while os.getppid() == run:  # A fork of the run may hold the lifeline open after the run's death.
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == trainer:
            code = os.waitstatus_to_exitcode(status)
            break
        ready = [] if pid else wait([lifeline, wakeup], 1)
        if lifeline in ready or (ready and set(os.read(wakeup, 4096)).intersection(SIGNALS)):
            break
    if watch.asked:
        code = -signal.SIGTERM
    watch.announce_end()
    end_descendants()
    os._exit(code if code >= 0 else 128 - code)


def _outlive(keeper_alive: int, watch: SignalWatch) -> NoReturn:
    os.read(keeper_alive, 1)
    watch.announce_end()
    end_descendants()
    os._exit(128 + signal.SIGKILL)


def _serve(channel: Connection, training: int, watch: SignalWatch) -> None:
    try:
        train = deserialize(training)
    except (Exception, SystemExit) as error:
        channel.send(Broken(Failure.of(error)))
        return
    channel.send(Ready())
    report = _reporter(channel, watch)
    while not watch.asked:
        job: Job = channel.recv()
        answer = watch.attempt(train, job, report, failing_on=(Exception, SystemExit))
        sys.stdout.flush()
        channel.send(Done(answer if isinstance(answer, Failure) else portable(answer)))


def _reporter(channel: Connection, watch: SignalWatch) -> Report:
    one_at_a_time = threading.Lock()

    def report(epoch: float, metrics: Answer) -> bool:
        if watch.asked:
            return False
        with one_at_a_time:
            try:
                channel.send(Reported(storable(epoch), portable(metrics)))
                reply: Reply = channel.recv()
            except EOFError, ConnectionError:  # The run is gone, and the keeper may not have noticed yet.
                watch.announce_end()
                raise
        if reply.error:
            raise reply.error
        return reply.go_on

    return report
