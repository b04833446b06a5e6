"""What the papers' experiments share: the command line, Markdown tables, and repeated searches."""

import argparse
from fnmatch import fnmatch
from functools import partial
from inspect import getdoc
from pathlib import Path

import numpy as np

from archscout.benchmarks import repeat
from archscout.errors import ArchscoutError


def main(description, experiments):
    """Run the experiments named on the command line. `experiments` maps a function to its default number of seeds."""
    by_name = {experiment.__name__: experiment for experiment in experiments}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="+", choices=by_name)
    parser.add_argument("--seeds", type=int, help="how many, counting from 0")
    parser.add_argument("--workers", type=int, help="processes; all cores by default")
    parser.add_argument("--only", nargs="+", metavar="LABEL", help="the rows to run; * matches anything")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for figures")
    given = parser.parse_args()
    for name in given.names:
        experiment = by_name[name]
        options = argparse.Namespace(**vars(given) | {"seeds": given.seeds or experiments[experiment]})
        print(f"\n{name}, {options.seeds} seeds: {getdoc(experiment)}\n")
        try:
            experiment(options)
        except ArchscoutError as error:
            raise SystemExit(str(error)) from None


def kept(rows, options):
    only = options.only or ["*"]
    chosen = {label: row for label, row in rows.items() if any(map(partial(fnmatch, label), only))}
    if not chosen:
        raise SystemExit(f"--only matches no row; expected one of {list(rows)}")
    return chosen


def header(*cells):
    line(*cells)
    line(*["---"] * len(cells))


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(values, digits=2):
    """The mean and the standard deviation over seeds."""
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{deviation}"


def winners(benchmark, strategy, budget, options):
    """(seeds, budget) the best row on validation after each training, and the trainings until the table's best.

    A run stops at the table's best row, since nothing that it could train later would replace it.
    """
    if benchmark.test is None:
        raise SystemExit(f"{benchmark.name} has no test accuracy here; import the official files with `archscout data`")
    runs = repeat.search_many(benchmark, strategy, budget, options.seeds, workers=options.workers, until_best=True)
    return repeat.incumbents(benchmark, runs, budget), repeat.trainings_to_best(benchmark, runs)


def each_seed(benchmark, job, options, **settings):
    """An array of `job(benchmark, seed, **settings)`, by seed."""
    jobs = [partial(job, seed=seed, **settings) for seed in range(options.seeds)]
    return np.array(list(repeat.run_jobs(benchmark, jobs, options.workers)))
