"""Methods side by side on one benchmark: the same seeds for each, and means with their intervals."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from archscout._arrays import Array
from archscout._validation import whole_number
from archscout.benchmarks import repeat
from archscout.benchmarks._progress import Progress, quiet
from archscout.benchmarks.costs import costs_of, search_by_cost
from archscout.benchmarks.table import Benchmark
from archscout.predictors import Regressor
from archscout.strategies.protocol import Strategy
from archscout.strategies.registry import make_strategy

MAX_POINTS = 50_000_000
"""The most trainings in one comparison, over all its runs."""


@dataclass(frozen=True)
class Estimate:
    """Means over seeds, and half the width of their 95% Student intervals, which is NaN for a single seed."""

    mean: Array
    margin: Array

    @classmethod
    def of(cls, values: Array) -> Estimate:
        """From (seeds, points)."""
        n = len(values)
        spread = values.std(axis=0, ddof=1) if n > 1 else np.full(values.shape[1], np.nan)
        return cls(values.mean(axis=0), stdtrit(n - 1, 0.975) * spread / np.sqrt(n))

    def plain(self) -> dict[str, Any]:
        return {"mean": _plain(self.mean), "margin": _plain(self.margin)}


@dataclass(frozen=True)
class Searches:
    """One strategy's runs."""

    best: Array
    """(seeds, budget): the best objective after each training."""
    test: Array | None
    """(seeds, budget): the test score of that same network, which the search never saw."""
    to_best: Array
    """(seeds,) the trainings that it took to reach the benchmark's best; inf where the budget was too small."""
    seconds: float
    """The processor time of choosing one trial, as a median over the runs."""
    unit: str = "trainings"
    """What is spent. `to_best` is in this unit."""
    step: float = 1.0
    """How much of it a mean training costs, which is the distance between the columns of `best` and `test`."""

    def plain(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "step": self.step,
            "best": Estimate.of(self.best).plain(),
            "test": None if self.test is None else Estimate.of(self.test).plain(),
            "final_by_seed": _plain(self.best[:, -1]),
            f"{self.unit}_to_best_by_seed": _plain(self.to_best),
            "seconds_per_trial": self.seconds,
        }


@dataclass(frozen=True)
class Rankings:
    """One predictor's runs."""

    labels: tuple[int, ...]
    tau: Array
    """(seeds, labels): Kendall's tau on held-out networks."""
    seconds: float
    """The processor time of fitting the most labels and predicting, as a median over the runs."""

    def plain(self) -> dict[str, Any]:
        estimate = Estimate.of(self.tau).plain()
        return {"labels": list(self.labels), "tau": estimate, "tau_by_seed": self.tau.tolist(), "seconds": self.seconds}


def _plain(values: Array) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def compare_strategies(
    benchmark: Benchmark,
    strategies: Mapping[str, repeat.Method | Strategy],
    budget: int = 100,
    seeds: int = 20,
    *,
    by: str = "trainings",
    workers: int | None = None,
    progress: Progress = quiet,
) -> dict[str, Searches]:
    """Run several strategies with the same seeds. Gives the runs of each, under its label.

    Args:
        benchmark: The table that stands in for the trainings.
        strategies: By label, a name, a dict with a `name` and settings, or a `Strategy`.
        budget: The trainings in one run.
        seeds: How many runs each gets, with the seeds from 0 up.
        by: What is spent: "trainings"; "epochs", for a benchmark with curves, along which trials may be stopped; or a
            metric such as "seconds", which becomes the `budget_metric`. The budget is then in mean trainings.
        workers: How many processes share the runs. By default one for each core.
        progress: Called with how many runs are done, and how many there are.
    """
    budget = whole_number("the budget", budget, 1, repeat.MAX_BUDGET)
    whole_number("the seeds times the budget", len(repeat.seed_list(seeds)) * budget, 1, MAX_POINTS // len(strategies))
    for strategy in strategies.values():
        make_strategy(strategy)  # A misspelt name is refused before the others have run.
    test = None if benchmark.split == "test" else benchmark.test
    if by != "trainings":
        step = float(costs_of(benchmark, by).mean())
        charged = [
            partial(search_by_cost, strategy=strategy, budget=budget, seed=seed, by=by)
            for strategy in strategies.values()
            for seed in range(seeds)
        ]
        groups = _run(benchmark, charged, seeds, workers, progress)
        return {
            label: _by_cost(benchmark, timed, test, by, step) for label, timed in zip(strategies, groups, strict=True)
        }
    # Once nothing better is left to find, the rest of a run cannot change its curve.
    until_best = benchmark.scores[benchmark.best_row] == np.nanmax(benchmark.scores)
    jobs = [
        partial(repeat.search_once, strategy=strategy, budget=budget, seed=seed, until_best=until_best)
        for strategy in strategies.values()
        for seed in range(seeds)
    ]
    results = {}
    for label, timed in zip(strategies, _run(benchmark, jobs, seeds, workers, progress), strict=True):
        runs = [rows for rows, _ in timed]
        rows = repeat.incumbents(benchmark, runs, budget)
        results[label] = Searches(
            benchmark.metrics[benchmark.objective][rows],
            None if test is None else test[rows],
            repeat.trainings_to_best(benchmark, runs),
            float(np.median([seconds / len(rows) for rows, seconds in timed])),
        )
    return results


def _by_cost(
    benchmark: Benchmark, timed: Sequence[tuple[Any, float]], test: Array | None, by: str, step: float
) -> Searches:
    rows, to_best, trials = map(np.array, zip(*(answer for answer, _ in timed), strict=True))
    per_trial = float(np.median([seconds for _, seconds in timed] / trials))
    best = benchmark.metrics[benchmark.objective][rows]
    return Searches(best, None if test is None else test[rows], to_best, per_trial, by, step)


def compare_predictors(
    benchmark: Benchmark,
    methods: Mapping[str, repeat.Method | Regressor],
    labels: Sequence[int] = (100,),
    seeds: int = 20,
    *,
    workers: int | None = None,
    progress: Progress = quiet,
) -> dict[str, Rankings]:
    """Judge several predictors, which for one seed all learn from the same rows. Gives the runs of each.

    Args:
        benchmark: The table that stands in for the trainings.
        methods: By label, a predictor's name, a dict with a `name` and settings, or a regressor of your own.
        labels: The numbers of rows to learn from.
        seeds: How many runs each gets, with the seeds from 0 up.
        workers: How many processes share the runs. By default one for each core.
        progress: Called with how many runs are done, and how many there are.
    """
    sizes = tuple(sorted(set(labels)))
    for method in methods.values():
        repeat.make_predictor(benchmark, method, 0)
    for size in sizes:
        repeat.split_rows(benchmark, size, 0)
    jobs = [
        partial(repeat.rank_once, method=method, labels=size, seed=seed)
        for method in methods.values()
        for seed in repeat.seed_list(seeds)
        for size in sizes
    ]
    results = {}
    for label, timed in zip(methods, _run(benchmark, jobs, seeds * len(sizes), workers, progress), strict=True):
        tau, seconds = np.array(timed).T.reshape(2, seeds, len(sizes))
        results[label] = Rankings(sizes, tau, float(np.median(seconds[:, -1])))
    return results


def _run(
    benchmark: Benchmark, jobs: Sequence[Any], each: int, workers: int | None, progress: Progress
) -> list[list[tuple[Any, float]]]:
    """The answers with their processor times, in groups of `each`."""
    answers = []
    progress(0, len(jobs))
    for answer in repeat.run_jobs(benchmark, [partial(_timed, job) for job in jobs], workers):
        answers.append(answer)
        progress(len(answers), len(jobs))
    return [answers[start : start + each] for start in range(0, len(answers), each)]


def _timed(job: Callable[[Benchmark], Any], benchmark: Benchmark) -> tuple[Any, float]:
    start = time.process_time()
    return job(benchmark), time.process_time() - start
