"""S2i's Tables 2 to 7."""

import numpy as np
from experiments import each_seed, header, kept, line, main, spread, winners
from scipy.stats import kendalltau

import archscout as nas
from archscout.benchmarks import catalog, repeat

PAPER = {"name": "s2i", "initial": 115, "batch": 100, "pool": 1000}
"""100 training cells and 15 proxies, then the best 100 of every 1,000 samples."""
FIRST, UPDATES, RANKED, EVALUATED = 100, 10, 10_000, 10


def table2(options):
    """NAS-Bench-101 after 415 trainings: the paper's 100 training cells, 300 validation cells and 15 proxies."""
    benchmark = catalog.load("nb101")
    header("search", "test", "validation", "test regret")
    rows = {"s2i": "s2i", "s2i, the paper's sizes": PAPER, "one-shot": {"name": "s2i-one-shot", "initial": 115}}
    rows |= {name: name for name in ("weaknas", "boosted-trees", "bananas", "local-search", "evolution", "random")}
    oracle = catalog.load("nb101/test-signal").scores.max()
    for label, strategy in kept(rows, options).items():
        best = winners(benchmark, strategy, 415, options)[0][:, -1]
        test = benchmark.test[best]
        line(label, spread(test), spread(benchmark.scores[best]), f"{oracle - test.mean():.2f}")


def table3(options):
    """Test accuracy on NAS-Bench-101 by the number of trainings, all of them counted."""
    benchmark, budgets = catalog.load("nb101"), (100, 150, 1000)
    header("search", *budgets)
    for label in kept(dict.fromkeys(("s2i", "weaknas")), options):
        best = winners(benchmark, label, budgets[-1], options)[0]
        line(label, *(spread(benchmark.test[best[:, budget - 1]]) for budget in budgets))


def updated(benchmark, seed, rows, sizes):
    """The predictor after learning from the first rows, and after each update with more of them."""
    predictor = nas.Predictor(benchmark.space, "s2i", seed=seed)
    for index, size in enumerate(sizes):
        yield predictor.fit_codes(benchmark.codes[rows[:size]], benchmark.scores[rows[:size]], warm_start=index > 0)


def tau(predictor, benchmark, rows):
    return np.nan_to_num(kendalltau(predictor.predict_codes(benchmark.codes[rows]), benchmark.scores[rows]).statistic)


def _incremental_tau(benchmark, seed, labels, held_out):
    seen, unseen = repeat.split_rows(benchmark, labels, seed, held_out)
    *_, predictor = updated(benchmark, seed, seen, np.linspace(FIRST, labels, UPDATES + 1).round().astype(int))
    return tau(predictor, benchmark, unseen)


def table4(options):
    """Kendall's tau on NAS-Bench-101, from 100 cells and ten updates, and from one fit.

    Where the table has too few validation accuracies, test accuracy is both learned and judged, as marked.
    """
    header("share", "labels", "split", "ten updates", "one fit")
    shares = {f"{share}%": round(381_262 * share / 100 - 0.3) for share in (0.05, 0.1, 0.5, 1, 5, 10, 50, 100)}
    for label, labels in kept(shares, options).items():
        benchmark = catalog.load("nb101")
        if labels + repeat.HELD_OUT > len(benchmark.uniform):
            benchmark = catalog.load("nb101/test-signal")
        held_out = 42_362 if labels + 42_362 <= len(benchmark.uniform) else repeat.HELD_OUT
        updates = each_seed(benchmark, _incremental_tau, options, labels=labels, held_out=held_out)
        once = repeat.rank_many(benchmark, "s2i", labels, options.seeds, workers=options.workers, held_out=held_out)
        line(label, f"{labels:,}", benchmark.split, spread(updates, 3), spread(once, 3))


def _one_pass(benchmark, seed, labels, above=None, **settings):
    """Learn from random cells, rank 10,000 more and train the top ten. Returns the winner's test accuracy, and tau."""
    seen, unseen = repeat.split_rows(benchmark, labels, seed, RANKED)
    if above is not None:
        good = np.setdiff1d(np.flatnonzero(benchmark.scores > above), np.append(seen, unseen))
        chosen = np.random.default_rng(seed).permutation(good)[: settings["proxy_count"]]
        settings["proxies"] = benchmark.space.decode(benchmark.codes[chosen])
    predictor = nas.Predictor(benchmark.space, "s2i", seed=seed, **settings)
    predicted = predictor.fit_codes(benchmark.codes[seen], benchmark.scores[seen]).predict_codes(
        benchmark.codes[unseen]
    )
    trained = np.append(seen, unseen[np.argsort(-predicted, kind="stable")[:EVALUATED]])
    winner = trained[benchmark.scores[trained].argmax()]
    return benchmark.test[winner], kendalltau(predicted, benchmark.scores[unseen]).statistic


def _proxy_table(rows, sizes, options):
    header("proxies", *sizes, "sd")
    for label, settings in kept(rows, options).items():
        runs = [each_seed(catalog.load("nb101"), _one_pass, options, proxy_count=k, **settings(k)) for k in sizes]
        means, deviation = np.mean(runs, axis=1), np.std(runs, axis=1).mean(axis=0)
        line(label, *(f"{test:.2f} ({tau:.2f})" for test, tau in means), "{:.2f} ({:.2f})".format(*deviation))


def table5(options):
    """Test accuracy (and tau) by the proxies' least validation accuracy. Picking them reads the table."""
    floors = {"random": -np.inf} | {f"> {floor}": floor for floor in (94, 93, 90, 80)}
    rows = {label: lambda _, floor=floor: {"labels": FIRST, "above": floor} for label, floor in floors.items()}
    _proxy_table(rows, (10, 20, 40, 60, 80, 100), options)


def table6(options):
    """Test accuracy (and tau) with k proxies picked among 100 + k random trained cells."""
    rows = {kind: lambda k, kind=kind: {"labels": FIRST + k, "proxies": kind} for kind in ("top", "diverse")}
    _proxy_table(rows, (10, 15, 20, 30, 40, 60, 80, 100), options)


def table7(options):
    """Kendall's tau on NAS-Bench-201's ImageNet16, at the printed shares of 7,813 cells."""
    benchmark, sizes = catalog.load("nb201/imagenet16"), (4, 8, 39, 78, 391, 781, 3906, 7813)
    header("labels", *sizes)
    for method in kept(dict.fromkeys(("s2i", "boosted-trees")), options):
        taus = (repeat.rank_many(benchmark, method, n, options.seeds, workers=options.workers) for n in sizes)
        line(method, *map(spread, taus))


if __name__ == "__main__":
    main(__doc__, {table2: 20, table3: 20, table4: 5, table5: 10, table6: 10, table7: 10})
