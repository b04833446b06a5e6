"""When a learning curve is not worth finishing."""

import numpy as np

from archscout.predictors.curves import extrapolate
from archscout.predictors.warps import for_search
from archscout.study.goal import Goal, number
from archscout.study.ledger import Ledger, signed_curve
from archscout.study.trial import Metrics, Trial

_BENEFIT_OF_THE_DOUBT = 1.0
"""In standard errors."""


def should_stop(trial: Trial, costs: Metrics, ledger: Ledger, goal: Goal) -> bool:
    """Whether the trial is heading for a score that a finished one beats, at no worse a value of any other objective.

    Trials that the user asked for by name always run to their end.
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
    guess = extrapolate(curve, [ledger.curves[other.id] for other in complete], warp.targets)
    if guess is None or not as_good.any():
        return False
    return bool(guess[0] + _BENEFIT_OF_THE_DOUBT * guess[1] < warp(scores[as_good, 0].max()))
