"""Seconds to a score, on the suite's tasks with recorded times: `budget_metric` against the search blind to them.

The budget is the time of 40 mean trainings. With --ladder, the search has NAS-Bench-201's schedule of 12 epochs beside
that of 200 instead, and the cost is in epochs.
"""

import common
import numpy as np
import replay
import suite_tasks
import tables
from suite_runs import speed_up

import archscout as nas
from archscout.benchmarks.costs import charged_trials

TASKS = ("mlp", "fcnet", "nb201", "bert", "imagenet")
TRAININGS = 40
SHORT, FULL = 12, 200


def by_seconds(task, strategy, steps, aware, seed):
    benchmark = suite_tasks.load(task)
    trials = charged_trials(benchmark, "seconds", seed, strategy=strategy, budget_metric="seconds" if aware else "")
    return replay.best_by_cost(benchmark, trials, TRAININGS * benchmark.metrics["seconds"].mean(), steps)


def scheduled(benchmark, short_scores, study):
    while True:
        trial = study.ask()
        row = benchmark.row(trial.arch)
        is_full = trial.epochs == FULL
        study.tell(trial, (benchmark.scores if is_full else short_scores)[row])
        yield trial.epochs, row if is_full else None


def by_ladder(task, strategy, steps, aware, seed):
    benchmark = tables.load(task)
    short_scores = tables.table("nb201")[f"{task.partition('/')[2]}_valid_12_epochs"]
    epochs = [SHORT, FULL] if aware else FULL
    study = nas.Study(benchmark.space, maximize="score", strategy=strategy, seed=seed, epochs=epochs)
    return replay.best_by_cost(benchmark, scheduled(benchmark, short_scores, study), TRAININGS * FULL, steps)


def main():
    parser = common.options(__doc__, seeds=16)
    replay.add_options(parser)
    replay.add_steps(parser)
    parser.add_argument("--ladder", action="store_true")
    args = parser.parse_args()
    run = by_ladder if args.ladder else by_seconds
    runs, blind = {}, {}
    for task, strategy in replay.searches(
        suite_tasks.available(args.tasks or (["nb201"] if args.ladder else TASKS)), args
    ).items():
        runs[task] = np.array(common.over_seeds(args, run, task, strategy, args.steps, True))
        blind[task] = [np.mean(common.over_seeds(args, run, task, strategy, args.steps, False), axis=0)]
        print(
            f"{task:<28} {speed_up(runs[task].mean(axis=0), blind[task]):.2f} times sooner; at the end "
            f"{common.spread(runs[task][:, -1], 3)} against {blind[task][0][-1]:.3f}",
            flush=True,
        )
    for family in dict.fromkeys(map(suite_tasks.family_of, runs)):
        of_family = {task: ours for task, ours in runs.items() if suite_tasks.family_of(task) == family}
        print(f"{family}: {replay.summary(of_family, blind)}")


if __name__ == "__main__":
    main()
