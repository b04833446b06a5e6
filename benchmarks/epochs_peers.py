"""Records other tuners' mean curves by epochs spent, for epochs.py. They need optuna, torch and syne-tune.

As in suite_peers.py, a peer never pays for a repeated network: it gets the untried row nearest to its suggestion, and
learns from that row. GPSampler's model scores the rows directly, and learns from the complete trials alone.
"""

import warnings
from datetime import datetime

import common
import numpy as np
import replay
import suite_peers


def with_optuna(table, curves, seed, sampler, pruner):
    """Yields the epochs of each trial, and its row if it was finished."""
    import optuna

    rng = np.random.default_rng(seed)
    tpe, gp = suite_peers.OptunaTpe(table, rng), suite_peers.OptunaGp(table, rng)
    longest = max(map(len, curves))
    pruners = {
        "median": optuna.pruners.MedianPruner(),
        "hyperband": optuna.pruners.HyperbandPruner(max(longest // 10, 1), longest),
    }
    samplers = {"tpe": optuna.samplers.TPESampler(seed=seed), "gp": optuna.samplers.RandomSampler(seed)}
    study = optuna.create_study(
        study_name=str(seed), direction="maximize", sampler=samplers[sampler], pruner=pruners[pruner]
    )
    untried, complete, ranked = np.arange(len(curves)), [], None
    while len(untried):
        trial = study.ask(tpe.distributions)
        if trial.number < suite_peers.RANDOM_START or (sampler == "gp" and len(complete) < 2):
            row = rng.choice(untried)
        elif sampler == "tpe":
            row = table.nearest(np.array([trial.params[name] for name in table.choices]), untried, rng)
        else:
            if ranked is None:  # A pruned trial changes nothing in the model.
                ranked = gp.ranked(np.array(complete), untried)
            row = ranked[np.isin(ranked, untried)][0]
        untried = untried[table.keys[untried] != table.keys[row]]
        for (name, kind), value in zip(tpe.distributions.items(), table.x[row], strict=True):
            study._storage._get_trial(trial._trial_id).params[name] = kind.to_external_repr(max(value, 0))
        for epoch, value in enumerate(curves[row], 1):
            trial.report(value, epoch)
            if trial.should_prune():
                break
        if epoch == len(curves[row]):
            study.tell(trial, table.scores[row])
            complete.append(row)
            ranked = None
            yield epoch, row
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            yield epoch, None


def with_asha(table, curves, seed):
    """Syne Tune's ASHA with its defaults. It searches at random, so it gets the rows in a random order."""
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import randint
    from syne_tune.optimizer.schedulers.asha import AsynchronousSuccessiveHalving

    space, longest = {"row": randint(0, len(curves))}, max(map(len, curves))
    scheduler = AsynchronousSuccessiveHalving(
        space, "score", do_minimize=False, time_attr="epoch", max_t=longest, random_seed=seed
    )
    for number, row in enumerate(np.random.default_rng(seed).permutation(len(curves)).tolist()):
        trial = Trial(number, {"row": row}, datetime.now())
        scheduler.on_trial_add(trial)
        for epoch, value in enumerate(curves[row], 1):
            if scheduler.on_trial_result(trial, {"score": value, "epoch": epoch}) != "CONTINUE":
                break
        yield epoch, row if epoch == len(curves[row]) else None


PEERS = ("tpe-median", "tpe-hyperband", "gp-median", "gp-hyperband", "asha")


def run(task, collection, peer, seed):
    warnings.simplefilter("ignore")
    benchmark, curves = replay.table_of(task, collection, seed)
    table = suite_peers.Table(benchmark)
    trials = with_asha(table, curves, seed) if peer == "asha" else with_optuna(table, curves, seed, *peer.split("-"))
    return replay.best_by_cost(benchmark, trials, replay.TRAININGS * replay.mean_length(curves))


def runs(task, peer, args):
    """Where the seed draws the rows, a peer has the same seeds as the default search."""
    first = None if args.tables == replay.SUITE else args.first_seed
    return np.array(common.over_seeds(args, run, task, args.tables, peer, peer=True, first=first))


def add_peers(parser):
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)


def main():
    parser = common.options(__doc__, seeds=16)
    parser.add_argument("tasks", nargs="*", help="tasks or families; by default all with curves")
    add_peers(parser)
    parser.add_argument("--record", action="store_true", help="replace the recorded curves")
    parser.set_defaults(tables=replay.SUITE)
    args = parser.parse_args()
    for task in replay.tasks_with_curves(args):
        for peer in args.peers:
            curves = runs(task, peer, args)
            print(f"{task:<24} {peer:<14} at the end {common.spread(curves[:, -1], 3)}", flush=True)
            if args.record:
                suite_peers.record_curve("epochs", task, peer, curves.mean(axis=0))


if __name__ == "__main__":
    main()
