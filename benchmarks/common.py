"""What the scripts share: their options, seeds spread over cores, and the count of trainings to a score."""

import argparse

import joblib
import numpy as np

_FIRST_PEER_SEED = 1000


def options(description, seeds):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--first-seed", type=int, default=2000, help="tune on other seeds than the default ones")
    parser.add_argument("--workers", type=int, default=-1, help="processes; all cores by default")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the peers' runs here, and reuse them")
    return parser


def over_seeds(args, function, *arguments, seeds=None, peer=False, first=None):
    """`function(*arguments, seed)` for each seed."""
    if peer:
        function = joblib.Memory(args.keep, verbose=0).cache(function)
    if first is None:
        first = _FIRST_PEER_SEED if peer else args.first_seed
    jobs = (joblib.delayed(function)(*arguments, first + seed) for seed in range(seeds or args.seeds))
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        return joblib.Parallel(args.workers)(jobs)


def best_so_far(scores, length):
    """A run that ended early keeps its best."""
    return np.maximum.accumulate(scores)[np.minimum(np.arange(length), len(scores) - 1)]


def trainings_to(curve, target):
    reached = np.flatnonzero(curve >= target - 1e-9)
    return reached[0] + 1 if len(reached) else np.inf


def spread(values, digits=2):
    """The mean and the standard deviation over seeds."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"
