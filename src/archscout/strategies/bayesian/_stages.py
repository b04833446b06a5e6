"""Learning curves and short schedules as one table: each network's score at each stage of a training."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress

import numpy as np

from archscout._arrays import Array
from archscout.predictors.curves import evidence
from archscout.spaces import Space
from archscout.strategies.bayesian._lengths import planned_lengths
from archscout.strategies.bayesian._pace import Progress
from archscout.strategies.bayesian.config import SearchConfig
from archscout.strategies.protocol import COMPLETE, PARTIAL, History

Curve = Mapping[float, float]

_LATELY = np.linspace(0.9, 1, 8)
"""A curve is read as its mean over these shares of a stage's epochs, which steadies one with many noisy points."""
_USUAL_CURVES = 15
"""Enough to show how trainings usually rise."""
_SLACK = 0.01
"""A report this much short of a stage is at it, since the lengths of trainings are estimates."""
_LAST_STAGE = 0.9
"""Past this share of a training, stopping saves too little."""


def _scores_at(curves: Sequence[Curve], epochs: Array, ended: Array) -> Array:
    """For curves with a point or more, at (n, stages) `epochs`. A curve that has `ended` keeps its last value."""
    sizes = np.array([len(curve) for curve in curves])
    at = np.fromiter(chain.from_iterable(curves), float)
    values = np.fromiter(chain.from_iterable(curve.values() for curve in curves), float)
    first, last = at[sizes.cumsum() - sizes, None], at[sizes.cumsum() - 1, None]
    # The curves are laid end to end, so that one call interpolates them all.
    starts = np.arange(len(curves)) * (at.max() + 1)
    windows = np.clip(epochs * _LATELY[:, None, None], first, last) + starts[:, None]
    lately = np.interp(windows, at + starts.repeat(sizes), values).mean(axis=0)
    covered = (2 * epochs > first) & (ended[:, None] | (last >= epochs * (1 - _SLACK)))
    return np.where(covered, lately, np.nan)


def _settles_early(curve: Curve) -> bool:
    """Whether it gained more in its first third than it moved after that."""
    epochs, scores = list(curve), list(curve.values())
    at_a_third = np.interp((2 * epochs[0] + epochs[-1]) / 3, epochs, scores)
    return bool(abs(scores[-1] - at_a_third) < at_a_third - scores[0])


class Stages:
    """The stages are the short schedules, then some shares of the full one, then its end.

    Attributes:
        shares: Each stage's epochs as a share of a whole training's. Those that tell nothing of the end are left out.
        schedules: The schedule that reaches each.
        scores: (rows, stages). A network's partial trials are merged into its latest one, and are NaN themselves.
        done: For each row, how far it has come, as a share of a whole training.
        run: The share that it trained itself, and not an earlier trial whose checkpoint it had.
        waiting: The places among the rows of the partial trials that may be taken up again.
    """

    def __init__(self, space: Space, history: History, rows: Array, config: SearchConfig) -> None:
        self._history, self._config = history, config
        self._curves = [history.curves[row] for row in rows.tolist()]
        status, epochs, results = history.status[rows], history.epochs[rows], history.scores[rows, 0]
        complete = status == COMPLETE
        partial = (status == PARTIAL) & np.isfinite(results)
        short = epochs < history.full_schedule
        has_curve = np.array([bool(curve) for curve in self._curves], bool) & ~short
        last = np.array([next(reversed(curve), 0) for curve in self._curves], float)

        ladder = np.array(history.schedules[:-1]) / max(history.full_schedule, 1)
        self._origin, self._lengths, rungs = 0, np.full(len(rows), np.nan), np.empty(0)
        if (finished := complete & has_curve & (last > 0)).any():
            usual = max(np.flatnonzero(finished).tolist(), key=lambda place: len(self._curves[place]))
            reports = np.array(list(self._curves[usual]))
            self._origin = int(reports[:2].tolist() == [0, 1])  # Epochs that count from 0.
            self._lengths = planned_lengths(space, history.codes[rows], np.where(finished, last + self._origin, np.nan))
            rungs = self._rungs((reports + self._origin) / (reports[-1] + self._origin), ladder.max(initial=0))
        self.shares = np.r_[ladder, rungs, 1.0]
        self.schedules = np.array([*history.schedules[:-1], *[history.full_schedule] * (len(rungs) + 1)])

        self.scores = np.full((len(rows), len(self.shares)), np.nan)
        self.scores[complete, -1] = results[complete]
        on_ladder = partial[:, None] & (epochs[:, None] == self.schedules[: len(ladder)])
        self.scores[:, : len(ladder)] = np.where(on_ladder, results[:, None], np.nan)
        if len(rungs) and len(places := np.flatnonzero((complete | partial) & has_curve)):
            curves = [self._curves[place] for place in places]
            self.scores[places, len(ladder) : -1] = self._read(curves, places, rungs, complete[places])

        whole = np.where(short | ~has_curve, history.full_schedule or np.nan, self._lengths)
        self.done = np.where(short, epochs, last + self._origin) / whole
        self.done[complete] = 1.0
        self.run = self.done - np.nan_to_num(history.spending.resumed_at(rows) / whole)
        self._merge(history.keys[rows], partial, complete)
        self._drop_what_tells_nothing(bool(partial.any()))
        self.waiting = self._waiting(space, rows, partial)

    def _read(self, curves: Sequence[Curve], places: Array, shares: Array, ended: Array) -> Array:
        """(n, shares): the scores of the curves of the rows at `places`."""
        if self._origin:
            curves = [{epoch + 1: score for epoch, score in curve.items()} for curve in curves]
        return _scores_at(curves, self._lengths[places, None] * shares, ended)

    def _rungs(self, reported: Array, above: float) -> Array:
        """The shares at which a usual training reports that are nearest to the configured ones."""
        usable = reported[(reported > above) & (reported <= _LAST_STAGE)]
        wanted = np.array([share for share in self._config.stages if share > above])
        if not len(usable):
            return usable
        return np.unique(usable[np.abs(np.log(usable / wanted[:, None])).argmin(axis=1)])

    def _merge(self, keys: Array, partial: Array, complete: Array) -> None:
        earlier: dict[int, int] = {}
        for place in np.flatnonzero((partial | complete) & (keys != 0)).tolist() if partial.any() else ():
            if (before := earlier.pop(keys[place], None)) is not None:
                self.scores[place] = np.where(np.isnan(self.scores[place]), self.scores[before], self.scores[place])
                self.scores[before] = np.nan
            if partial[place]:
                earlier[keys[place]] = place

    def _drop_what_tells_nothing(self, has_partial: bool) -> None:
        """Up to the first stage that is trusted. Later ones stay, and the model finds how much they add."""
        first = len(self.shares) - 1
        if self._history.spending.takes_up:
            first = next((stage for stage in range(first) if self._is_trusted(stage)), first)
        elif has_partial:  # Something else stops the trials, and their curves are all that is known of them.
            first = 0
        self.shares = self.shares[first:]
        self.schedules = self.schedules[first:]
        self.scores = self.scores[:, first:]

    def _is_trusted(self, stage: int) -> bool:
        if self.schedules[stage] < self.schedules[-1]:
            # Unlike a curve, a short schedule can prove itself only by being used.
            return self._evidence(stage) >= -self._config.trust
        if not self._history.spending.stops or self._evidence(stage) < self._evidence_needed():
            return False
        # One stage among several may agree with a few results by chance. If it truly tells, so do the later ones.
        return all(self._evidence(later) >= 0 for later in range(stage + 1, len(self.shares) - 1))

    def _evidence(self, stage: int) -> float:
        early, final = self.scores[~np.isnan(self.scores[:, stage])][:, [stage, -1]].T
        return evidence(early, final, self.shares[stage], self._config.transform, self._config.curves)

    def _evidence_needed(self) -> float:
        """The first few trainings get the benefit of the doubt, unless their own curves rise late."""
        config, finished = self._config, self.is_finished
        if self._history.spending.counts_trainings or finished.sum() >= config.trust_from[1]:
            return config.trust
        settled = [_settles_early(curve) for curve in compress(self._curves, finished) if len(curve) > 2]
        if 2 * sum(settled) < len(settled):
            return config.trust
        return float(np.interp(finished.sum(), config.trust_from, (0, config.trust)))

    def _waiting(self, space: Space, rows: Array, partial: Array) -> Array:
        history = self._history
        if not (history.spending.takes_up and partial.any()):
            return np.empty(0, int)
        keys, from_the_end = np.unique(history.keys[::-1], return_index=True)
        latest = (len(history) - 1 - from_the_end)[
            (keys != 0) & ~np.isin(keys, history.keys[history.status == COMPLETE])
        ]
        places = np.flatnonzero(partial & np.isin(rows, latest))
        return places[space.valid(history.codes[rows[places]])] if len(places) else places

    @property
    def is_modelled(self) -> Array:
        """The rows with a score at some stage."""
        return ~np.isnan(self.scores).all(axis=1)

    @property
    def is_finished(self) -> Array:
        """The rows with a final score."""
        return np.isfinite(self.scores[:, -1])

    def lies_ahead(self, places: Array | int) -> Array:
        """(..., stages): the stages that lie beyond what these rows have trained. The end always does."""
        return (self.shares == 1) | (self.shares > np.nan_to_num(self.done[places])[..., None] * (1 + _SLACK))

    def just_reached(self, place: int, curve: Curve, again: bool) -> tuple[int, float] | None:
        """The stage that a running trial's latest point has taken it to, and its score there.

        With `again`, it is the latest stage that the trial has reached at all.
        """
        rungs = np.flatnonzero((self.schedules == self.schedules[-1]) & (self.shares < 1))
        *earlier, latest = (epoch + self._origin for epoch in list(curve)[-2:])
        due = self._lengths[place] * self.shares[rungs] * (1 - _SLACK)
        passed = np.flatnonzero((again | (due > max(earlier, default=0))) & (due <= latest))
        if not len(passed) or latest > _LAST_STAGE * self._lengths[place]:
            return None
        score = self._read([curve], np.array([place]), self.shares[rungs[passed[-1:]]], np.zeros(1, bool)).item()
        return None if np.isnan(score) else (int(rungs[passed[-1]]), score)

    def progress(self, place: int, curve: Curve) -> Progress:
        shares = (np.array(list(curve)) + self._origin) / self._lengths[place]
        return Progress(shares, np.array(list(curve.values())))

    def latest_finished(self) -> Iterator[Progress]:
        """The curves of the last few complete trials."""
        places = [place for place in np.flatnonzero(self.is_finished).tolist() if self._curves[place]]
        return (self.progress(place, self._curves[place]) for place in places[-_USUAL_CURVES:])
