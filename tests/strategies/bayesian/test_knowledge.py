"""What is known before the first result: roles, stated values, a baseline, limited costs and plain chains."""

import numpy as np
import pytest

import archscout as nas

SEEDS = range(5)
WIDTHS = [8, 16, 32, 64, 128, 256, 512]


def searched(space, train, budget, seed, baseline=None, **goal):
    study = nas.Study(space, maximize="x", seed=seed, **goal)
    if baseline is not None:
        study.enqueue(baseline)
    study.run(lambda trial: train(trial.arch), budget)
    return [trial.arch for trial in study.trials]


def test_the_first_trial_is_what_a_practitioner_would_try():
    space = nas.Product(
        lr=nas.Float(1e-7, 10, log=True),
        width=nas.Ordinal(WIDTHS),
        dropout=nas.Float(0, 0.9),
        optimizer=nas.Choice(["sgd", "adam"]),
    )
    for seed in SEEDS:
        (first,) = searched(space, lambda arch: 0.0, 1, seed)
        assert 1e-4 < first["lr"] < 0.1
        assert first["width"] >= 64
        assert first["dropout"] < 0.4
        assert first["optimizer"] == "adam"


def test_a_wrong_expectation_is_dropped_within_a_few_trials():
    space = nas.Product(**{f"width{index}": nas.Ordinal(WIDTHS) for index in range(5)})
    for seed in SEEDS:
        archs = searched(space, lambda arch: -np.log(list(arch.values())).sum(), 8, seed)
        assert np.median(list(archs[0].values())) >= 256
        assert np.median([list(arch.values()) for arch in archs[5:]]) <= 16


def test_the_first_trials_stay_out_of_the_corners_and_a_best_corner_is_still_reached():
    space = nas.Product(**{f"p{index}": nas.Float(-1, 1) for index in range(5)})
    for seed in SEEDS[:3]:
        archs = searched(space, lambda arch: sum(arch.values()), 25, seed)
        at_an_end = (np.abs([list(arch.values()) for arch in archs]) > 0.8).sum(axis=1)
        assert at_an_end[:4].max() <= 2
        assert max(min(arch.values()) for arch in archs) > 0.8


def test_stated_usual_values_open_the_search_and_results_overrule_them():
    space = nas.Product(a=nas.Float(0, 1, usual=0.15), width=nas.Ordinal(WIDTHS, usual=32))
    for seed in SEEDS:
        archs = searched(space, lambda arch: np.log(arch["width"]) / 4 - (arch["a"] - 0.8) ** 2, 14, seed)
        assert abs(archs[0]["a"] - 0.15) < 0.15
        assert 16 <= archs[0]["width"] <= 64
        assert any(arch["width"] == 512 and abs(arch["a"] - 0.8) < 0.15 for arch in archs)


def test_a_good_baseline_draws_the_search_and_a_poor_one_is_left():
    space = nas.Product(**{name: nas.Choice(list("uvwxyz")) for name in "abcdefgh"})
    baseline = dict.fromkeys("abcdefgh", "u")

    def shared(archs):
        return np.mean([[value == "u" for value in arch.values()] for arch in archs])

    def later_trials(sign):
        runs = [searched(space, lambda arch: sign * shared([arch]), 8, seed, baseline) for seed in SEEDS]
        return [arch for archs in runs for arch in archs[2:]]

    assert shared(later_trials(1)) > 0.6
    assert shared(later_trials(-1)) < 0.15


@pytest.mark.parametrize("space", [nas.Chain(nas.Ordinal(WIDTHS), 4), nas.Product(a=nas.Int(1, 99), b=nas.Int(1, 99))])
def test_under_a_reported_limit_it_opens_modestly_and_is_soon_allowed(space):
    def cost(arch):
        return float(sum(arch.values() if isinstance(arch, dict) else arch))

    costs = [cost(arch) for arch in space.decode(space.networks())]
    for seed in SEEDS:
        limits = {"cost": float(np.percentile(costs, 3))}
        archs = searched(space, lambda arch: {"x": cost(arch), "cost": cost(arch)}, 3, seed, limits=limits)
        assert cost(archs[0]) < np.percentile(costs, 60)
        assert min(map(cost, archs)) <= limits["cost"]


def test_a_ceiling_on_an_error_does_not_hold_the_search_among_small_networks():
    space = nas.Chain(nas.Ordinal(WIDTHS), 4)
    for seed in SEEDS:
        archs = searched(space, lambda arch: {"x": 1.0, "error": 1 / sum(arch)}, 6, seed, limits={"error": 1 / 1500})
        assert max(map(sum, archs)) >= 1500


def test_a_chain_of_one_repeated_layer_comes_first_even_under_a_rule():
    layer = nas.Product(bits=nas.Ordinal([2, 3, 4, 8]), scheme=nas.Choice(["p", "q"]))
    space = nas.Product(layers=nas.Chain(layer, 12)).where(lambda arch: sum(x["bits"] for x in arch["layers"]) <= 48)
    for seed in SEEDS:
        (first,) = searched(space, lambda arch: 0.0, 1, seed)
        assert first["layers"] == [first["layers"][0] | {"bits": 4}] * 12


def test_making_layers_alike_keeps_the_depth_and_the_other_parts():
    space = nas.Product(a=nas.OneOf(chain=nas.Chain(nas.Int(1, 9), (1, 4)), plain=nas.Int(1, 9)), b=nas.Int(1, 9))
    archs = [{"a": {"chain": [3, 1, 2]}, "b": 5}, {"a": {"plain": 7}, "b": 1}]
    alike = space.decode(space.with_layers_alike(space.encode(archs)))
    assert alike == [{"a": {"chain": [3, 3, 3]}, "b": 5}, archs[1]]
