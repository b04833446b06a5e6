"""The predictor that users call, in the manner of scikit-learn."""

from collections.abc import Iterable
from typing import Any, Literal, Self, overload

import numpy as np

from archscout._arrays import Array, Codes, chunks
from archscout._typing import Arch
from archscout.errors import DataError, StudyError, shown
from archscout.predictors.registry import Regressor, make_model
from archscout.predictors.transforms import too_large
from archscout.spaces import Space
from archscout.spaces.base import checked_space


class Predictor:
    """Predicts the scores of untrained architectures from trained ones, in the scores' own units.

    It is a scikit-learn estimator, so `clone`, `cross_val_score` and `GridSearchCV` take it. Each call has a twin
    that ends in `_codes` and takes a batch that is already encoded.

    Args:
        space: The space of the architectures.
        method: One of the names in `METHODS`, or a `Regressor` of your own, which is copied for each fit.
        minimize: Whether lower scores are better. Predictions are most exact among the good scores.
        seed: Makes fits repeatable.
        **settings: They go to the method. Your own regressor has two: `encoding` is "features", "one-hot", "paths"
            or a function from a list of architectures to a matrix, and `targets` is "ranks", "log-gap" or "raw".

    Examples:
        >>> import archscout as nas
        >>> from sklearn.linear_model import Ridge
        >>> predictor = nas.Predictor(nas.Int(1, 99), Ridge()).fit([10, 30, 50, 70], [0.1, 0.3, 0.5, 0.7])
        >>> small, large = predictor.predict([20, 60])
        >>> bool(small < large)
        True
    """

    def __init__(
        self,
        space: Space,
        method: str | Regressor = "default",
        minimize: bool = False,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        # The arguments are kept as given, which `clone` requires. Making the unfitted model checks them.
        self.model = make_model(method, checked_space("the space", space), **settings)
        self.space, self.method, self.minimize, self.seed, self.settings = space, method, minimize, seed, settings
        self._sign = -1 if minimize else 1
        self._fitted = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments.

        Args:
            deep: Whether to add those of your own regressor, as `method__name`.
        """
        params = {name: getattr(self, name) for name in ("space", "method", "minimize", "seed")} | self.settings
        nested: dict[str, Any] = getattr(self.method, "get_params", dict)() if deep else {}
        return params | {f"method__{name}": value for name, value in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Change arguments, and forget any fit. If one is refused, nothing changes.

        Args:
            **params: As `get_params` names them.
        """
        from sklearn.base import clone

        params = self.get_params(deep=False) | params
        if hasattr(params["method"], "set_params"):
            nested = {name.removeprefix("method__"): params.pop(name) for name in list(params) if "__" in name}
            params["method"] = clone(params["method"]).set_params(**nested) if nested else params["method"]
        vars(self).update(vars(Predictor(**params)))
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted

    def fit(self, archs: Iterable[Arch], scores: Iterable[float], **extra: Any) -> Self:
        """Learn from scratch.

        Args:
            archs: Two or more trained architectures. One may be there several times.
            scores: A finite number for each.
            **extra: They go to the method, as `epochs` does to one that learns across epochs.
        """
        return self.fit_codes(self._encode(archs), scores, **extra)

    def fit_codes(self, codes: Codes, scores: Iterable[float], **extra: Any) -> Self:
        """`fit` for an encoded batch."""
        try:
            values = np.array(scores if isinstance(scores, np.ndarray) else list(scores), float)
        except TypeError, ValueError:
            raise DataError(f"the scores are {shown(scores)}; expected a list of numbers") from None
        if values.shape != (len(codes),) or len(codes) < 2:
            raise DataError(f"got {len(codes)} architectures and {values.size} scores; expected as many, and 2 or more")
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise DataError(f"score {bad[0]} is {values[bad[0]]}; expected finite numbers, so leave failed runs out")
        largest = np.abs(values).argmax()
        if fault := too_large(values[largest]):
            raise DataError(f"score {largest} {fault}")
        self.model.fit(codes, self._sign * values, np.random.default_rng(self.seed), **extra)
        self._fitted = True
        return self

    @overload
    def predict(self, archs: Iterable[Arch], return_std: Literal[False] = False, **extra: Any) -> Array: ...
    @overload
    def predict(self, archs: Iterable[Arch], return_std: Literal[True], **extra: Any) -> tuple[Array, Array]: ...
    def predict(self, archs: Iterable[Arch], return_std: bool = False, **extra: Any) -> Array | tuple[Array, Array]:
        """The predicted scores.

        Args:
            archs: A list of architectures.
            return_std: Whether to return a pair of the scores and their standard deviations.
            **extra: They go to the method, as `epochs` does to one that was fitted with epochs.
        """
        return self.predict_codes(self._encode(archs), return_std, **extra)

    def predict_codes(self, codes: Codes, return_std: bool = False, **extra: Any) -> Any:
        """`predict` for an encoded batch."""
        self._require_fit()
        if not return_std:
            return self._sign * self.model.predict(codes, **extra)
        mean, std = self.model.predict_with_std(codes, **extra)
        return self._sign * mean, std

    def interval(self, archs: Iterable[Arch], coverage: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper bounds between which a training's result should fall.

        Args:
            archs: A list of architectures.
            coverage: The share of trainings that should fall between them.
        """
        return self.interval_codes(self._encode(archs), coverage)

    def interval_codes(self, codes: Codes, coverage: float = 0.9) -> tuple[Array, Array]:
        """`interval` for an encoded batch."""
        self._require_fit()
        if not 0 < coverage < 1:
            raise DataError(f"coverage is {shown(coverage)}; expected a share between 0 and 1")
        low, high = self.model.interval(codes, coverage)
        return (-high, -low) if self.minimize else (low, high)

    def _encode(self, archs: Iterable[Arch]) -> Codes:
        if isinstance(archs, str | dict):
            raise DataError(f"got the one architecture {shown(archs)}; expected a list of them")
        listed = list(archs)
        return np.vstack([self.space.encode(listed[rows]) for rows in chunks(len(listed), 20_000)])

    def _require_fit(self) -> None:
        if not self._fitted:
            raise StudyError("the predictor has not been fitted; expected a call of fit first")
