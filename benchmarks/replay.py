"""Searches replayed on recorded learning curves and costs."""

from ast import literal_eval
from dataclasses import replace
from functools import cache
from pathlib import Path

import fit_priors
import numpy as np
import pyarrow.parquet as pq
import suite_tasks
from suite_runs import speed_up
from tables import DATA

from archscout.benchmarks.costs import best_rows, charged_trials
from archscout.benchmarks.table import Benchmark
from archscout.spaces.restricted import Among
from archscout.strategies.bayesian import BayesianSearch, SearchConfig

SUITE = (DATA / "suite").resolve()
STEPS = 100
"""A budget is cut into this many equal steps, after each of which a search has a best score."""
POINTS = 25
WITH_CURVES = ("tiny-cnn", "optimiser", "imagenet", "ppo")
TRAININGS = 50
"""A budget of epochs is that of so many mean trainings."""
DRAWN = 0.6
"""The share of a table's rows that one seed searches."""


@cache
def curves_of(task, collection):
    """Signed, and thinned alike to about `POINTS` points. A point where the training diverged has the worst score."""
    sign = suite_tasks.signs(collection)[task]
    curves = pq.read_table(DATA / collection / f"{task}.parquet")["curve"].to_pylist()
    step = max(max(map(len, curves)) // POINTS, 1)
    worst = suite_tasks.load(task, collection=collection).scores.min()
    return [np.nan_to_num(sign * np.array([*c[step - 1 : -1 : step], c[-1]], float), nan=worst) for c in curves]


def table_of(task, collection, seed, opaque=False):
    """A benchmark and its curves. Outside the suite each seed draws its own rows, so that no lucky row decides."""
    whole, curves = suite_tasks.load(task, opaque, collection), curves_of(task, collection)
    if collection == SUITE:
        return whole, curves
    rows = np.random.default_rng([seed, 1]).permutation(len(whole))[: int(DRAWN * len(whole))]
    space = Among(whole.space.unrestricted, whole.codes[rows])
    drawn = Benchmark(task, space, whole.codes[rows], {"score": whole.scores[rows]}, split="")
    return drawn, [curves[row] for row in rows]


def mean_length(curves):
    return np.mean([len(curve) for curve in curves])


def trials_by_epochs(benchmark, curves, seed, **options):
    """A study's trials, which report these curves. The `options` are those of `charged_trials`."""
    benchmark.curves = [dict(enumerate(curve.tolist(), 1)) for curve in curves]
    return charged_trials(benchmark, "epochs", seed, **options)


def best_by_cost(benchmark, trials, budget, steps=STEPS):
    """The best finished score after each of the first `steps` steps of a budget. `trials` yields costs and rows."""
    return benchmark.scores[best_rows(benchmark, trials, np.arange(1, steps + 1) * budget / STEPS)[0]]


def by_family(figures):
    """The geometric mean of the tasks of each family, and then of the families."""
    families = {}
    for task, figure in figures.items():
        families.setdefault(suite_tasks.family_of(task), []).append(np.log(figure))
    return float(np.exp(np.mean([np.mean(logs) for logs in families.values()])))


def add_options(parser):
    parser.add_argument("tasks", nargs="*", help="tasks or families; by default all that suit")
    parser.add_argument("--shipped", action="store_true", help="use the shipped priors, which have seen every family")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="changes to SearchConfig")


def add_steps(parser):
    parser.add_argument("--steps", type=int, default=STEPS, choices=suite_tasks.BUDGETS, help="percent of the budget")


def add_tables(parser):
    parser.add_argument(
        "--tables",
        type=lambda folder: Path(folder).resolve(),
        default=SUITE,
        metavar="FOLDER",
        help="other tables than the suite's, such as those from curve_tables.py",
    )


def tasks_with_curves(args):
    if args.tables == SUITE:
        return suite_tasks.available(args.tasks or WITH_CURVES)
    return args.tasks or list(suite_tasks.signs(args.tables))


def searches(tasks, args):
    """For each task, the default search with priors that were learned without the task's family."""
    changes = {name: literal_eval(value) for name, value in (change.split("=") for change in args.set)}
    config = replace(SearchConfig(), **changes)
    if args.shipped:
        return dict.fromkeys(tasks, BayesianSearch(config))
    evidence = fit_priors.gather(suite_tasks.available(), args)
    families = {suite_tasks.family_of(task) for task in tasks}
    left_out = {family: config.with_priors(fit_priors.learn(evidence, family)) for family in families}
    return {task: BayesianSearch(left_out[suite_tasks.family_of(task)]) for task in tasks}


def summary(runs, rivals):
    """The speed-up by family, with a 95% bootstrap interval over our seeds. `rivals` has each task's mean curves."""
    rng = np.random.default_rng(0)

    def overall(draw):
        return by_family({task: speed_up(draw(ours).mean(axis=0), rivals[task]) for task, ours in runs.items()})

    low, high = np.percentile([overall(lambda ours: rng.choice(ours, len(ours))) for _ in range(200)], [2.5, 97.5])
    return f"{overall(np.asarray):.2f} ({low:.2f} to {high:.2f})"
