"""The tutorial's search on Fashion-MNIST: default against random, each winner retrained and scored on the test set.

python benchmarks/fashion.py runs/fashion [--seeds 5] [--jobs 2]

With --within, the default search has that many seconds of processor time instead of a number of trials.
It trains on a GPU where there is one. The same command resumes.
"""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

import archscout as nas
from archscout.networks.training import ImageTrainer

STRATEGIES = ("default", "random")
SETTINGS = {"width": 8, "depth": 1, "stem_stride": 2, "validation": 0.05, "augment": ["shift", "flip"]}


def search_within(study, trainer, deadline):
    """Gives the processor time at which the last result came. A trial that ends after the `deadline` is not told."""
    told = time.process_time()
    while True:
        trial, began = study.ask(), time.process_time()
        metrics = trainer(trial)
        if time.process_time() > deadline and study.leaders:
            return told
        told = time.process_time()
        study.tell(trial, metrics | {"cpu": told - began})


def search_and_retrain(arguments, job):
    torch.optim.SGD([torch.zeros(1)])  # A process's first optimiser imports much of PyTorch, which is no search's time.
    (seed, strategy), start = job, time.process_time()
    folder = arguments.out / f"{strategy}-{seed}"
    if not (result := folder / "result.json").exists():
        torch.set_num_threads(1)
        space = nas.Product(cell=nas.EdgeCell(), lr=nas.Float(0.01, 1, log=True))
        trainer = ImageTrainer(space, arguments.data, epochs=4, max_images=6000, **SETTINGS)
        study = nas.Study(space, "accuracy", strategy=strategy, path=folder, seed=seed, network=trainer.network)
        if arguments.within and strategy == "default":
            searched = search_within(
                nas.Study(space, path=folder, budget_metric="cpu"), trainer, start + arguments.within
            )
        else:
            study.run(trainer, budget=arguments.budget, progress=False)
            searched = time.process_time()
        final = ImageTrainer(space, arguments.data, epochs=arguments.final_epochs, **SETTINGS)
        model, metrics = final.fit(study.best.arch, seed)
        row = {"strategy": strategy, "seed": seed, "arch": study.best.arch, "params": metrics["params"]}
        row |= {"search": study.best.metrics["accuracy"], "retrained": metrics["accuracy"]}
        row |= {"test": final.test(model)["accuracy"], "stopped": len(study.trials_in("partial"))}
        row |= {"search_cpu_seconds": searched - start, "retrain_cpu_seconds": time.process_time() - searched}
        result.write_text(json.dumps(row))
    print(result.read_text(), flush=True)
    return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=20)
    parser.add_argument("--within", type=float, metavar="SECONDS")
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=STRATEGIES)
    parser.add_argument("--final-epochs", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=2, help="searches at a time")
    arguments = parser.parse_args()

    jobs = [(seed, strategy) for seed in range(arguments.seeds) for strategy in arguments.strategies]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        rows = list(pool.map(partial(search_and_retrain, arguments), jobs))
    print(f"mean ± standard deviation over {arguments.seeds} seeds")
    for name in ("search", "retrained", "test", "params", "stopped", "search_cpu_seconds", "retrain_cpu_seconds"):
        columns = {
            strategy: [row[name] for row in rows if row["strategy"] == strategy] for strategy in arguments.strategies
        }
        print(f"{name:20}", *(f"{s} {np.mean(v):9.2f} ± {np.std(v, ddof=1):<9.2f}" for s, v in columns.items()))


if __name__ == "__main__":
    main()
