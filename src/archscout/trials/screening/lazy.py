"""Maximising a strategy's gain over the networks that pass, with few checks: only a possible winner gets one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from archscout._arrays import Array, Codes, Keys, Mask, Rng, first_of_each
from archscout.spaces import Space
from archscout.strategies.candidates import neighbours
from archscout.strategies.protocol import History
from archscout.trials.screening.checker import SLOW_EFFORT, Checker

_EFFORT = 36
"""Of an ask: 36 calls of a rule, or about 7 slow measurements."""
_BOLDNESS = (0.1, 0.25, 0.5, 0.7)
"""For each round, the least chance worth a check, as a share of the best contender's. Later rounds play safer."""
_LEAST_CHANCE = 0.02
_LEAST_WORTH = 0.05
"""The expected rise in the gain, as a share of the best that has passed, below which a check is not worth taking."""
_QUICK_LOOK = 9
"""The effort of quick checks between two updates of the model, which costs more than one of them."""
_LIKELY = 0.5
_SHORTLIST = 300
"""The candidates that are followed from round to round."""
_PARENTS, _NEIGHBOURS = 6, 200
_WALKERS, _LONG_WALK, _SHORT_WALK, _CHANCE_TO_WALK = 100, 5, 2, 0.2
"""Walks on the model alone. Several steps reach places where one value must shrink before another can grow."""
_DRAWS, _DRAWN_VALUES, _ASKS_BETWEEN_DRAWS = 1500, 6000, 3
"""Draws for the model to sift. A wide space gets fewer, since they cost more and seldom pass."""
_SURVEYING_ASKS, _TIGHT = 4, 0.2
"""The first asks map the region within the limits, if less than this share of the candidates is expected in it."""
_QUICK_SURVEY, _SLOW_SURVEY = 100, 20
"""The further effort of such an ask: 50 counts, or 4 slow measurements."""
_SURVEYED, _SURVEY_BATCH = 60, 25
"""The passing networks that end the survey, and the checks between two walks."""
_RECALLED = 200
"""Networks that passed at earlier asks, and compete again."""


class _Pool(NamedTuple):
    codes: Codes
    keys: Keys
    gains: Array
    x: Array
    chances: Array
    """Logs, as the model last gave them; NaN where it has not."""

    def take(self, rows: Array) -> _Pool:
        return _Pool._make(column[rows] for column in self)


class LazyMaximiser:
    """One ask's rounds of climbing and checking. Without a `gain` function, only the given candidates compete."""

    def __init__(
        self, checker: Checker, space: Space, history: History, gain: Callable[[Codes], Array] | None, rng: Rng
    ) -> None:
        self._checker = checker
        self._log = checker.log
        self._space = space
        self._history = history
        self._gain = gain
        self._rng = rng
        self._learned_at = checker.effort

    def __call__(self, codes: Codes, gains: Array, start: int) -> tuple[Codes, Array]:
        """The untried network with the best gain among those that passed, and the lesser ones that are likely to.

        Networks that have had a short schedule stay too. The answer is empty if nothing passed. `start` is the
        checker's effort when the ask began.
        """
        keys, gains = self._space.keys(codes), gains.astype(float)
        if not self._log.has_rejections:
            row = int(gains.argmax())
            if self._log.latest(int(keys[row])) or self._checker.check(codes[row], int(keys[row])) is not None:
                return codes, gains
        tried = self._history.tried(keys)
        waiting = tried & (self._log.verdicts(keys) >= 0)
        pool = self._pool(codes[~tried], keys[~tried], gains[~tried])
        if self._gain and self._checker.feasibility.is_listed:
            self._gain = None
        if self._gain and self._needs_a_survey(pool):
            effort = _QUICK_SURVEY if self._checker.is_quick else _SLOW_SURVEY
            self._survey(self._checker.effort + effort)
            start += effort
        pool = self._joined(pool, self._recalled())
        for index, boldness in enumerate(_BOLDNESS, 1):
            pool = self._shortlist(pool, boldness)
            is_done = self._check(pool, boldness, start + _EFFORT * index // len(_BOLDNESS))
            if is_done and index > 1:
                break
            if index < len(_BOLDNESS):
                pool = self._joined(pool, self._climbed(pool))
        pool = self._outcome(pool)
        return np.vstack([pool.codes, codes[waiting]]), np.concatenate([pool.gains, gains[waiting]])

    def _pool(self, codes: Codes, keys: Keys, gains: Array) -> _Pool:
        rows = first_of_each(keys)
        x = self._checker.feasibility.describe(codes[rows], keys[rows])
        return _Pool(codes[rows], keys[rows], gains[rows], x, np.full(len(rows), np.nan))

    def _joined(self, pool: _Pool, codes: Codes) -> _Pool:
        if not self._gain or not len(codes):
            return pool
        keys = self._space.keys(codes)
        if not (new := ~np.isin(keys, pool.keys) & ~self._history.tried(keys)).any():
            return pool
        added = self._pool(codes[new], keys[new], self._gain(codes[new]))
        return _Pool(*map(np.concatenate, zip(pool, added, strict=True)))

    def _recalled(self) -> Codes:
        """The networks that have passed, and walks from any that have: random draws miss a tight region."""
        codes = self._log.passed()[0][-_RECALLED:]
        if not self._gain or not len(codes):
            return codes[:0]
        steps = _LONG_WALK if len(self._history) < _SURVEYING_ASKS else _SHORT_WALK
        return np.vstack([codes[self._space.valid(codes)], *self._walks(codes, steps), self._likely_draws()])

    def _likely_draws(self) -> Codes:
        """Fresh starts, since walks seldom leave the corner of a tight region that was found first."""
        if len(self._history) % _ASKS_BETWEEN_DRAWS != 1:
            return self._history.codes[:0]
        codes = self._space.sample(min(_DRAWS, _DRAWN_VALUES // self._space.width + 1), self._rng)
        return codes[self._may_pass(codes)]

    def _may_pass(self, codes: Codes) -> Mask:
        feasibility = self._checker.feasibility
        return feasibility.log_chance(feasibility.describe(codes, self._space.keys(codes))) >= np.log(_CHANCE_TO_WALK)

    def _walks(self, origins: Codes, length: int) -> list[Codes]:
        """For each step, where the walkers went that took it. They go wherever the model gives them a chance."""
        space = self._space
        walkers = np.resize(self._rng.permutation(origins), (_WALKERS, space.width))
        steps = []
        for _ in range(length):
            stepped = space.tidy(space.step(walkers, self._rng))
            moved = space.valid(stepped)
            moved[moved] = self._may_pass(stepped[moved])
            walkers = np.where(moved[:, None], stepped, walkers)
            steps.append(stepped[moved])
        return steps

    def _needs_a_survey(self, pool: _Pool) -> bool:
        if len(self._history) >= _SURVEYING_ASKS or not self._checker.costs.limits or not len(pool.keys):
            return False
        return bool(np.exp(self._log_chances(pool)).mean() < _TIGHT)

    def _survey(self, until: int) -> None:
        """While little is known of what passes, check the far ends of walks, from which later walks then set out."""
        checker = self._checker
        while checker.effort < until and 0 < len(passed := self._log.passed()[0]) < _SURVEYED:
            before = checker.effort
            codes = np.vstack(self._walks(passed, _LONG_WALK)[::-1])
            keys = self._space.keys(codes)
            for row in first_of_each(keys)[:_SURVEY_BATCH]:
                if checker.effort < until and not self._log.latest(int(keys[row])):
                    checker.check(codes[row], int(keys[row]))
            if checker.effort == before:
                return

    def _log_chances(self, pool: _Pool) -> Array:
        """The model is consulted again only for newcomers, and after enough checks to have learned something."""
        checker = self._checker
        if checker.effort >= self._learned_at + (_QUICK_LOOK if checker.is_quick else SLOW_EFFORT):
            pool.chances[:] = np.nan
            self._learned_at = checker.effort
        verdicts = self._log.verdicts(pool.keys)
        unknown = np.isnan(pool.chances) & (verdicts == 0)
        pool.chances[unknown] = checker.feasibility.log_chance(pool.x[unknown])
        return np.select([verdicts < 0, verdicts > 0], [-np.inf, 0.0], pool.chances)

    def _shortlist(self, pool: _Pool, boldness: float) -> _Pool:
        """The best of those that may pass, and the best of those that probably do."""
        if len(pool.keys) <= _SHORTLIST:
            return pool
        chances = self._log_chances(pool)
        rankings = [_ranked(pool.gains, chances, least) for least in (boldness / 2, _LIKELY, 1.0)]
        return pool.take(np.unique(np.concatenate([rows[: _SHORTLIST // 3] for rows in rankings])))

    def _climbed(self, pool: _Pool) -> Codes:
        if not self._gain or not len(pool.keys):
            return pool.codes[:0]
        chances = self._log_chances(pool)
        parents = np.concatenate([_ranked(pool.gains, chances, least)[: _PARENTS // 2] for least in (1.0, _LIKELY)])
        return neighbours(self._space, self._history, pool.codes[parents], _NEIGHBOURS, self._rng)

    def _check(self, pool: _Pool, boldness: float, until: int) -> bool:
        """Check the most promising in turn, up to an effort. Says whether none was left that is worth it."""
        checker = self._checker
        while checker.effort < until:
            row = _most_promising(pool.gains, self._log_chances(pool), self._log.verdicts(pool.keys), boldness)
            if row is None:
                return True
            checker.check(pool.codes[row], int(pool.keys[row]))
        return False

    def _outcome(self, pool: _Pool) -> _Pool:
        passed = np.flatnonzero(self._log.verdicts(pool.keys) > 0)
        if not len(passed):
            return pool.take(passed)
        best = passed[pool.gains[passed].argmax()]
        lesser = (pool.gains < pool.gains[best]) & (self._log_chances(pool) >= np.log(_LIKELY))
        return pool.take(np.r_[best, np.flatnonzero(lesser)])


def _ranked(gains: Array, log_chances: Array, least: float) -> Array:
    """By gain those with at least this chance, and then the rest by their chance."""
    return np.lexsort((-gains, -np.minimum(log_chances, np.log(least))))


def _most_promising(gains: Array, log_chances: Array, verdicts: Array, boldness: float) -> int | None:
    """The unchecked row that is expected to add most to the best gain that has passed. Gains are logs."""
    best = gains[verdicts > 0].max(initial=-np.inf)
    rows = np.flatnonzero((verdicts == 0) & (gains > best) & (log_chances >= np.log(_LEAST_CHANCE)))
    if not len(rows):
        return None
    rows = rows[log_chances[rows] >= log_chances[rows].max() + np.log(boldness)]
    worth = log_chances[rows] + gains[rows] + np.log(-np.expm1(best - gains[rows]))
    return int(rows[worth.argmax()]) if worth.max() >= best + np.log(_LEAST_WORTH) else None
