"""When a learning curve is not worth finishing."""

import numpy as np

from archscout.study.goal import Goal, number
from archscout.study.ledger import Ledger
from archscout.study.trial import Trial


def should_stop(trial: Trial, ledger: Ledger, goal: Goal) -> bool:
    epoch, metrics = trial.curve[-1]
    value = number(metrics.get(goal.objectives[0]))
    complete = [ledger.curves[index] for index in ledger.by_state["complete"]]
    peers = [curve[epoch] for curve in complete if epoch in curve and epoch < max(curve)]
    if trial.origin != "search" or value is None or len(peers) < 5 or len(goal.objectives) > 1:
        return False
    return bool(value * goal.signs[0] < np.quantile(peers, 0.25))
