"""S2i's Figures 4 to 7."""

from functools import cache

import numpy as np
from experiments import each_seed, header, line, main, spread
from matplotlib.figure import Figure
from s2i_tables import FIRST, PAPER, tau, updated
from scipy.spatial import KDTree
from scipy.stats import kendalltau, rankdata
from sklearn.manifold import TSNE
from sklearn.preprocessing import scale

from archscout.benchmarks import catalog, repeat

POINTS = 16_000
SOURCE_LABELS = (100, 200, 400, 1000, 2000, 4000)


@cache
def _map(name):
    """The rows of distinct networks, and their places in a t-SNE map of the latent space of 100 random labels."""
    benchmark, rng = catalog.load(name), np.random.default_rng(0)
    listed = benchmark.space.networks(POINTS)
    rows = rng.permutation(benchmark.uniform if listed is None else benchmark.rows(listed))[:POINTS]
    latent = next(updated(benchmark, 0, rows, [FIRST])).model.encode(benchmark.codes[rows])
    return benchmark, rows, TSNE(max_iter=500, random_state=0).fit_transform(scale(latent.astype(float)))


def _draw_map(axes, name, colours="viridis_r"):
    benchmark, rows, places = _map(name)
    axes.set(xticks=[], yticks=[])
    percentile = 100 * rankdata(benchmark.scores[rows]) / len(rows)
    return axes.scatter(*places.T, c=percentile, s=3, linewidths=0, cmap=colours)


def _save(figure, name, options):
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := options.out / f"s2i-{name}.png", dpi=80)
    print(f"\nWrote {path}")


def _map_figure(benchmark_name, name, options):
    benchmark, rows, places = _map(benchmark_name)
    scores, nearest = benchmark.scores[rows], KDTree(places).query(places, 11)[1][:, 1:]
    agreement = kendalltau(scores, np.median(scores[nearest], axis=1)).statistic
    print(f"{len(rows):,} networks; tau between each and the median of its ten nearest on the map: {agreement:.2f}")
    figure = Figure((6, 4.8), layout="constrained")
    axes = figure.add_subplot(title=f"S2i's latent space of {benchmark_name}")
    figure.colorbar(_draw_map(axes, benchmark_name), label="percentile of validation accuracy")
    _save(figure, name, options)


def figure4(options):
    """The latent space of NAS-Bench-101."""
    _map_figure("nb101", "figure4", options)


def figure5(options):
    """The latent space of NAS-Bench-201."""
    _map_figure("nb201/imagenet16", "figure5", options)


def figure6(options):
    """Three rounds of Algorithm 2 at the paper's sizes, on the map of Figure 5."""
    benchmark, rows, places = _map("nb201/imagenet16")
    place_of = dict(zip(rows, places, strict=True))
    ends = PAPER["initial"] + PAPER["batch"] * np.arange(4)
    runs = repeat.search_many(benchmark, PAPER, int(ends[-1]), options.seeds, workers=options.workers)
    header("round", "mean validation accuracy of the batch", "best so far")
    figure = Figure((13, 3.7), layout="constrained")
    for index, (axes, start, end) in enumerate(zip(figure.subplots(1, 4), [0, *ends], ends, strict=False)):
        label = f"round {index}" if index else "random start"
        means, bests = np.array(
            [(benchmark.scores[r[start:end]].mean(), benchmark.scores[r[:end]].max()) for r in runs]
        ).T
        line(label, spread(means), spread(bests))
        run = runs[0][:end]
        _draw_map(axes, benchmark.name, "Greys").set_alpha(0.35)
        axes.scatter(*np.array([place_of[row] for row in run[start:]]).T, s=9, label="trained")
        axes.scatter(*place_of[benchmark.best_row], marker="*", s=170, c="red", label="best of the space")
        found = place_of[run[benchmark.scores[run].argmax()]]
        axes.scatter(*found, s=200, facecolors="none", edgecolors="black", label="best so far")
        axes.set_title(label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    _save(figure, "figure6", options)


def _transfer(source, seed):
    """(methods, sizes) of tau on ImageNet16, from labels of CIFAR-10."""
    target, taus = catalog.load("nb201/imagenet16"), []
    seen, unseen = repeat.split_rows(source, SOURCE_LABELS[-1], seed, 2000)
    own, unseen = target.rows(source.codes[seen[:FIRST]]), target.rows(source.codes[unseen])
    sizes = range(FIRST, SOURCE_LABELS[-1] + 1, 100)
    for size, predictor in zip(sizes, updated(source, seed, seen, sizes), strict=True):
        if size in SOURCE_LABELS:
            data = source.codes[seen[:size]], source.scores[seen[:size]]
            others = [repeat.make_predictor(source, m, seed).fit_codes(*data) for m in ("s2i", "bananas")]
            taus.append([tau(model, target, unseen) for model in (predictor, *others)])
            others[0].fit_codes(target.codes[own], target.scores[own], warm_start=True)
            taus[-1].append(tau(others[0], target, unseen))
    alone = tau(next(updated(target, seed, own, [FIRST])), target, unseen)
    return np.vstack([np.transpose(taus), [alone] * len(SOURCE_LABELS)])


def figure7(options):
    """Kendall's tau on ImageNet16 for predictors that learned from CIFAR-10."""
    labels = (
        "s2i, updates of 100",
        "s2i, one fit",
        "bananas",
        "s2i, one fit, then 100 ImageNet16 labels",
        "s2i, those 100 labels alone",
    )
    taus = each_seed(catalog.load("nb201/cifar10"), _transfer, options)
    header("CIFAR-10 labels", *SOURCE_LABELS)
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="CIFAR-10 labels", ylabel="Kendall's tau on ImageNet16")
    for label, values in zip(labels, taus.transpose(1, 2, 0), strict=True):
        line(label, *map(spread, values))
        axes.errorbar(SOURCE_LABELS, values.mean(axis=1), values.std(axis=1), marker="o", capsize=3, label=label)
    axes.set_xticks(SOURCE_LABELS, map(str, SOURCE_LABELS))
    axes.legend()
    _save(figure, "figure7", options)


if __name__ == "__main__":
    main(__doc__, {figure4: 1, figure5: 1, figure6: 10, figure7: 5})
