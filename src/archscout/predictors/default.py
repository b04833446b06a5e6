"""The default model."""

import numpy as np
from scipy.stats import rankdata

from archscout.arrays import Array, Codes, Rng, chunks
from archscout.features.blocks import features_of
from archscout.predictors.gaussian import GaussianProcess, fit_weights
from archscout.spaces import Space


class DefaultModel:
    def __init__(self, space: Space) -> None:
        self._space, self._features = space, features_of(space)

    def fit(self, codes: Codes, scores: Array, rng: Rng) -> None:
        rows = rng.permutation(len(codes))[:1000]
        x, y = self._features(codes[rows]), rankdata(scores[rows])
        y = (y - y.mean()) / (y.std() or 1)
        self._levels = np.sort(y), np.sort(scores[rows])
        self._gp = GaussianProcess(x, y, self._features.widths, fit_weights(x[:300], y[:300], self._features.widths))

    def predict(self, codes: Codes) -> Array:
        return self.predict_with_std(codes)[0]

    def predict_with_std(self, codes: Codes) -> tuple[Array, Array]:
        mean, sd = np.hstack([self._gp.predict(self._features(codes[rows])) for rows in chunks(len(codes), 4096)])
        sd = np.sqrt(sd**2 + self._gp.noise)
        low, middle, high = (np.interp(mean + z * sd, *self._levels) for z in (-1, 0, 1))
        return middle, (high - low) / 2
