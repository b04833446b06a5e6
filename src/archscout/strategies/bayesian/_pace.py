"""Whether a curve's shape says that it may be a slow starter's.

The model of curves learns that a kind of network gains late only from one that goes on, so the shape decides first.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from archscout._arrays import Array
from archscout.strategies.bayesian.config import SearchConfig

_POINTS = 32
"""A line is fitted to this many points of a curve, evenly spaced however it was reported."""
_GROUPS = 10
"""More reports than this are averaged in as many groups, since a curve of many noisy points is seldom at its best."""
_ROUNDING = 1e-3
"""A straight line must not pass for a bend."""


class Progress(NamedTuple):
    """A curve, over the shares of its own training."""

    shares: Array
    scores: Array

    def line(self, start: float, end: float) -> tuple[float, float]:
        """The score at `end` and the slope, by a line through the curve from `start`."""
        shares = np.linspace(start, end, _POINTS)
        slope, level = np.polyfit(shares - end, np.interp(shares, *self), 1)
        return level, slope


def _speeds_up(curve: Progress) -> bool:
    """Whether it is at its best, and gained more in its second half than in its first."""
    gains = curve.scores - curve.scores[0]  # The means of a flat curve's own scores would differ by rounding.
    groups = np.array_split(np.column_stack([curve.shares, gains]), min(len(gains), _GROUPS))
    shares, scores = np.transpose([group.mean(axis=0) for group in groups])
    first, middle, last = np.interp(np.linspace(shares[0], shares[-1], 3), shares, scores)
    return bool(last == scores.max() and last - middle > (1 + _ROUNDING) * max(middle - first, 0))


def _catches_up(curve: Progress, finished: Iterable[Progress], to_beat: float, config: SearchConfig) -> bool:
    """Whether it would win at its present pace, as in rising bandits (Li et al. 2020), and that pace is unusual."""
    now = curve.shares[-1]
    lately = max(now / 2, curve.shares[0])
    level, pace = curve.line(lately, now)
    if level + pace * (1 - now) <= to_beat or pace <= 0:
        return False
    usual = [other.line(lately, now)[1] for other in finished if other.shares[0] < now]
    return not usual or bool(pace > config.steeper * np.median(usual))


def may_start_slowly(curve: Progress, finished: Iterable[Progress], to_beat: float, config: SearchConfig) -> bool:
    """For a running trial, beside the curves of some complete ones."""
    reports = len(curve.scores)
    # It takes three reports to show a bend.
    if reports < 3 and curve.shares[-1] < config.wait_for_shape and (np.diff(curve.scores) > 0).all():
        return True
    if reports >= 3 and _speeds_up(curve):
        return True
    return reports >= 2 and _catches_up(curve, finished, to_beat, config)
