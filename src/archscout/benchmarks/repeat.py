"""Strategies and predictors run on a benchmark, once or over many seeds and cores."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from archscout._arrays import Array
from archscout._imports import name_and_settings
from archscout._validation import whole_number
from archscout.benchmarks.table import Benchmark
from archscout.errors import DataError, Exhausted, StudyError, shown
from archscout.predictors import Regressor
from archscout.predictors.predictor import Predictor
from archscout.strategies.protocol import COMPLETE, FAILED, History, Strategy
from archscout.strategies.registry import make_strategy

type Method = str | Mapping[str, Any]
"""A name, or `{"name": ..., setting: ...}`."""

MAX_BUDGET = 1_000_000
HELD_OUT = 5_000


def search_once(
    benchmark: Benchmark,
    strategy: Method | Strategy,
    budget: int,
    seed: int,
    *,
    until_best: bool = False,
    batch: int = 1,
    **context: Any,
) -> Array:
    """The rows that a search trains, in order: those of a `Study` with the same seed, without its bookkeeping.

    Args:
        benchmark: The table that stands in for the trainings.
        strategy: A name, a dict with a `name` and settings, or a `Strategy`.
        budget: The most trainings. The search ends sooner when no network is left.
        seed: As for `Study`.
        until_best: Whether to end once a row as good as `best_row` is trained.
        batch: How many trials are proposed at a time.
        **context: Further fields of `History`, such as `sources` or `hints`.
    """
    space, propose = benchmark.space, make_strategy(strategy).propose
    size = min(whole_number("the budget", budget, 1, MAX_BUDGET), len(benchmark))
    table = benchmark.scores
    target = table[benchmark.best_row] if until_best else np.inf
    codes, keys, rows = np.zeros((size, space.width)), np.zeros(size, np.uint64), np.zeros(size, int)
    scores, status, epochs = np.zeros((size, 1)), np.zeros(size, int), np.zeros(size, int)
    memory: Mapping[str, Any] = {}
    n = 0
    while n < size:
        columns = codes[:n], keys[:n], status[:n], scores[:n], np.empty((n, 0)), epochs[:n]
        history = History(*columns, curves=[{}] * n, memory=memory, **context)
        try:
            proposal = propose(space, history, min(batch, size - n), np.random.default_rng([seed, n]))
        except Exhausted:
            break
        chosen, memory = proposal.codes[: min(batch, size - n)], proposal.memory
        if not len(chosen):
            break
        new = slice(n, n + len(chosen))
        n = new.stop
        codes[new] = chosen
        keys[new] = space.keys(chosen)
        rows[new] = benchmark.rows(chosen)
        if rows[new].min() < 0 or len(np.unique(keys[:n])) < n:
            raise StudyError(
                f"the strategy proposed {shown(space.decode(chosen))}; expected untried networks of {benchmark.name}"
            )
        scores[new, 0] = table[rows[new]]
        status[new] = np.where(np.isnan(scores[new, 0]), FAILED, COMPLETE)
        if (scores[new] >= target).any():
            break
    return rows[:n]


def search_many(
    benchmark: Benchmark,
    strategy: Method | Strategy,
    budget: int,
    seeds: int | Iterable[int],
    *,
    workers: int | None = None,
    **options: Any,
) -> list[Array]:
    """`search_once` for each seed.

    Args:
        benchmark: The table that stands in for the trainings.
        strategy: A name, a dict with a `name` and settings, or a `Strategy`.
        budget: The most trainings.
        seeds: The seeds, or a number of them that counts from 0.
        workers: How many processes share the runs. By default one for each core.
        **options: Those of `search_once`.
    """
    jobs = [partial(search_once, strategy=strategy, budget=budget, seed=seed, **options) for seed in seed_list(seeds)]
    return list(run_jobs(benchmark, jobs, workers))


def incumbents(benchmark: Benchmark, runs: Sequence[Array], budget: int) -> Array:
    """(runs, budget): the best row, by the objective, after each training. A run that ended early keeps its best."""
    table, result = np.nan_to_num(benchmark.scores, nan=-np.inf), np.empty((len(runs), budget), int)
    for index, rows in enumerate(runs):
        best = np.maximum.accumulate(table[rows])
        result[index] = rows[np.searchsorted(best, best)][np.minimum(np.arange(budget), len(rows) - 1)]
    return result


def trainings_to_best(benchmark: Benchmark, runs: Sequence[Array]) -> Array:
    """For each run, the trainings that it took to reach the score of `best_row`; inf if it never did."""
    table = benchmark.scores
    hits = (np.flatnonzero(table[rows] >= table[benchmark.best_row]) for rows in runs)
    return np.array([hit[0] + 1 if len(hit) else np.inf for hit in hits], float)


def split_rows(benchmark: Benchmark, labels: int, seed: int, held_out: int = HELD_OUT) -> tuple[Array, Array]:
    """Random rows to learn from, and up to `held_out` rows of other networks to be judged on."""
    pool = benchmark.uniform[np.isfinite(benchmark.scores[benchmark.uniform])]
    labels = whole_number("the number of labels", labels, 2, MAX_BUDGET)
    drawn = np.random.default_rng([seed, 1]).permutation(pool)[: labels + 2 * held_out]
    keys = benchmark.space.keys(benchmark.codes[drawn])
    unseen = drawn[labels:][~np.isin(keys[labels:], keys[:labels])][:held_out]
    if len(unseen) < 2:
        raise DataError(
            f"{labels:,} labels leave under two networks of {benchmark.name} to judge on; expected fewer, "
            f"as it has {len(pool):,} rows to draw from"
        )
    return drawn[:labels], unseen


def rank_once(
    benchmark: Benchmark, method: Method | Regressor, labels: int, seed: int, *, held_out: int = HELD_OUT
) -> float:
    """Kendall's tau-b between the objective and its predictions, on networks that the predictor has not seen.

    Args:
        benchmark: The table that stands in for the trainings.
        method: A predictor's name, a dict with a `name` and settings, or a regressor of your own.
        labels: How many rows it learns from.
        seed: Decides the rows, and seeds the predictor.
        held_out: The most rows that it is judged on.
    """
    from scipy.stats import kendalltau

    seen, unseen = split_rows(benchmark, labels, seed, held_out)
    predictor = make_predictor(benchmark, method, seed).fit_codes(benchmark.codes[seen], benchmark.scores[seen])
    tau = kendalltau(predictor.predict_codes(benchmark.codes[unseen]), benchmark.scores[unseen]).statistic
    return float(np.nan_to_num(tau))  # A constant prediction has no tau, and orders nothing.


def make_predictor(benchmark: Benchmark, method: Method | Regressor, seed: int) -> Predictor:
    name, settings = name_and_settings(method)
    return Predictor(benchmark.space, name, seed=seed, **settings)


def rank_many(
    benchmark: Benchmark,
    method: Method | Regressor,
    labels: int,
    seeds: int | Iterable[int],
    *,
    workers: int | None = None,
    held_out: int = HELD_OUT,
) -> Array:
    """`rank_once` for each seed. A seed gives every method the same rows.

    Args:
        benchmark: The table that stands in for the trainings.
        method: A predictor's name, a dict with a `name` and settings, or a regressor of your own.
        labels: How many rows it learns from.
        seeds: The seeds, or a number of them that counts from 0.
        workers: How many processes share the runs. By default one for each core.
        held_out: The most rows that it is judged on.
    """
    jobs = [partial(rank_once, method=method, labels=labels, seed=seed, held_out=held_out) for seed in seed_list(seeds)]
    return np.array(list(run_jobs(benchmark, jobs, workers)))


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    return list(seeds if isinstance(seeds, Iterable) else range(whole_number("the number of seeds", seeds, 1, 100_000)))


def run_jobs[T](
    benchmark: Benchmark, jobs: Sequence[Callable[[Benchmark], T]], workers: int | None = None
) -> Iterator[T]:
    """Each job's answer for the benchmark, in order. Each has one thread, so the number of workers changes nothing."""
    import joblib
    from threadpoolctl import threadpool_limits

    count = min(joblib.cpu_count() if workers is None else whole_number("workers", workers, 1, 4096), len(jobs))
    if count <= 1:
        for job in jobs:
            with threadpool_limits(1):
                answer = job(benchmark)
            yield answer
        return
    # A worker is sent the benchmark once, and keeps what it has worked out about the space from job to job.
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        pool = joblib.Parallel(count, return_as="generator", max_nbytes=None, initializer=_adopt, initargs=(benchmark,))
    yield from pool(joblib.delayed(_run)(job) for job in jobs)


_adopted: list[Benchmark] = []


def _adopt(benchmark: Benchmark) -> None:
    _adopted[:] = [benchmark]


def _run[T](job: Callable[[Benchmark], T]) -> T:
    return job(_adopted[0])
