"""What today's definition of a study makes of the trials that it already has."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from archscout._typing import Arch
from archscout.errors import shown
from archscout.spaces import Space
from archscout.spaces.partial import with_defaults
from archscout.trial import Mark, TrialRow
from archscout.trials.cache import TrialCache
from archscout.trials.definition import Definition
from archscout.trials.objectives import Goal, number
from archscout.trials.records import ENDED
from archscout.trials.results import concluded, under_objectives
from archscout.trials.settings import another_study


class Verdict(NamedTuple):
    key: str
    outside: bool
    arch: Arch
    """With a value for each part that the space has gained."""


def judge(rows: Sequence[TrialRow], space: Space, defaults: Mapping[str, Any] | None = None) -> dict[int, Verdict]:
    """By id. A trial that the space can no longer express keeps its key. `defaults` is for a space that was edited."""
    archs = [row.arch for row in rows]
    if defaults is not None:
        archs = with_defaults(space, archs, defaults)
    verdicts = {row.id: Verdict(row.key, True, arch) for row, arch in zip(rows, archs, strict=True)}
    if rows:
        codes, faults = space.encode_known(archs, strict=False)
        known = np.setdiff1d(np.arange(len(rows)), list(faults))
        accepted = space.accepting().valid(codes[known])
        for place, key, inside in zip(known.tolist(), space.keys(codes[known]), accepted, strict=True):
            verdicts[rows[place].id] = Verdict(f"{key:016x}", not inside, archs[place])
    return verdicts


def disputes(row: TrialRow, verdict: Verdict) -> bool:
    return Mark.UNJUDGED not in row.marks and verdict != (row.key, row.outside, row.arch)


def refit(rows: Iterable[TrialRow], definition: Definition, verdicts: Mapping[int, Verdict]) -> dict[int, TrialRow]:
    """The finished trials that get a cost, or another state, under today's settings."""
    changed = {}
    for row in (row for row in rows if row.state in ENDED):
        if row.id in verdicts and verdicts[row.id].arch != row.arch:
            row = replace(row, arch=verdicts[row.id].arch)
        if (after := refitted(row, definition)) is not row:
            changed[row.id] = after
    return changed


def refitted(row: TrialRow, definition: Definition) -> TrialRow:
    """The same row, unless today's settings give it a cost or another state."""
    costs = definition.costs
    if row.state == "failed" and Mark.LACKS_METRIC in row.marks:
        again = concluded(row, row.metrics, definition.settings, costs)
        return row if again.state == "failed" else again
    if row.state not in ("complete", "partial"):
        return row
    if len(current := costs.without_stale(row.arch, row.metrics)) < len(row.metrics):
        row = replace(row, metrics=current)
    if any(name not in row.metrics for name in costs.names) and (counted := costs.of(row.arch)):
        row = replace(row, metrics=counted | row.metrics)
    return under_objectives(row, definition.settings.goal)


def require_recorded(cache: TrialCache, definition: Definition, earlier: Goal) -> None:
    """Refuse a new objective by which none of the results can be ranked."""
    new = [name for name in definition.settings.goal.objectives if name not in earlier.objectives]
    ended = cache.in_state("complete", "partial") if new else []
    results = [row for row in ended if row.state == "complete" or Mark.LACKS_METRIC in row.marks]
    recorded = {name: None for row in results for name, value in row.metrics.items() if number(value) is not None}
    for name in new if results else ():
        if name not in recorded and name not in definition.costs.names:
            raise another_study(f"its trials have not recorded {shown(name)}, only {shown(list(recorded))}")


def renumbered(rows: Sequence[TrialRow]) -> dict[int, TrialRow]:
    runs = Counter[tuple[str, int | None]]()
    renumbered = {}
    for row in rows:
        renumbered[row.id] = replace(row, repeat=runs[row.key, row.epochs])
        runs[row.key, row.epochs] += 1
    return renumbered
