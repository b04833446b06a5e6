"""The prior odds that a network is among the best: what its parts' roles and the user's baseline suggest."""

import numpy as np

from archscout._arrays import Array, Codes
from archscout.features.blocks import PROMISE, SIZE, Features
from archscout.predictors.curves import CurveModel
from archscout.predictors.gp import GaussianProcess
from archscout.predictors.transforms import rank_correlation, ranks
from archscout.strategies.bayesian.config import SearchConfig
from archscout.strategies.protocol import COMPLETE, PENDING, History

_SMALLEST = -3.0
"""A size that few networks are below, in standard deviations."""
_RECENT = 50
"""Enough trials for a correlation, and few enough to describe at every ask."""


class PriorOdds:
    """Its methods give logs, for candidates whose columns begin with the features.

    Attributes:
        is_informed: Whether anything tells one untried network from another.
    """

    def __init__(self, features: Features, history: History, config: SearchConfig) -> None:
        self._features, self._history, self._config = features, history, config
        self._width = features.widths.sum()
        self._odds_scale = features.guesses.odds_scale
        self._baseline, self._baseline_standing = _baseline(features, history, config)
        weights = np.repeat(features.importances, features.block_widths[:-1])
        # Two random networks are at a squared distance of 2 in each block.
        self._distance_weights = (weights / max(2 * sum(features.importances), 1e-9)).astype(np.float32)
        self._opening_size = _opening_size(history, config) if features.guesses.knows_sizes else None
        self._cost_follows_size = _cost_follows_size(features, history) if self._opening_size == _SMALLEST else 0.0
        self.is_informed = (
            features.guesses.odds_spread >= config.blind_below
            or self._baseline_standing > 0
            or self._opening_size is not None
        )

    def for_design(self, x: Array, failing: bool) -> Array:
        """Before there is a surrogate."""
        config, x = self._config, x[:, : self._width]
        if failing:
            return config.size_while_failing * x[:, SIZE]
        odds = config.design_odds * (self._odds_scale * x[:, PROMISE] + self._near_baseline(x))
        if self._opening_size is None:
            return odds
        return odds - config.opening_size_weight * np.square(x[:, SIZE] - self._opening_size)

    def fading(self, x: Array, score: GaussianProcess | CurveModel) -> Array | float:
        """Weighted less and less as results come, and against the promise once those contradict it."""
        history, config, x = self._history, self._config, x[:, : self._width]
        if self._opening_size == _SMALLEST:
            return config.size_while_too_costly * self._cost_follows_size * x[:, SIZE]
        if history.scores.shape[1] > 1:
            return 0.0  # The odds are of a high score, and a front needs the cheap networks as well.
        # It is 1 while the promise keeps its prior slope, 0 at half of that, and -1 once it tells nothing.
        trust = np.clip(2 * score.slopes[1] / config.promise.slope - 1, -1, 1) if config.promise.slope else 0.0
        power = config.odds_power / (1 + (history.status == COMPLETE).sum() / config.odds_halving)
        return power * (trust * self._odds_scale * x[:, PROMISE] + self._near_baseline(x))

    def out_of_corners(self, codes: Codes) -> Array | float:
        """A local search runs to the corners of a space, since a surrogate is least sure there."""
        if self._features.whole_space:
            return 0.0
        weight = self._config.corner_penalty / (1 + len(self._history) / self._config.odds_halving)
        return -weight * self._features.in_corner(codes)

    def _near_baseline(self, x: Array) -> Array | float:
        if not self._baseline_standing:
            return 0.0
        distance = np.square(x[:, :SIZE] - self._baseline[:SIZE]) @ self._distance_weights
        return -self._config.baseline_pull * self._baseline_standing * distance


def _baseline(features: Features, history: History, config: SearchConfig) -> tuple[Array, float]:
    """The features of the best enqueued network, and its standing: 1 if it leads, and 0 from the median down."""
    enqueued = np.array(history.enqueued, int)
    if not len(enqueued):
        return np.empty(0), 0.0
    complete = history.status == COMPLETE
    standing = config.untested_standing * (complete | (history.status == PENDING))
    if complete.sum() > 1:
        rank = ranks(history.results()[1])
        standing[complete] = np.maximum(2 * rank / rank.max() - 1, 0)
    row = enqueued[standing[enqueued].argmax()]
    return features(history.codes[[row]])[0], float(standing[row])


def _cost_follows_size(features: Features, history: History) -> float:
    """From -1 to 1. A ceiling may as well be on an error, which larger networks lower."""
    costs = history.bounds > 0
    excess = (history.measured[:, costs] / history.bounds[costs]).max(axis=1)
    rows = np.flatnonzero(np.isfinite(excess))[-_RECENT:]
    return rank_correlation(features(history.codes[rows])[:, SIZE], excess[rows])


def _opening_size(history: History, config: SearchConfig) -> float | None:
    """The size to aim at while a limited cost has no model: modest, then the smallest if too costly, or else larger."""
    costs = history.bounds > 0
    if not costs.any():
        return None
    measured = history.measured[:, costs]
    known = np.isfinite(measured).all(axis=1)
    if not known.any():
        return config.opening_size
    return -config.opening_size if (measured[known] <= history.bounds[costs]).all(axis=1).any() else _SMALLEST
