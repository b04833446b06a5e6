"""Which networks lead, from their complete trials."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np

from archscout.strategies.pareto import front
from archscout.study.goal import Goal, number
from archscout.study.trial import Network, Trial


def leaders(complete: Sequence[Trial], goal: Goal) -> list[Network]:
    """The networks that meet every limit, best in the first objective first.

    Networks that were retrained come before the rest, since the best of many single runs is mostly luck. Those that
    the space excludes are left out.
    """
    runs = defaultdict(list)
    for trial in complete:
        if not trial.outside:
            runs[trial.key].append(trial)
    name, sign = goal.objectives[0], goal.signs[0]
    ranked = [(_retrained_until(trials), _together(trials)) for trials in runs.values()]
    latest = max((until for until, _ in ranked), default=-1)
    # A network found after the retraining never had its turn, so it competes as it stands.
    ranked.sort(key=lambda item: (item[0] < 0 and item[1].id < latest, -sign * item[1].metrics[name]))
    return [network for _, network in ranked if goal.allows(network.metrics)]


def pareto_front(networks: Sequence[Network], goal: Goal) -> list[Network]:
    scores = np.array([[network.metrics[name] for name in goal.objectives] for network in networks], float)
    return [networks[row] for row in front(scores.reshape(-1, len(goal.signs)) * goal.signs)]


def _retrained_until(trials: Sequence[Trial]) -> int:
    return max((trial.id for trial in trials if trial.origin == "retrained"), default=-1)


def _together(trials: Sequence[Trial]) -> Network:
    network = Network(**vars(trials[0]), runs=len(trials))
    if len(trials) > 1:
        network.metrics = {name: value for trial in reversed(trials) for name, value in trial.metrics.items()}
        for name in network.metrics:
            values = [value for trial in trials if (value := number(trial.metrics.get(name))) is not None]
            if len(values) > 1:
                network.spread[name] = stdev(values)
                network.metrics[name] = fmean(values) if network.spread[name] else values[0]
    return network
