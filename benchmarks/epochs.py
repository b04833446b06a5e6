"""Epochs to a score, on the suite's tasks with learning curves: the default search against tuners with pruners.

Each point of a curve costs one unit, only a finished training can be the best, and the budget is 50 mean trainings.
On the suite the peers' curves are those that epochs_peers.py recorded, and on other --tables the peers run too. With
--mislead, the early part of each curve is another network's, and the rival is the same search without stopping.
"""

import common
import epochs_peers
import numpy as np
import replay
import suite_peers
from suite_runs import speed_up


def misleading(curves, scores, kind, share):
    """The first `share` of each curve is that of a random network, or of the one at the opposite rank."""
    order = np.argsort(scores, kind="stable")
    donors = np.empty_like(order)
    donors[order] = order[::-1] if kind == "reversed" else np.random.default_rng(0).permutation(order)
    spoiled = []
    for curve, donor in zip(curves, donors, strict=True):
        early = np.arange(min(int(share * len(curve)), len(curve) - 1))
        spoiled.append(np.r_[curves[donor][early.clip(max=len(curves[donor]) - 1)], curve[len(early) :]])
    return spoiled


def run(task, strategy, args, stopping, seed):
    benchmark, curves = replay.table_of(task, args.tables, seed, args.opaque)
    if args.mislead:
        curves = misleading(curves, benchmark.scores, args.mislead, args.share)
    trials = replay.trials_by_epochs(
        benchmark, curves, seed, resumes=args.resume, strategy=strategy, early_stopping=stopping
    )
    return replay.best_by_cost(benchmark, trials, replay.TRAININGS * replay.mean_length(curves), args.steps)


def peers_curves(task, args):
    if args.tables == replay.SUITE:
        recorded = suite_peers.recorded("epochs")[task]
        return {peer: recorded[peer] for peer in args.peers}
    return {peer: epochs_peers.runs(task, peer, args).mean(axis=0) for peer in args.peers}


def main():
    parser = common.options(__doc__, seeds=16)
    replay.add_options(parser)
    replay.add_steps(parser)
    replay.add_tables(parser)
    epochs_peers.add_peers(parser)
    parser.add_argument("--resume", action="store_true", help="stopped trainings leave checkpoints")
    parser.add_argument("--opaque", action="store_true", help="with names that mean nothing")
    parser.add_argument("--unstopped", action="store_true", help="compare with the search without stopping too")
    parser.add_argument("--mislead", choices=["shuffled", "reversed"])
    parser.add_argument("--share", type=float, default=0.5, help="of each curve that misleads")
    args = parser.parse_args()
    runs, groups = {}, {}
    for task, strategy in replay.searches(replay.tasks_with_curves(args), args).items():
        runs[task] = np.array(common.over_seeds(args, run, task, strategy, args, True))
        peers = {} if args.mislead else peers_curves(task, args)
        rivals = {}
        for name, curve in peers.items():  # A sampler counts with the better of its pruners.
            rivals.setdefault(name.partition("-")[0], []).append(curve)
        if args.mislead or args.unstopped:
            rivals["unstopped"] = [np.mean(common.over_seeds(args, run, task, strategy, args, False), axis=0)]
        for name, curves in rivals.items():
            groups.setdefault(name, {})[task] = curves
        figures = (f"{name} {speed_up(runs[task].mean(axis=0), curves):.2f}" for name, curves in rivals.items())
        print(f"{task:<24} over {', '.join(figures)}; at the end {common.spread(runs[task][:, -1], 3)}", flush=True)
    for name, rivals in groups.items():
        print(f"by family, over {name}: {replay.summary({task: runs[task] for task in rivals}, rivals)}")


if __name__ == "__main__":
    main()
