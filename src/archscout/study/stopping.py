"""When a learning curve is not worth finishing."""

import numpy as np

from archscout.predictors.curves import extrapolate
from archscout.predictors.warps import for_search
from archscout.strategies.acquisition import log_improvement
from archscout.study.goal import Goal, number
from archscout.study.ledger import Ledger, signed_curve
from archscout.study.trial import Metrics, Trial

_RECENT = 20
_PATIENCE = 0.3
"""Finished trials are the survivors, and so overstate what a new one would give."""


def should_stop(trial: Trial, costs: Metrics, ledger: Ledger, goal: Goal) -> bool:
    """Whether a new trial promises far more gain per epoch than finishing this one does.

    Nothing is stopped at an epoch that has not been seen to tell of the end. The score to beat is that of the
    finished trials that are no worse in any other objective. Enqueued and retrained trials are never stopped.
    """
    curve = signed_curve(trial, goal)
    complete = [other for other in ledger.in_state("complete") if other.epochs == trial.epochs]
    rivals = [other for other in complete if not other.outside and goal.allows(other.metrics)]
    if trial.origin != "search" or not rivals or trial.curve[-1][0] not in curve:
        return False

    def signed(trials: list[Trial]) -> np.ndarray:
        return np.array([[other.metrics[name] for name in goal.objectives] for other in trials], float) * goal.signs

    scores, known = signed(rivals), costs | trial.curve[-1][1]
    others = np.array([number(known.get(name)) for name in goal.objectives], float)[1:] * goal.signs[1:]
    # An objective that is not known yet is taken to match the best so far.
    as_good = (scores[:, 1:] >= np.where(np.isnan(others), scores[:, 1:].max(axis=0), others)).all(axis=1)
    warp = for_search(signed(complete)[:, 0])
    finished = [ledger.curves[other.id] for other in complete]
    guess = extrapolate(curve, finished, warp.targets, sceptical=True)
    if guess is None or not as_good.any():
        return False
    recent, to_beat = warp.targets[-_RECENT:], float(warp(scores[as_good, 0].max()))
    means, sds = np.array([guess, (recent.mean(), recent.std() + 0.1)]).T
    going_on, starting_anew = log_improvement(means, sds, to_beat)
    left = 1 - max(curve) / max(max(other, default=0) for other in finished)
    return bool(going_on < starting_anew + np.log(_PATIENCE * left))
