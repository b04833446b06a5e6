"""Models that regress a transform of the scores on an encoding, and answer in the scores' own units."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from statistics import NormalDist
from typing import Any

import numpy as np

from archscout._arrays import Array, Codes, Keys, Rng, held_out_folds
from archscout._validation import one_of, whole_number
from archscout.errors import DataError, OptionError, shown
from archscout.predictors.transforms import TARGETS, Warp
from archscout.spaces import Space

type Fitted = Callable[[Array], Array]
"""A trained model, from (n, columns) to (n,)."""

_FOLDS = 3


class Regression(ABC):
    """A model made of an encoding and a learner. Its error is cross-validated, once and only if it is asked for."""

    def __init__(self, space: Space, encode: Callable[[Codes], Array], targets: str) -> None:
        self._space, self.encode = space, encode
        self._transform = TARGETS[one_of("kind of targets", targets, TARGETS)]

    @abstractmethod
    def _learn(self, x: Array, y: Array, rng: Rng) -> Fitted: ...

    def fit(self, codes: Codes, scores: Array, rng: Rng) -> None:
        self._warp = Warp(scores, self._transform(scores))
        x, y = self.encode(codes), self._warp.targets
        self._keep_for_validation(x, y, self._space.keys(codes), rng)
        self._fitted = self._learn(x, y, rng)

    def _keep_for_validation(self, x: Array, y: Array, networks: Keys, rng: Rng) -> None:
        """The rows of one network will stay on one side of each split."""
        self._data = x, y, networks
        self._seed = int(rng.integers(2**31))
        self._error = np.nan

    def merit(self, codes: Codes) -> Array:
        """The predictions on the scale that the model learned."""
        return self._fitted(self.encode(codes))

    def merit_with_sd(self, codes: Codes) -> tuple[Array, Array | float]:
        """Also how unsure the model is, on that scale."""
        return self.merit(codes), self._validated_error()

    def predict(self, codes: Codes) -> Array:
        return self._warp.cautious_inverse(self.merit(codes))

    def predict_with_std(self, codes: Codes) -> tuple[Array, Array]:
        merit = self.merit(codes)
        return self._warp.cautious_inverse(merit), self._warp.spread(merit, self._validated_error())

    def interval(self, codes: Codes, coverage: float) -> tuple[Array, Array]:
        mean, std = self.predict_with_std(codes)
        reach = NormalDist().inv_cdf(0.5 + coverage / 2) * std
        return mean - reach, mean + reach

    def _validated_error(self) -> float:
        if np.isnan(self._error):
            x, y, networks = self._data
            rng = np.random.default_rng(self._seed)
            splits = held_out_folds(networks, _FOLDS, rng)
            misses = [self._learn(x[~held], y[~held], rng)(x[held]) - y[held] for held in splits]
            self._error = float(np.sqrt(np.mean(np.concatenate(misses) ** 2))) if misses else 1.0
        return self._error


def layer_widths(name: str, value: object) -> tuple[int, ...]:
    if not isinstance(value, list | tuple):
        raise OptionError(f"{name} is {shown(value)}; expected a list of widths, such as [128, 128]")
    return tuple(whole_number(f"a width in {name}", width, 1, 2**14) for width in value)


def checked_epochs(epochs: Any, n: int) -> Array:
    """(n,) floats, from one count of epochs or from one for each row."""
    with suppress(ValueError):  # A ragged list, or one of another length.
        counts = np.broadcast_to(epochs, n)
        if counts.dtype.kind in "iuf" and (np.isfinite(counts) & (counts >= 0)).all():
            return counts.astype(float)
    raise DataError(f"epochs is {shown(epochs)}; expected a number of epochs, or one for each of {n} architectures")
