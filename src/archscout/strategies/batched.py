"""Searches that train a predictor, hand out a batch that it likes, and repeat.

A batch is planned at its first ask and waits in the history's memory, so the other asks cost almost nothing.
"""

import base64
import zlib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from archscout._arrays import Array, Codes, Rng
from archscout._validation import whole_number
from archscout.errors import OptionError, shown
from archscout.predictors.registry import Regressor, is_regressor, make_model
from archscout.predictors.regression import Regression
from archscout.spaces import Space
from archscout.strategies.candidates import fresh, neighbours
from archscout.strategies.protocol import COMPLETE, FAILED, History, OneAtATime, Proposal

type CandidateSource = Callable[[Space, History, Rng], Codes]
"""Untried networks, at least one."""
type Selection = Callable[[Regression, Codes, Rng], Array]
"""From a fitted model and candidates to their rows, most wanted first."""
type PredictorChoice = Mapping[str, Any] | Regressor | None
"""Settings for a search's predictor, a regressor in its place, or `{"name": regressor, setting: ...}`."""


def pack(rows: Array) -> str:
    """An array of floats as short text, NaN included."""
    return base64.b64encode(zlib.compress(rows.astype("<f8").tobytes())).decode()


def unpack(text: str, width: int) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8").reshape(-1, width).copy()


def predictor_settings(predictor: PredictorChoice) -> dict[str, Any]:
    """As a dict, which has a "name" if the user gave a regressor."""
    if isinstance(predictor, Mapping | None):
        return dict(predictor or {})
    if not is_regressor(predictor):
        raise OptionError(f"predictor is {shown(predictor)}; expected a dict of settings, or a regressor")
    return {"name": predictor}


def training_data(history: History) -> tuple[Codes, Array]:
    """The complete trials, then the failed ones with the worst score, so that a search learns to avoid them."""
    codes, scores = history.results()
    failed = history.codes[history.status == FAILED]
    return np.vstack([codes, failed]), np.append(scores, np.full(len(failed), scores.min(initial=np.inf)))


@dataclass(eq=False)
class BatchedSearch(OneAtATime):
    """`initial` opening trials, then batches of `batch`. `predictor` has the settings of `method`."""

    method: str
    predictor: PredictorChoice
    initial: int
    batch: int

    def __post_init__(self) -> None:
        self.initial = whole_number("initial", self.initial, 2)
        self.batch = whole_number("batch", self.batch)
        predictor_settings(self.predictor)

    @abstractmethod
    def plan(self, space: Space, history: History, model: Regression, rng: Rng) -> tuple[Codes, dict[str, Any]]:
        """Fit the new `model`, and return one or more untried networks, best first, and what to remember."""

    def fit(self, model: Any, history: History, rng: Rng) -> None:
        """Fit a new model of the kind that `method` names."""
        model.fit(*training_data(history), rng)

    def opening(self, space: Space, history: History, n: int, rng: Rng) -> Codes:
        """From 1 to `n` of the networks to train before there is a predictor."""
        return fresh(space, history, 1, rng)

    def ready(self, history: History) -> bool:
        """With many workers most first trials may still be running, and a batch planned on the few would be wasted."""
        return len(history) >= self.initial and (history.status == COMPLETE).sum() >= max(2, self.initial // 2)

    def predicts_the_objective(self, history: History) -> bool:
        """With several objectives or limits, a model learns an order of trials, which is in no metric's units."""
        return history.scores.shape[1] == 1 and not len(history.bounds)

    def choose(self, space: Space, history: History, rng: Rng) -> Proposal:
        memory = dict(history.memory)
        if "batch" in memory:
            waiting = unpack(memory["batch"], space.width + 1)
            waiting = waiting[~history.tried(space.keys(waiting[:, 1:]))]
            waiting = waiting[space.valid(waiting[:, 1:])]  # A measurement may have ruled some out since.
            if len(waiting):
                return _first(waiting, memory)
        predicted = None
        if self.ready(history):
            model = self._model(space)
            codes, memory = self.plan(space, history, model, rng)
            predicted = model.predict(codes) if self.predicts_the_objective(history) else None
        else:
            if not memory:
                self._model(space)  # A wrong setting is better found before the first training than after many.
            codes = self.opening(space, history, max(self.initial - len(history), 1), rng)
        waiting = np.column_stack([np.full(len(codes), np.nan) if predicted is None else predicted, codes])
        return _first(waiting, memory | {"batch": pack(waiting)})

    def _model(self, space: Space) -> Regression:
        settings = predictor_settings(self.predictor)
        method = settings.pop("name") if is_regressor(settings.get("name")) else self.method
        return cast(Regression, make_model(method, space, **settings))


def _first(waiting: Array, memory: Mapping[str, Any]) -> Proposal:
    """`waiting` has a prediction in its first column, and then the codes."""
    return Proposal(waiting[:1, 1:], memory, [None if np.isnan(waiting[0, 0]) else float(waiting[0, 0])])


@dataclass(eq=False)
class PredictorSearch(BatchedSearch):
    """A predictor, a source of candidates, and a rule that selects among them."""

    candidates: CandidateSource
    select: Selection

    def plan(self, space: Space, history: History, model: Regression, rng: Rng) -> tuple[Codes, dict[str, Any]]:
        pool = self.candidates(space, history, rng)
        self.fit(model, history, rng)
        return pool[self.select(model, pool, rng)[: self.batch]], {}


class RandomPool:
    def __init__(self, size: int) -> None:
        self.size = whole_number("pool", size)

    def __call__(self, space: Space, history: History, rng: Rng) -> Codes:
        return fresh(space, history, self.size, rng)


class MutantsOfTheBest:
    def __init__(self, size: int, parents: int) -> None:
        self.size = whole_number("pool", size)
        self.parents = whole_number("parents", parents)

    def __call__(self, space: Space, history: History, rng: Rng) -> Codes:
        codes, scores = history.results()
        best = codes[np.argsort(-scores, kind="stable")[: self.parents]]
        mutants = neighbours(space, history, best, 4 * self.size, rng)[: self.size]
        return mutants if len(mutants) else fresh(space, history, self.size, rng)


def greedy(model: Regression, pool: Codes, rng: Rng) -> Array:
    return np.argsort(-model.merit(pool), kind="stable")


class AmongTheTop:
    """The `top` best predictions in random order, then the rest."""

    def __init__(self, top: int) -> None:
        self.top = whole_number("top", top)

    def __call__(self, model: Regression, pool: Codes, rng: Rng) -> Array:
        order = greedy(model, pool, rng)
        rng.shuffle(order[: self.top])
        return order


def thompson(model: Regression, pool: Codes, rng: Rng) -> Array:
    """Independent Thompson sampling: one draw for each candidate."""
    return np.argsort(-rng.normal(*model.merit_with_sd(pool)), kind="stable")
