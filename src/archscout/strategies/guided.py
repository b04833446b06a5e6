"""The default search."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from archscout.arrays import Rng
from archscout.features.blocks import features_of
from archscout.predictors.gaussian import GaussianProcess, fit_weights
from archscout.spaces import Space
from archscout.strategies.candidates import fresh, neighbours
from archscout.strategies.protocol import History, OneAtATime, Proposal


@dataclass(frozen=True)
class GuidedSearch(OneAtATime):
    def choose(self, space: Space, history: History, rng: Rng) -> Proposal:
        codes, scores = history.results()
        features = features_of(space)
        if len(codes) < 5 or not len(features.widths):
            return Proposal(fresh(space, history, 1, rng))
        order = np.argsort(-scores)[:200]
        codes, scores = codes[order], scores[order]
        y = -np.log(1 - (rankdata(scores) - 0.5) / len(scores))
        y, x = (y - y.mean()) / (y.std() or 1), features(codes)
        theta = history.memory.get("theta")
        if theta is None or len(history) % 4 == 0:
            theta = fit_weights(x, y, features.widths, theta).tolist()
        pool = np.vstack([fresh(space, history, 400, rng), neighbours(space, history, codes[:5], 300, rng)])
        mean, sd = GaussianProcess(x, y, features.widths, np.array(theta)).predict(features(pool))
        best = (mean + sd).argmax()
        return Proposal(pool[[best]], {"theta": theta}, [float(np.interp(mean[best], y[::-1], scores[::-1]))])
