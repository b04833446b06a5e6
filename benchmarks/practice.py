"""The default search with earlier studies, failures, many workers, short schedules and early stopping."""

import heapq
from functools import cache

import common
import numpy as np
import peers
import pyarrow.parquet as pq
import tables

import archscout as nas
from archscout.benchmarks import _parquet, repeat
from archscout.benchmarks.table import Benchmark
from archscout.spaces.restricted import Among
from archscout.strategies.protocol import Source

NB201 = tables.SUITE[:3]


def search_after(source, target, treatment, seed):
    benchmark, sources = tables.load(target), []
    if source:
        earlier = tables.load(source)
        rows = repeat.search_once(earlier, "default", 50, seed + 500)
        scores = earlier.scores[rows]
        treated = {"as is": scores, "shuffled": np.random.default_rng(seed).permutation(scores), "reversed": -scores}
        sources = [Source(earlier.codes[rows], treated[treatment])]
    rows = repeat.search_once(benchmark, "default", 60, seed, until_best=True, sources=sources)
    return common.best_so_far(benchmark.scores[rows], 60)


def transfer(args):
    for source, target in zip(NB201, NB201[1:] + NB201[:1], strict=True):
        cold = np.mean(common.over_seeds(args, search_after, None, target, None), axis=0)
        first = common.trainings_to(cold, cold[29])
        print(f"{source} to {target}: cold start {cold[2]:.2f} at 3, {cold[29]:.3f} at 30, first at {first}")
        for treatment in ("as is", "shuffled", "reversed"):
            runs = np.array(common.over_seeds(args, search_after, source, target, treatment))
            needed = common.trainings_to(runs.mean(axis=0), cold[29])
            scores = f"at 3 {common.spread(runs[:, 2])}; at 30 {common.spread(runs[:, 29], 3)}"
            print(f"  {treatment:<9} {needed} trainings; {scores}", flush=True)


def failing_share(task, column, seed):
    """The fifth of the networks that is highest in `column` fails."""
    benchmark = tables.load(task)
    sizes = tables.table(task.split("/")[0])[column]
    limit = np.percentile(sizes[benchmark.rows(benchmark.space.networks())], 80)
    study = nas.Study(benchmark.space, **benchmark.direction, seed=seed)
    for _ in range(100):
        row = benchmark.row((trial := study.ask()).arch)
        study.tell(trial, np.nan if sizes[row] > limit else benchmark.scores[row])
    allowed = benchmark.scores[sizes <= limit]
    return 100 * np.mean([t.state == "failed" for t in study.trials[29:]]), 1 + (
        allowed > study.best.metrics["score"]
    ).sum()


def failures(args):
    for task, column in (
        ("nb201/cifar10", "params"),
        ("nb201/cifar100", "raspi4_latency_ms"),
        ("macro/cifar10", "params"),
        ("channel_resnet/cifar10", "flops"),
    ):
        shares, ranks = np.transpose(common.over_seeds(args, failing_share, task, column))
        print(
            f"{task}, top fifth of {column} fails: {common.spread(shares, 1)}% of trials 30 to 100; "
            f"median rank of the best {np.median(ranks)}"
        )


def with_workers(task, workers, seed):
    """The best score after each finished training, on a simulated clock."""
    benchmark = tables.load(task)
    seconds = benchmark.metrics.get("train_seconds", np.random.default_rng(seed).lognormal(0, 0.5, len(benchmark)))
    study, running, scores, now = nas.Study(benchmark.space, **benchmark.direction, seed=seed), [], [], 0.0
    while len(scores) < 100 and benchmark.best_score not in scores:
        while len(running) < workers:
            row = benchmark.row((trial := study.ask()).arch)
            heapq.heappush(running, (now + seconds[row], trial.id, row))
        now, index, row = heapq.heappop(running)
        scores.append(study.tell(index, benchmark.scores[row]).metrics["score"])
    return common.best_so_far(scores, 100)


def workers(args):
    ratios = []
    for task in tables.SUITE:
        one, eight = (np.mean(common.over_seeds(args, with_workers, task, count), axis=0) for count in (1, 8))
        target = min(one[49], eight[-1])
        alone, together = common.trainings_to(one, target), common.trainings_to(eight, target)
        ratios.append(together / alone)
        print(f"{task:<30} one worker's score at 50: {alone} trainings alone, {together} with 8", flush=True)
    print(f"geometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.2f}")


@cache
def timed_table(name):
    """A benchmark, its scores by epoch, and whether those are points of one run or schedules of their own."""
    if name.startswith("nb201"):
        benchmark = tables.load(name)
        return benchmark, {12: tables.table("nb201")[f"{name[6:]}_valid_12_epochs"], 200: benchmark.scores}, False
    halfway = name.endswith("halfway")
    names = {54: "valid_halfway", 108: "valid"} if halfway else {e: f"valid_{e}_epochs" for e in (4, 12, 36, 108)}
    table = pq.read_table(
        tables.DATA / "nb101.parquet", columns=["adjacency", "ops", "train_seconds", *names.values()]
    ).drop_null()
    by_epoch, codes = (
        {e: table[column].to_numpy().astype(float) for e, column in names.items()},
        _parquet.nb101_codes(table),
    )
    metrics = {"score": by_epoch[108], "train_seconds": table["train_seconds"].to_numpy()}
    return Benchmark(name, Among(nas.NodeCell(), codes), codes, metrics, split="validation"), by_epoch, halfway


CLOCK = np.linspace(0.25, 60, 240)
"""Training time, in units of the table's mean full training."""


def on_clock(benchmark, events):
    """From (seconds, final score or -inf) in order: the best score at each time of the clock."""
    seconds, scores = np.transpose(events)
    done = np.searchsorted(np.cumsum(seconds) / benchmark.metrics["train_seconds"].mean(), CLOCK, "right")
    return np.maximum.accumulate([np.median(benchmark.scores), *scores])[done]


def timed_search(name, thrifty, seed):
    benchmark, by_epoch, one_run = timed_table(name)
    full, seconds, events = max(by_epoch), benchmark.metrics["train_seconds"], []
    epochs = list(by_epoch) if thrifty and not one_run else full
    study = nas.Study(benchmark.space, maximize="score", seed=seed, epochs=epochs, early_stopping=thrifty)
    while sum(cost for cost, _ in events) < CLOCK[-1] * seconds.mean() and len(events) < len(benchmark):
        row, epoch = benchmark.row((trial := study.ask()).arch), trial.epochs
        if one_run and thrifty:
            epoch = next((e for e in by_epoch if not trial.report(e, by_epoch[e][row])), full)
        study.tell(trial, by_epoch[epoch][row])
        events.append((seconds[row] * epoch / full, benchmark.scores[row] if trial.state == "complete" else -np.inf))
        if events[-1][1] == benchmark.best_score:
            break
    return on_clock(benchmark, events)


def hyperband(name, seed):
    """Optuna's pruner, over TPE; or over random rows where the table lists too few cells for TPE to hit them.

    It pays only for the furthest epoch that it reaches, even where each schedule is a run of its own.
    """
    import optuna

    benchmark, by_epoch, _ = timed_table(name)
    full, seconds, rng = max(by_epoch), benchmark.metrics["train_seconds"], np.random.default_rng(seed)
    pruner = optuna.pruners.HyperbandPruner(min(by_epoch), full)
    study, paid, reached, events = (
        peers.optuna_study("optuna-tpe", seed, pruner=pruner),
        peers.Trainings(benchmark),
        {},
        [],
    )
    while sum(cost for cost, _ in events) < CLOCK[-1] * seconds.mean() and len(events) < 1000:
        trial = study.ask()
        listed = isinstance(benchmark.space, Among)
        row = rng.integers(len(benchmark)) if listed else paid.row(peers.suggest_code(trial, benchmark.space))
        if row is None:
            study.tell(trial, np.percentile(benchmark.scores, 5))
            continue
        for epoch in by_epoch:
            trial.report(by_epoch[epoch][row], epoch)
            if epoch < full and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, benchmark.scores[row])
        cost, reached[row] = max(epoch - reached.get(row, 0), 0), max(epoch, reached.get(row, 0))
        events.append((seconds[row] * cost / full, benchmark.scores[row] if epoch == full else -np.inf))
    return on_clock(benchmark, events)


def schedules(args):
    for name in [*NB201, "nb101/schedules", "nb101/halfway"]:
        runs = {
            "full": common.over_seeds(args, timed_search, name, False),
            "thrifty": common.over_seeds(args, timed_search, name, True),
            "hyperband": common.over_seeds(args, hyperband, name, peer=True),
        }
        means = {method: np.mean(curves, axis=0) for method, curves in runs.items()}
        times = np.append(CLOCK, np.inf)

        def time_to(method, target, means=means, times=times):
            return times[min(common.trainings_to(means[method], target) - 1, len(CLOCK))]

        # One target would hang on one step of a curve, so take the full search's scores from time 10 to 40.
        targets = means["full"][(CLOCK >= 10) & (CLOCK <= 40)]
        ratios = {m: np.median([time_to(m, target) / time_to("full", target) for target in targets]) for m in means}
        finals = "  ".join(f"{m} {common.spread(np.array(curves)[:, -1])}" for m, curves in runs.items())
        print(
            f"{name[-24:]:<24} time against full: ours {ratios['thrifty']:.2f}, "
            f"Hyperband {ratios['hyperband']:.2f} | {finals}",
            flush=True,
        )


if __name__ == "__main__":
    experiments = {function.__name__: function for function in (transfer, failures, workers, schedules)}
    parser = common.options(__doc__, seeds=20)
    parser.add_argument("--only", choices=experiments)
    arguments = parser.parse_args()
    for chosen in [arguments.only] if arguments.only else experiments:
        experiments[chosen](arguments)
