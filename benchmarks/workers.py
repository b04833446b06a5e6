"""How busy workers stay on trials that only sleep, and what running a trial costs, beside Optuna.

python benchmarks/workers.py --workers 8 --trials 400
"""

import argparse
import tempfile
import time
from pathlib import Path

import archscout as nas

OPS = ["none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"]


def training(ops, seconds):
    """A made-up score, and the time at work by the worker's own clock."""
    start = time.time()
    time.sleep(seconds)
    return sum(OPS.index(op) % 4 * (1 + edge / 7) for edge, op in enumerate(ops)), start, time.time()


def ours(folder, workers, trials, seconds, seed, strategy="default", runner=None):
    def train(trial):
        ops = [edge.partition("~")[0] for edge in trial.arch.split("|") if "~" in edge]
        return dict(zip(("score", "start", "end"), training(ops, seconds), strict=True))

    study = nas.Study(nas.EdgeCell(4, OPS), maximize="score", path=folder, seed=seed, strategy=strategy)
    study.run(train, trials, workers, runner=runner)
    return [(trial.metrics["start"], trial.metrics["end"]) for trial in study.trials]


def optuna_threads(folder, workers, trials, seconds, seed, strategy="default"):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    spans = []

    def objective(trial):
        score, *span = training([trial.suggest_categorical(f"edge{edge}", OPS) for edge in range(6)], seconds)
        spans.append(span)
        return score

    sampler = (optuna.samplers.RandomSampler if strategy == "random" else optuna.samplers.TPESampler)(seed=seed)
    study = optuna.create_study(storage=f"sqlite:///{Path(folder, 'optuna.db')}", sampler=sampler, direction="maximize")
    study.optimize(objective, trials, n_jobs=workers)
    return spans


def timed(search, *arguments, **options):
    with tempfile.TemporaryDirectory() as folder:
        start, cpu = time.time(), time.process_time()
        spans = search(folder, *arguments, **options)
        return spans, time.time() - start, time.process_time() - cpu


def busy(workers, trials, seeds, peer):
    print(f"{workers} workers, {trials} trials of 1 s; busy over the whole call, and from the first trial to the last")
    timed(ours, 1, 8, 0, 0)  # Numba compiles once for an installation.
    for seed in range(seeds):
        for name, search in (("archscout, default", ours), ("Optuna, TPE in threads", optuna_threads))[: 1 + peer]:
            spans, wall, cpu = timed(search, workers, trials, 1.0, seed)
            work = sum(end - start for start, end in spans) / workers
            inner = max(end for _, end in spans) - min(start for start, _ in spans)
            print(f"seed {seed} {name:24} {work / wall:.1%}  {work / inner:.1%}  {cpu / trials * 1e3:.0f} ms CPU/trial")


def overhead(trials):
    print(f"{trials} empty trials, random search, one worker, saved to disk; milliseconds a trial")
    for name, search, options in (
        ("archscout, inline", ours, {}),
        ("archscout, in a process", ours, {"runner": "processes"}),
        ("Optuna", optuna_threads, {}),
    ):
        timed(search, 1, 2, 0, 0, "random", **options)
        _, wall, cpu = timed(search, 1, trials, 0, 0, "random", **options)
        print(f"  {name:24} {wall / trials * 1e3:.1f} wall, {cpu / trials * 1e3:.1f} CPU in the main process")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="leave Optuna out")
    options = parser.parse_args()
    busy(options.workers, options.trials, options.seeds, not options.alone)
    if not options.alone:
        overhead(100)
