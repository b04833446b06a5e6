"""One ask of the default search: fit the surrogates, maximise the acquisition function, and pick a fidelity."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar

import numpy as np
from threadpoolctl import ThreadpoolController

from archscout._arrays import Array, Codes, Rng
from archscout.errors import Exhausted, OutOfTime
from archscout.features.blocks import features_of
from archscout.predictors.curves import CurveModel
from archscout.predictors.gp import GaussianProcess
from archscout.spaces import Space
from archscout.strategies.bayesian._cost import Thrift
from archscout.strategies.bayesian._fidelity import Fidelity
from archscout.strategies.bayesian._odds import PriorOdds
from archscout.strategies.bayesian._stages import Stages
from archscout.strategies.bayesian._surrogates import Fitter, Surrogate, Surrogates, working_rows
from archscout.strategies.bayesian._transfer import PriorMean, favourites, hint_columns
from archscout.strategies.bayesian.acquisition import Acquisition, constrained
from archscout.strategies.bayesian.config import DEFAULT_CONFIG, SearchConfig
from archscout.strategies.candidates import best_distinct, climb, fresh, neighbours, untried
from archscout.strategies.protocol import COMPLETE, FAILED, PARTIAL, PENDING, History, OneAtATime, Proposal

_thread_pools = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """The matrices are small, and one thread gives the same bits on every run."""
    return _thread_pools().limit(limits=1, user_api="blas")


@dataclass(frozen=True)
class BayesianSearch(OneAtATime):
    """Bayesian optimisation on structural features, with constraints, transfer and multi-fidelity.

    Args:
        config: The tuned numbers. Only an ablation needs to give them.
    """

    config: SearchConfig = DEFAULT_CONFIG
    screens: ClassVar[bool] = True
    """It has rules and limits checked only for its best candidates."""

    def choose(self, space: Space, history: History, rng: Rng) -> Proposal:
        with one_thread():
            return _Ask(space, history, rng, self.config).proposal()


def default_search() -> BayesianSearch:
    """The strategy named "default". It has no settings: one set of numbers serves every space."""
    return BayesianSearch()


class _Ask:
    def __init__(self, space: Space, history: History, rng: Rng, config: SearchConfig) -> None:
        self.space, self.history, self.rng, self.config = space, history, rng, config
        self.features = features_of(space, config.features)
        self.fitter = Fitter(history, self.features, config)
        self.prior_mean = PriorMean(self.features, history.sources, config)
        self.rows = working_rows(history, config.max_rows)
        self.x = self._describe(history.codes[self.rows])
        self.odds = PriorOdds(self.features, history, config)
        self.stages = Stages(space, history, self.rows, config)
        self.fidelity = Fidelity(self.stages, history, self.rows, config)
        self.thrift = Thrift(space, self.features, history, self.rows, self.x, self.stages.run, self.fitter)

    def _describe(self, codes: Codes) -> Array:
        return self.prior_mean(self.features(codes))

    def proposal(self) -> Proposal:
        history, config, trends = self.history, self.config, self.prior_mean.trends
        design_size = config.design_size if self.odds.is_informed or history.sources else config.blind_design_size
        if len(history.schedules) > 1:
            design_size = max(design_size, config.ladder_design)
        is_designed = (history.status != FAILED).sum() >= design_size
        if not (is_designed and (history.status == COMPLETE).any() and self.stages.is_modelled.sum() > 1):
            return self._opening(is_designed)

        surrogates = Surrogates(history, self.rows, self.x, self.stages, trends, self.fitter)
        score = surrogates.objectives[0].process
        acquisition = Acquisition(surrogates, self.features.has_ranges, config, self.rng)
        codes, gains = self._maximise(lambda x: acquisition(x) + self.odds.fading(x, score), self._leaders(surrogates))
        known = self.x
        if history.hints:
            codes = best_distinct(self.space, codes, gains, config.hinted_candidates)
            hints, hint_trends = hint_columns(history.hints(np.vstack([history.codes[self.rows], codes])), config)
            known, x = np.split(np.hstack([np.vstack([self.x, self._describe(codes)]), hints]), [len(self.rows)])
            surrogates = Surrogates(history, self.rows, known, self.stages, trends + hint_trends, self.fitter)
            acquisition = Acquisition(surrogates, self.features.has_ranges, config, self.rng)
            gains = acquisition(x) + self.odds.fading(x, score) + self.thrift(codes, x) if len(x) else np.empty(0)
        # Of screened candidates, only the best is sure to pass.
        best = np.argsort(-gains, kind="stable")[: 1 if history.screen else config.finalists]
        waiting = self.stages.waiting
        return self._decide(
            np.vstack([codes[best], history.codes[self.rows[waiting]]]),
            np.vstack([x[best] if history.hints else self._describe(codes[best]), known[waiting]]),
            np.r_[np.full(len(best), -1), waiting],
            surrogates.objectives[0],
            acquisition,
            gains[best],
        )

    def _decide(
        self, codes: Codes, x: Array, places: Array, score: Surrogate, acquisition: Acquisition, untried_gains: Array
    ) -> Proposal:
        """Among the untried finalists, whose `places` in the rows are -1, and the partial trials."""
        model, fidelity = score.process, self.fidelity
        left = fidelity.left_to_train(places)
        allowed = self.thrift.can_finish(codes, x, left)
        if not allowed.any():
            raise OutOfTime("no training would end within the budget of time")
        schedules = np.full(len(x), self.history.full_schedule)
        if not isinstance(model, CurveModel):
            mean, gains = model.mean(x), untried_gains
            if (begun := places >= 0).any():
                extra = self.odds.fading(x[begun], model) + self.thrift(codes[begun], x[begun], left[begun])
                gains = np.r_[gains, acquisition(x[begun]) + extra]
        else:
            outlook = fidelity.outlook(model, x, places)
            mean = outlook.mean
            # On a front each network has its own rivals, which a promising one is about so far behind.
            to_beat = mean + outlook.sd if acquisition.incumbent is None else acquisition.incumbent
            efficiency, schedules = fidelity.plan(outlook, to_beat, places)
            gains = acquisition.given(x, mean, outlook.sd) + efficiency
            regardless = acquisition.given(x, *model.by_final_scores(x)) + fidelity.in_doubt(left)
            schedules = np.where(regardless > gains, self.history.full_schedule, schedules)
            gains = np.maximum(gains, regardless) + self.odds.fading(x, model) + self.thrift(codes, x, left)
            if not len(untried_gains):
                allowed &= fidelity.has_a_chance(outlook, to_beat)
            if not allowed.any():
                raise Exhausted("every network has been tried, and no partial trial is likely to be the best")
        row = int(np.flatnonzero(allowed)[gains[allowed].argmax()])
        is_full = schedules[row] == self.history.full_schedule
        predicted = score.warp.inverse(mean[[row]]).tolist() if is_full else ()
        return Proposal(codes[[row]], {"weights": self.fitter.memory}, predicted, [int(schedules[row])])

    def _opening(self, is_designed: bool) -> Proposal:
        """On a ladder, the design runs the shortest schedule, and then its leader the full one."""
        history, stages = self.history, self.stages
        has_full = ((history.epochs == history.full_schedule) & np.isin(history.status, (PENDING, COMPLETE))).any()
        codes, gains = history.codes[:0], np.empty(0)
        if not (is_designed and len(stages.waiting) and not has_full):
            codes, gains = self._initial_design()
        schedule = int(stages.schedules[0])
        if not len(codes):
            waiting = self.rows[stages.waiting]
            codes, gains, schedule = history.codes[waiting], history.scores[waiting, 0], history.full_schedule
        best = codes[[int(gains.argmax())]]
        if not self.thrift.can_finish(best, self.features(best)).all():
            raise OutOfTime("no training would end within the budget of time")
        return Proposal(best, {"weights": self.fitter.memory}, epochs=[schedule])

    def _initial_design(self) -> tuple[Codes, Array]:
        """Before there is anything to fit: promising networks that are unlike those already asked for."""
        history, config, trends = self.history, self.config, self.prior_mean.trends
        too_costly = ((history.status == PARTIAL) & (history.measured > history.bounds).any(axis=1)).sum()
        if too_costly >= config.design_size:
            # They were stopped without a score, so the way to the first results is a model of the constraints.
            constraints = Surrogates(history, self.rows, self.x, self.stages, trends, self.fitter).constraints
            return self._maximise(lambda x: constrained(np.zeros(len(x)), x, constraints), history.codes[:0])
        failing = (history.status == FAILED).sum() + too_costly > (history.status == COMPLETE).sum()
        proven = untried(self.space, history, favourites(self.space, history.sources, config.source_favourites))
        if len(proven) and not failing:
            return self._screened(proven, -np.arange(len(proven)), lambda x: np.full(len(x), -len(proven)), False)
        kernel = self.fitter.kernel(trends)
        asked = self.x
        process = GaussianProcess(kernel, kernel.centre, asked, np.zeros(len(asked))) if len(asked) else None

        def appeal(x: Array) -> Array:
            sd = process.predict(x)[1] if process else 0
            jitter = config.design_jitter * self.rng.gumbel(size=len(x))
            return self.odds.for_design(x, failing) + config.design_novelty * sd + jitter

        codes = history.codes[:0]
        if len(asked) - len(history.enqueued) < config.alike_trials and not failing:
            codes = self._with_layers_alike(history.codes[:0])
        if not len(codes) and self.odds.is_informed and not failing:
            return self._maximise(appeal, history.codes[list(history.enqueued)])
        if not len(codes):
            codes = self._fresh(config.design_pool)
        return self._screened(codes, self._net_gain(appeal, codes), appeal, must_climb=False)

    def _with_layers_alike(self, parents: Codes) -> Codes:
        """Untried networks whose chains repeat one layer, made from `parents` and from random networks."""
        space = self.space
        if not self.features.has_chains:
            return parents[:0]
        drawn = space.without_restrictions().sample(self.config.random_candidates, self.rng)
        codes = untried(space, self.history, space.tidy(space.with_layers_alike(np.vstack([parents, drawn]))))
        return codes[space.valid(codes)]

    def _leaders(self, surrogates: Surrogates) -> Codes:
        """The best results. A front grows with its objectives, which count up to three."""
        codes, scores = self.history.results()
        score = surrogates.objectives[0]
        if isinstance(score.process, CurveModel) and len(surrogates.objectives) == 1 and not len(self.history.bounds):
            known = self.stages.is_modelled  # A partial trial may lead too.
            codes, scores = self.history.codes[self.rows[known]], score.at_rows[known]
        count = self.config.parents * min(self.history.scores.shape[1], 3) ** 2
        return codes[np.argsort(-scores, kind="stable")[:count]]

    def _fresh(self, n: int) -> Codes:
        try:
            return fresh(self.space, self.history, n, self.rng)
        except Exhausted:
            if len(self.stages.waiting):
                return self.history.codes[:0]
            raise

    def _starts(self, parents: Codes) -> Codes:
        """Where climbing begins: random networks, and the neighbours of `parents`."""
        config = self.config
        codes = self._fresh(config.random_candidates)
        if not len(parents):
            return codes
        near = neighbours(self.space, self.history, parents, config.neighbours_of_results, self.rng)
        codes = np.vstack([codes, near, self._with_layers_alike(parents)])
        if len(codes) >= config.random_candidates + config.neighbours_of_results // 10:
            return codes
        # In a sparse list few steps land on a network, so sampling must do climbing's work.
        more = self._fresh(config.neighbours_of_results + config.climbs * config.neighbours_per_climb)
        return np.vstack([codes, more])

    def _climb(self, gain: Callable[[Array], Array], starts: Codes) -> tuple[Codes, Array]:
        space, config = self.space, self.config
        step = partial(neighbours, space, self.history, n=config.neighbours_per_climb, rng=self.rng)
        return climb(space, starts, partial(self._net_gain, gain), step, config.parents, config.climbs)

    def _net_gain(self, gain: Callable[[Array], Array], codes: Codes) -> Array:
        if not len(codes):
            return np.empty(0)
        x = self._describe(codes)
        return gain(x) + self.thrift(codes, x) + self.odds.out_of_corners(codes)

    def _maximise(self, gain: Callable[[Array], Array], parents: Codes) -> tuple[Codes, Array]:
        """Untried networks, with their gains for their costs: all of a small space, or the fruit of climbing."""
        whole = self.features.whole_space
        if whole and (new := ~self.history.tried(whole.keys)).any():
            codes = whole.codes[new]
            gains = (gain(self.prior_mean(whole.x)) + self.thrift(whole.codes, whole.x))[new]
        elif len(starts := self._starts(parents)):
            codes, gains = self._climb(gain, starts)
        else:
            return starts, np.empty(0)
        return self._screened(codes, gains, gain, must_climb=True)

    def _screened(
        self, codes: Codes, gains: Array, gain: Callable[[Array], Array], must_climb: bool
    ) -> tuple[Codes, Array]:
        if not (screen := self.history.screen) or not len(codes):
            return codes, gains
        try:
            return screen(self.history, codes, gains, partial(self._net_gain, gain), must_climb, self.rng)
        except Exhausted:
            if len(self.stages.waiting):
                return codes[:0], gains[:0]
            raise
