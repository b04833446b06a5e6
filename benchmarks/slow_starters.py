"""How often the search misses a kind of network that starts slowly and ends best, with pruning and without.

In each table with curves, the kind is the one value, or third of a range, that holds most of the best networks. Its
curves are delayed and keep their ends. A search has missed it if its best finished network is of another kind.
"""

import math
from itertools import product

import common
import numpy as np
import replay
import suite_peers
import suite_tasks

import archscout as nas
from archscout.benchmarks.costs import best_rows
from archscout.benchmarks.table import Benchmark

BUDGETS = np.array([6, 10, 15, 25])
"""Of epochs, in mean trainings."""
TRIALS = 20
"""A budget of trainings, however short they are."""
BEST_SHARE, WIDEST_KIND = 0.03, 0.4
MADE_UP = "made-up/kinds"


def made_up():
    """Of four kinds, one is far behind for half of its 10 epochs, and ends a little ahead."""
    values = {"kind": ["a", "b", "c", "slow"], "width": [1, 2, 4, 8], "depth": range(1, 9)}
    space = nas.Product(kind=nas.Choice(values["kind"]), width=nas.Ordinal(values["width"]), depth=nas.Int(1, 8))
    archs = [dict(zip(values, arch, strict=True)) for arch in product(*values.values())]
    is_slow = np.array([arch["kind"] == "slow" for arch in archs])
    plain = np.array([2 * math.log2(arch["width"]) + 0.6 * arch["depth"] for arch in archs])
    left = 1 - np.arange(1, 11) / 10
    curves = plain[:, None] + np.where(is_slow[:, None], 3 - 30 * left**2, -15 * left**4)
    return Benchmark(MADE_UP, space, space.encode(archs), {"score": curves[:, -1]}, split=""), curves, is_slow


def best_kind(benchmark):
    """A mask of the rows."""
    kinds = []
    for column in suite_peers.Table(benchmark).x.T:
        values = column if len(np.unique(column)) <= 6 else np.digitize(column, [1 / 3, 2 / 3])
        kinds += [values == value for value in np.unique(values)]
    is_best = benchmark.scores >= np.quantile(benchmark.scores, 1 - BEST_SHARE)
    return max((kind for kind in kinds if kind.mean() <= WIDEST_KIND), key=lambda kind: kind[is_best].sum())


def delayed(curve, untrained, delay):
    """With a `delay` of 2, it is at a tenth of its length where it was at a hundredth, and at half as at a quarter."""
    shares = np.arange(len(curve) + 1) / len(curve)
    return np.interp(shares[1:] ** delay, shares, np.r_[untrained, curve])


def with_slow_kind(benchmark, curves, delay):
    is_slow, untrained = best_kind(benchmark), np.quantile([curve[0] for curve in curves], 0.02)
    curves = [delayed(curve, untrained, delay) if slow else curve for curve, slow in zip(curves, is_slow, strict=True)]
    return benchmark, curves, is_slow


def misses(task, args, strategy, stopping, seed):
    """Whether it has missed the kind, at each budget."""
    if task == MADE_UP:
        benchmark, curves, is_slow = made_up()
    else:
        recorded = replay.table_of(task, args.tables, seed)
        benchmark, curves, is_slow = with_slow_kind(*recorded, args.delay)
    trials = replay.trials_by_epochs(benchmark, curves, seed, strategy=strategy, early_stopping=stopping)
    by_epochs = best_rows(benchmark, trials, BUDGETS * replay.mean_length(curves))[0]

    def train(trial):
        for epoch, score in enumerate(curves[benchmark.row(trial.arch)], 1):
            if not trial.report(epoch, score):
                break
        return score

    study = nas.Study(benchmark.space, maximize="score", seed=seed, strategy=strategy, early_stopping=stopping)
    study.run(train, TRIALS, progress=False)
    return ~is_slow[[*by_epochs, benchmark.row(study.best.arch)]]


def print_row(name, pruned, whole):
    """From (seeds, budgets) shares of misses. A seed is the same for both, so their difference is paired."""
    errors = (pruned - whole).std(axis=0, ddof=1) / math.sqrt(len(pruned))
    cells = zip(pruned.mean(axis=0), whole.mean(axis=0), errors, strict=True)
    print(f"{name:<24}", *(f"{ours:>6.0%} /{rival:>4.0%} ± {error:<3.0%}" for ours, rival, error in cells), flush=True)


def main():
    parser = common.options(__doc__, seeds=20)
    replay.add_options(parser)
    replay.add_tables(parser)
    parser.add_argument("--delay", type=float, default=2, help="the power to which a slow curve's time is raised")
    args = parser.parse_args()
    print("Missed with pruning / without, ± the standard error of their difference")
    print(f"after the epochs of {BUDGETS} trainings, and with a budget of {TRIALS} trials")
    families = {}
    for task, strategy in replay.searches([MADE_UP, *replay.tasks_with_curves(args)], args).items():
        runs = [common.over_seeds(args, misses, task, args, strategy, stopping) for stopping in (True, False)]
        print_row(task, *np.array(runs, float))
        if task != MADE_UP:
            families.setdefault(suite_tasks.family_of(task), []).append(runs)
    print_row("tables, by family", *np.mean([np.mean(runs, axis=0) for runs in families.values()], axis=0))


if __name__ == "__main__":
    main()
