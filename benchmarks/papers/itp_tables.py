"""ITP-ENAS's Tables 1 to 3, and an ablation of the surrogate's three parts."""

from itertools import product

import numpy as np
from experiments import header, kept, line, main, spread, winners

from archscout.benchmarks import catalog, repeat

LARGE, SMALL = ({"name": "itp-enas", "preset": preset} for preset in ("nb101", "nb201"))
PARTS = ("augment", "isomorphic_loss", "isomorphic_mean")


def table1(options):
    """NAS-Bench-101 with 424 trainings. The rank is that of the mean among all cells' test accuracies."""
    benchmark, everything = catalog.load("nb101"), catalog.load("nb101/test-signal").scores
    header("search", "test", "best test", "rank (%)", "validation", "runs that found the best", "median trainings")
    rows = {"itp-enas": LARGE, "forest surrogate": LARGE | {"surrogate": "forest"}, "bananas": "bananas"}
    for label, strategy in kept(rows | {"random": "random"}, options).items():
        best, needed = winners(benchmark, strategy, 424, options)
        test = benchmark.test[best[:, -1]]
        rank = 100 * (1 + (everything > test.mean() + 1e-9).sum()) / len(everything)
        found = f"{np.isfinite(needed).sum()}/{len(needed)}", np.median(needed)
        line(label, spread(test), f"{test.max():.2f}", f"{rank:.4f}", spread(benchmark.scores[best[:, -1]]), *found)


def table2(options):
    """NAS-Bench-201 at both budgets."""
    tasks = ("cifar10", "cifar100", "imagenet16")
    header("search", *(f"{task} {split}" for task in tasks for split in ("validation", "test")))
    rows = {"itp-enas, 424": (LARGE, 424), "itp-enas, 100": (SMALL, 100)}
    rows["itp-enas, random opening, 100"] = SMALL | {"spread": False}, 100
    rows |= {f"{name}, 100": (name, 100) for name in ("s2i", "bananas", "local-search", "evolution", "random")}
    for label, (strategy, budget) in kept(rows, options).items():
        cells = []
        for benchmark in (catalog.load(f"nb201/{task}") for task in tasks):
            best = winners(benchmark, strategy, budget, options)[0][:, -1]
            cells += [spread(benchmark.scores[best]), spread(benchmark.test[best])]
        line(label, *cells)


def _taus(method, labels, options):
    return spread(repeat.rank_many(catalog.load("nb101"), method, labels, options.seeds, workers=options.workers), 3)


def table3(options):
    """Kendall's tau on 5,000 unseen cells of NAS-Bench-101, with validation accuracy as the label."""
    header("predictor", "424 labels", "1,000 labels")
    rows = {f"itp, {targets}": {"name": "itp", "targets": targets} for targets in ("ranks", "log-gap", "raw")}
    rows["s2i, 60 diverse proxies"] = {"name": "s2i", "proxies": "diverse", "proxy_count": 60}
    rows |= {name: name for name in ("itp-forest", "s2i", "boosted-trees", "bananas")}
    for label, method in kept(rows, options).items():
        line(label, *(_taus(method, labels, options) for labels in (424, 1000)))


def ablation(options):
    """Kendall's tau on NAS-Bench-101 with each of augmentation, the isomorphic loss and the mean on or off."""
    header("parts", "100 labels", "424 labels")
    switches = [dict(zip(PARTS, on, strict=True)) for on in product((False, True), repeat=3)]
    rows = {" + ".join(part for part in PARTS if on[part]) or "none": on for on in switches}
    for label, on in kept(rows, options).items():
        line(label, *(_taus({"name": "itp", **on}, labels, options) for labels in (100, 424)))


if __name__ == "__main__":
    main(__doc__, {table1: 20, table2: 20, table3: 20, ablation: 10})
