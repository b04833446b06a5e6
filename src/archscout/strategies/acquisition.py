"""How much training a candidate is expected to gain. Gains are logs, so that chances multiply by adding."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, ndtr

from archscout.arrays import Array, Rng
from archscout.predictors.warps import Warp
from archscout.strategies.pareto import front

_POINTS = 64


def log_improvement(mean: Array, sd: Array, incumbent: float) -> Array:
    """Expected improvement. Far below the incumbent it follows its asymptote, so that candidates stay in order."""
    u = (mean - incumbent) / sd
    near = np.maximum(u, -4)
    return np.log(sd * (near * ndtr(near) + 0.3989423 * np.exp(-0.5 * near**2))) - 0.5 * (u**2 - near**2)


class Hypervolume:
    """Expected gain in the volume that the front dominates, in the objectives' own units, above the worst results.

    That is the integral, over the points not yet dominated, of the chance that a candidate dominates the point. The
    first objective is integrated on a grid that has a line at each step of the front, and the others on a Latin
    hypercube.
    """

    def __init__(self, achieved: Array, seen: Array, warps: Sequence[Warp], rng: Rng) -> None:
        achieved = achieved[front(achieved)]
        worst, best = seen.min(axis=0), seen.max(axis=0)
        low, high = warps[0](worst[0]), warps[0](best[0])
        steps = achieved[:: len(achieved) // _POINTS + 1, 0]
        even = warps[0].inverse(np.r_[np.linspace(low, high, 16), high + np.array([0.05, 0.1, 0.2, 0.4, 0.8, 1.5])])
        lines = np.unique(np.r_[even, steps, worst[0] + 1e-9])
        middles = (lines[1:] + lines[:-1]) / 2

        shares = rng.permuted(np.tile(np.arange(_POINTS), (len(warps) - 1, 1)), axis=1).T
        shares = (shares + rng.random(shares.shape)) / _POINTS
        # Fronts bend sharply near the best value of a cost, so points crowd there and weigh less.
        span = 1.15 * (best - worst)[1:]
        points, weights = worst[1:] + span * (1 - shares**1.5), np.sqrt(shares).prod(axis=1)
        covers = (achieved[:, None, 1:] >= points).all(axis=2)
        reached = np.where(covers, achieved[:, :1], -np.inf).max(axis=0, initial=-np.inf)
        self._volumes = ((middles[:, None] > reached) * np.diff(lines / np.ptp(lines))[:, None] * weights).astype(
            np.float32
        )
        self._levels = [warp(at).astype(np.float32) for warp, at in zip(warps, [middles, *points.T], strict=True)]

    def log_gain(self, beliefs: Sequence[tuple[Array, Array]]) -> Array:
        # The logistic curve stands in for the normal one, at a fraction of its cost.
        first, *others = (
            expit((mean[:, None] - levels) * (1.702 / sd)[:, None])
            for (mean, sd), levels in zip(beliefs, self._levels, strict=True)
        )
        return np.log(((first @ self._volumes) * np.prod(others, axis=0)).sum(axis=1) + 1e-30)
