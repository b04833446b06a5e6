"""The Optuna sampler beside Optuna's default, in Optuna's own loop, where a repeated network costs a trial.

python benchmarks/data_optuna.py [seeds]
"""

import math
import sys
import time

import numpy as np
import optuna

from archscout.benchmarks import catalog
from archscout.benchmarks.compare import Estimate
from archscout.optuna import ArchscoutSampler

TRIALS = 50


def conditional(trial):
    """A made-up loss whose parameters depend on the depth and on the optimiser. Its least value is 0."""
    depth = trial.suggest_int("depth", 1, 4)
    widths = [trial.suggest_int(f"width{layer}", 16, 512, log=True) for layer in range(depth)]
    loss = abs(depth - 3) / 2 + np.mean([math.log(width / 128) ** 2 for width in widths])
    loss += (math.log10(trial.suggest_float("lr", 1e-5, 1, log=True)) + 2) ** 2
    if trial.suggest_categorical("optimiser", ["adam", "sgd"]) == "sgd":
        return loss + 4 * (trial.suggest_float("momentum", 0, 1) - 0.9) ** 2
    return loss + 0.3


def report(title, make_sampler, objective, direction, seeds):
    bests, start = [], time.process_time()
    for seed in range(seeds):
        study = optuna.create_study(direction=direction, sampler=make_sampler(seed))
        study.optimize(objective, n_trials=TRIALS)
        bests.append([study.best_value])
    best, each = Estimate.of(np.array(bests)), (time.process_time() - start) / seeds / TRIALS
    print(f"  {title:<24} {best.mean[0]:.2f} ± {best.margin[0]:.2f}   {1000 * each:.1f} ms a trial")


def main(seeds=20):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    samplers = {
        "TPE": lambda seed: optuna.samplers.TPESampler(seed=seed),
        "ours, without a space": lambda seed: ArchscoutSampler(seed=seed),
    }
    for name in ("nb201/cifar10", "nb201/cifar100"):
        benchmark = catalog.load(name)
        ops = [op.name for op in benchmark.space.ops]

        def accuracy(trial, benchmark=benchmark, ops=ops):
            chosen = [trial.suggest_categorical(f"op_{a}_{b}", ops) for a, b in benchmark.space.edges]
            return benchmark.scores[benchmark.rows(np.array([[ops.index(op) for op in chosen]], float))[0]]

        print(f"{name}: best {benchmark.described} after {TRIALS} trials, {seeds} seeds, with 95% intervals")
        ours = {"ours, with the space": lambda seed, space=benchmark.space: ArchscoutSampler(space, seed=seed)}
        for title, make_sampler in (samplers | ours).items():
            report(title, make_sampler, accuracy, "maximize", seeds)
    print("conditional parameters: least loss")
    for title, make_sampler in samplers.items():
        report(title, make_sampler, conditional, "minimize", seeds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
