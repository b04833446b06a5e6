"""Keeping a pool of workers busy: each gets a new trial as soon as it is free."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from archscout.errors import SpaceError
from archscout.runners.outcome import Failure, TrainingError
from archscout.runners.pool import Pool
from archscout.runners.shift import Shift
from archscout.study.trial import Trial

_FAILED_STARTS = 3
_LONGEST_WAIT = 1.0


class Dispatcher:
    def __init__(self, shift: Shift, pool: Pool, size: int, timeout: float | None) -> None:
        self._shift, self._pool, self._size, self._timeout = shift, pool, size, timeout or math.inf
        self._idle: deque[int] = deque()
        self._busy: dict[int, tuple[int, float]] = {}
        """By slot, the trial's id and its deadline."""
        self._lost_once: set[int] = set()
        self._failed_starts = [0] * size

    def run(self, next_trial: Callable[[], Trial | None]) -> None:
        try:
            for slot in range(self._size):
                self._pool.start(slot)
            self._work(next_trial)
        finally:
            self._pool.stop([slot for slot in range(self._size) if slot not in self._idle], at_once=True)
            self._pool.stop(self._idle, at_once=False)

    def _work(self, next_trial: Callable[[], Trial | None]) -> None:
        ask_at = 0.0
        while True:
            # One ask at a time, so that each knows every result that has arrived.
            if self._idle and time.monotonic() >= ask_at:
                if trial := next_trial():
                    slot = self._idle.popleft()
                    self._busy[slot] = trial.id, time.monotonic() + self._timeout
                    self._pool.send(slot, replace(trial, reporter=None))
                elif self._busy:
                    ask_at = time.monotonic() + 10 * _LONGEST_WAIT
                else:
                    return
            now, before = time.monotonic(), len(self._busy)
            wake = min([now + _LONGEST_WAIT, *(deadline for _, deadline in self._busy.values())])
            for slot, (kind, content) in self._pool.receive(0 if self._idle and now >= ask_at else max(wake - now, 0)):
                getattr(self, f"_on_{kind}")(slot, content)
            self._end_overdue(now)
            if len(self._busy) < before:
                ask_at = 0.0

    def _end_overdue(self, looked_at: float) -> None:
        """Only trials that were overdue before the last look: a result may have come while the run was thinking."""
        for slot in [slot for slot, (_, deadline) in self._busy.items() if deadline <= looked_at]:
            self._fail(slot, Failure(f"it ran past the time limit of {self._timeout:g} s"))

    def _on_ready(self, slot: int, _: None) -> None:
        self._failed_starts[slot] = 0
        self._idle.append(slot)

    def _on_broken(self, _: int, failure: Failure) -> None:
        raise TrainingError(f"a worker could not load the training function: {failure.reason}\n\n{failure.details}")

    def _on_report(self, slot: int, point: tuple[int, Any]) -> None:
        if slot not in self._busy:  # From a thread that outlived its trial.
            return self._pool.send(slot, False)
        try:
            self._pool.send(slot, self._shift.report(self._busy[slot][0], *point))
        except SpaceError as bad_epoch:
            self._pool.send(slot, bad_epoch)

    def _on_done(self, slot: int, answer: Any) -> None:
        if isinstance(answer, Failure):
            return self._fail(slot, answer)
        self._shift.finish(self._busy[slot][0], answer)
        del self._busy[slot]
        self._idle.append(slot)

    def _on_died(self, slot: int, how: str) -> None:
        if slot in self._busy:
            return self._fail(slot, Failure(f"its process {how}"))
        self._failed_starts[slot] += 1
        if self._failed_starts[slot] >= _FAILED_STARTS:
            raise TrainingError(f"a worker {how} before its first trial, {_FAILED_STARTS} times in a row")
        self._restart(slot)

    def _on_lost(self, slot: int, how: str) -> None:
        """A lost machine is not the network's fault, unless it happens to the same trial twice."""
        if slot not in self._busy or self._busy[slot][0] in self._lost_once:
            return self._on_died(slot, how)
        index, _ = self._busy.pop(slot)
        self._lost_once.add(index)
        self._restart(slot)
        self._shift.put_back(index)

    def _fail(self, slot: int, failure: Failure) -> None:
        # A fresh worker even after a mere exception: a CUDA error would spoil every later trial in the old one.
        self._restart(slot)
        self._shift.finish(self._busy.pop(slot)[0], failure)

    def _restart(self, slot: int) -> None:
        if slot in self._idle:
            self._idle.remove(slot)
        self._pool.stop([slot], at_once=True)
        self._pool.start(slot)
