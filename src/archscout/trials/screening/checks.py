"""The networks that the search has checked, in order. What it expects of any other is learned from these alone.

An ask's checks are saved together with its trial. One that is interrupted leaves none, so it is repeated exactly.
"""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Literal, NamedTuple

import numpy as np

from archscout._arrays import Array, Codes, Keys
from archscout._typing import Arch
from archscout.spaces import Space
from archscout.storage.sqlite import Database
from archscout.trial import Metrics
from archscout.trials.constraints import ComputedCosts

type Outcome = Literal["passed", "rule", "limit", "error"]

_LOG = "checks"


class Check(NamedTuple):
    arch: Arch
    code: Array
    key: int
    outcome: Outcome | None
    """None if it was checked under other rules or limits, so that only its measurements still tell anything."""
    measured: Metrics
    error: str | None = None


def counts_of_measured(database: Database) -> Counter[str]:
    """How many networks were measured by a search, by their latest outcome."""
    entries, _ = database.appended_since(_LOG, 0)
    return Counter({json.dumps(arch): outcome for _, arch, outcome, _ in entries if outcome != "rule"}.values())


class CheckLog:
    """The saved checks, and then those of the ask that is under way."""

    def __init__(self, space: Space, costs: ComputedCosts) -> None:
        self._space = space
        self._costs = costs
        self._edition: int | None = None
        self._position = 0
        self._saved = 0
        self.checks: list[Check] = []
        self._latest: dict[int, Check] = {}
        self._verdicts: dict[int, int] = {}

    def follow(self, database: Database, edition: int) -> None:
        """Hold what the file holds, and no more."""
        if edition != self._edition:
            self._edition = edition
            self._position = self._saved = 0
        if len(self.checks) > self._saved:
            saved = self.checks[: self._saved]
            for collection in (self.checks, self._latest, self._verdicts):
                collection.clear()
            for check in saved:
                self.add(check)
        entries, self._position = database.appended_since(_LOG, self._position)
        if entries:
            self._read(entries)
        self._saved = len(self.checks)

    def _read(self, entries: Sequence[tuple[int, Arch, Outcome, str | None]]) -> None:
        codes, faults = self._space.encode_known([arch for _, arch, _, _ in entries], strict=False)
        rows = np.setdiff1d(np.arange(len(entries)), list(faults))
        for row, key in zip(rows.tolist(), self._space.keys(codes[rows]).tolist(), strict=True):
            edition, arch, outcome, error = entries[row]
            measured = {} if outcome == "rule" else self._costs.known(arch)
            if edition == self._edition:
                self.add(Check(arch, codes[row], key, outcome, measured, error))
            elif measured:
                self.add(Check(arch, codes[row], key, None, measured))

    def add(self, check: Check) -> None:
        self.checks.append(check)
        if check.outcome:
            self._latest[check.key] = check
            self._verdicts[check.key] = 1 if check.outcome == "passed" else -1

    def write(self, database: Database, edition: int) -> None:
        """Inside a transaction. The next `follow` reads them back, in their place among other processes' checks."""
        database.append(_LOG, [(edition, c.arch, c.outcome, c.error) for c in self.checks[self._saved :]])

    def latest(self, key: int) -> Check | None:
        return self._latest.get(key)

    def verdicts(self, keys: Keys) -> Array:
        """For each network: 1 if it has passed, -1 if it was rejected, and 0 if it has not been checked."""
        return np.fromiter(map(self._verdicts.get, keys.tolist(), repeat(0)), int, len(keys))

    @property
    def has_rejections(self) -> bool:
        return any(check.outcome != "passed" for check in self.checks)

    def passed(self) -> tuple[Codes, Keys]:
        """In their passing spellings, oldest first."""
        checks = [check for check in self._latest.values() if check.outcome == "passed"]
        return self.codes_of(checks), np.array([check.key for check in checks], np.uint64)

    def codes_of(self, checks: Sequence[Check]) -> Codes:
        return np.array([check.code for check in checks], float).reshape(len(checks), self._space.width)
