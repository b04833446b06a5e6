"""A program's lines as records: dicts of metrics, of which those with an "epoch" are points of the learning curve."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from archscout.runners.command._pairs import read_line
from archscout.trial import Metrics


def json_records(lines: Iterable[bytes | None]) -> Iterator[Metrics | None]:
    """None, which says that the output has been read as far as it goes, is passed on."""
    for line in lines:
        yield None if line is None else _json_record(line)


def _json_record(line: bytes) -> Metrics:
    try:
        return json.loads(line) if line.lstrip().startswith(b"{") else {}
    except ValueError, RecursionError:
        return {}


def text_records(
    lines: Iterable[bytes | None], patterns: Mapping[str, re.Pattern[str]], start_epoch: int = 0
) -> Iterator[Metrics | None]:
    """As `json_records`, from a log that was written for people. `start_epoch` epochs were trained before it."""
    epochs = _Epochs(start_epoch)
    for line in lines:
        if line is None:
            yield None
        elif line:
            yield from epochs.take(*read_line(line, patterns))
    yield from epochs.close()


class _Epochs:
    """Gathers an epoch's lines into one point, since a progress bar shows running means until the epoch is over."""

    def __init__(self, start_epoch: int) -> None:
        self._start_epoch = start_epoch
        self._epoch: int | None = None
        self._counts_from_zero = False
        self._has_reported = False
        self._point: Metrics = {}
        self._is_news = False
        self._kinds_of_line: Counter[frozenset[str]] = Counter()
        self._last_kind: frozenset[str] = frozenset()
        self._closing_kind: frozenset[str] | None = None
        """The names in the line that ended the previous epoch, if no other line of it had the same."""

    def take(self, printed_epoch: float | None, metrics: Metrics) -> Iterator[Metrics]:
        if printed_epoch is not None and 0 <= printed_epoch < math.inf:
            yield from self._move_to(printed_epoch)
        if not metrics:
            return
        if self._epoch is None:
            yield metrics
            return
        self._point |= metrics
        self._is_news = True
        self._last_kind = frozenset(metrics)
        self._kinds_of_line[self._last_kind] += 1
        if self._last_kind == self._closing_kind:
            yield from self.close()

    def _move_to(self, printed: float) -> Iterator[Metrics]:
        """A whole number is an epoch's place, from 0 or 1. A fraction is an amount, as Hugging Face prints it."""
        if printed == self._start_epoch and isinstance(printed, int) and not self._has_reported:
            self._counts_from_zero = True
        epoch = max(math.ceil(printed) + self._counts_from_zero, 1)
        if self._epoch is not None:
            # An earlier epoch is only mentioned, unless the first one seen was a setting, such as `epoch=100`.
            if epoch == self._epoch or (epoch < self._epoch and self._has_reported):
                return
            if epoch > self._epoch:
                yield from self.close()
                self._closing_kind = self._last_kind if self._kinds_of_line[self._last_kind] == 1 else None
        self._epoch = epoch
        self._point = {}
        self._is_news = False
        self._kinds_of_line.clear()

    def close(self) -> Iterator[Metrics]:
        if self._is_news:
            self._is_news = False
            self._has_reported = True
            yield self._point | {"epoch": self._epoch}
