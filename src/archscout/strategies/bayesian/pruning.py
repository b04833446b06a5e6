"""Whether a running trial should go on, by the same model and the same index that chose it."""

from functools import cached_property

import numpy as np

from archscout._arrays import Array
from archscout.features.blocks import features_of
from archscout.predictors.curves import CurveModel, Outlook
from archscout.spaces import Space
from archscout.spaces.parts import Variable
from archscout.strategies.bayesian._fidelity import Fidelity
from archscout.strategies.bayesian._pace import may_start_slowly
from archscout.strategies.bayesian._stages import Curve, Stages
from archscout.strategies.bayesian._surrogates import Fitter, curve_model, working_rows
from archscout.strategies.bayesian._transfer import PriorMean
from archscout.strategies.bayesian.acquisition import log_improvement
from archscout.strategies.bayesian.config import DEFAULT_CONFIG
from archscout.strategies.bayesian.search import BayesianSearch, one_thread
from archscout.strategies.protocol import PARTIAL, PENDING, History, Strategy

_ALIKE = 0.35
"""Numbers within this share of their range are alike. Two different choices never are."""


class Pruner:
    """For the trials that are pending in a `history`. It serves until another trial starts or ends.

    The numbers are the default search's, unless the `strategy` brings its own.
    """

    def __init__(self, space: Space, history: History, strategy: Strategy | None) -> None:
        self._space, self._history = space, history
        self._is_chosen_by_index = isinstance(strategy, BayesianSearch)
        self._config = strategy.config if isinstance(strategy, BayesianSearch) else DEFAULT_CONFIG
        self._rows = np.union1d(working_rows(history, self._config.max_rows), np.flatnonzero(history.status == PENDING))
        self._stages = Stages(space, history, self._rows, self._config)

    @cached_property
    def _fitted(self) -> tuple[CurveModel, Array]:
        """The model, and the features of the rows."""
        features = features_of(self._space, self._config.features)
        prior_mean = PriorMean(features, self._history.sources, self._config)
        x = prior_mean(features(self._history.codes[self._rows]))
        fitter = Fitter(self._history, features, self._config)
        return curve_model(self._stages, x, x[:0], prior_mean.trends, fitter), x

    def stage_of(self, row: int, curve: Curve, again: bool) -> tuple[int, float] | None:
        """The stage and score by which to judge the trial at a `row` of the history, if a decision is due.

        One is due at each new stage, and `again` at each report of a training that was told to stop.
        """
        reached = self._stages.just_reached(self._place(row), curve, again)
        earlier = self._earlier(row)
        if reached and earlier >= 0 and not self._stages.lies_ahead(earlier)[reached[0]]:
            return None  # It was taken up again to see more than that.
        return reached

    def _place(self, row: int) -> int:
        return int(np.searchsorted(self._rows, row))

    def _earlier(self, row: int) -> int:
        """The place of the partial trial that this one takes up, or -1."""
        history, rows = self._history, self._rows
        same = (history.keys[rows] == history.keys[row]) & (history.status[rows] == PARTIAL)
        return int(np.flatnonzero(same).max(initial=-1))

    def _may_start_slowly(self, row: int, curve: Curve, stage: int, score: float, to_beat: float) -> bool:
        """By its shape; or by its kind, where there is no shape to go by or a stop gives no budget back."""
        stages = self._stages
        if may_start_slowly(stages.progress(self._place(row), curve), stages.latest_finished(), to_beat, self._config):
            return True
        is_cautious = self._history.spending.counts_trainings or len(curve) == 1
        return is_cautious and self._leads_its_kind(row, stage, score)

    def _leads_its_kind(self, row: int, stage: int, score: float) -> bool:
        """Whether it has a value that no complete trial which was ahead of it had."""
        ahead = self._rows[self._stages.is_finished & (self._stages.scores[:, stage] >= score)]
        for part in self._space.parts(self._history.codes[np.r_[row, ahead]]):
            if isinstance(part, Variable) and part.active[0]:
                gaps = np.abs(part.value[1:] - part.value[0])[part.active[1:]]
                if gaps.min(initial=np.inf) > _ALIKE:
                    return True
        return False

    def _keeps_up(self, stage: int, score: float, to_beat: float) -> bool:
        """Whether it trails its rival by next to nothing of what that went on to gain, as before learning sets in."""
        early, final = self._stages.scores[:, [stage, -1]].T
        rival = early[final == to_beat]
        return bool((rival - score <= self._config.dead_heat * np.maximum(to_beat - rival, 0)).any())

    def should_stop(self, row: int, curve: Curve, stage: int, score: float, to_beat: float) -> bool:
        """Whether the trial's index has fallen well below what it was at its start, which the next best is near to."""
        if self._keeps_up(stage, score, to_beat) or self._may_start_slowly(row, curve, stage, score, to_beat):
            return False
        config, earlier = self._config, np.array([self._earlier(row)])
        fidelity = Fidelity(self._stages, self._history, self._rows, config)
        with one_thread():
            model, known = self._fitted
            x = known[[self._place(row)]]
            target = float(model.warps[-1](to_beat))
            now = model.outlook(x, stage, model.target(stage, score))
            if self._is_chosen_by_index:
                at_start = fidelity.outlook(model, x, earlier)
            else:
                at_start = _of_any_network(model, known[self._stages.is_modelled])
            regardless = log_improvement(*model.by_final_scores(x), target)
        going_on = max(
            log_improvement(now.mean, now.sd, target) + fidelity.going_on(now, stage, target),
            regardless + np.log(config.doubt / (1 - self._stages.shares[stage])),
        )
        anew = log_improvement(at_start.mean, at_start.sd, target) + fidelity.plan(at_start, target, earlier)[0]
        return bool(going_on < anew + np.log(config.patience))


def _of_any_network(model: CurveModel, x: Array) -> Outlook:
    """Of a network like the earlier ones, which is all that is known of another strategy's next choice."""
    outlook = model.outlook(x)
    variances = outlook.variances.mean(axis=0)
    variances[0] += outlook.mean.var()
    return Outlook(outlook.mean.mean(keepdims=True), variances[None])
