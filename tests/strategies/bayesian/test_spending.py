"""Learning curves, short schedules and costs, as a study spends them."""

import math
import sys

import numpy as np
import pytest

import archscout as nas
from archscout.trials.budget import epochs_used

SPACE = nas.Product(a=nas.Int(0, 30), b=nas.Int(0, 30))


def final(arch):
    return -abs(arch["a"] - 21) - abs(arch["b"] - 8)


def along(points, score=lambda trial, share: final(trial.arch) - 5 / share**0.5):
    """A training that reports at `points(trial)`."""

    def train(trial):
        epochs = list(points(trial))
        for epoch in epochs:
            value = score(trial, (epoch + (epochs[0] == 0)) / (epochs[-1] + (epochs[0] == 0)))
            if not trial.report(epoch, value):
                break
        return value

    return train


def by_hand(study, train, trials):
    for _ in range(trials):
        trial = study.ask()
        study.tell(trial, train(trial))
    return study


@pytest.mark.parametrize(
    "points",
    [
        lambda _: range(10),
        lambda _: np.arange(1, 13) / 4,
        lambda _: range(500, 6001, 500),
        lambda trial: [*sorted(np.random.default_rng(trial.seed).uniform(0.1, 10, 12)), 10],
    ],
    ids=["from zero", "fractions", "steps", "uneven"],
)
def test_poor_trials_are_stopped_however_they_count_their_progress(points):
    study = by_hand(nas.Study(SPACE, maximize="x", strategy="random", seed=0), along(points), 20)
    assert len(study.trials_in("partial")) >= 10
    assert final(study.best.arch) == max(final(trial.arch) for trial in study.trials)


@pytest.mark.parametrize("name", ["epochs", "p0"])
def test_a_long_training_is_judged_by_its_share_and_not_by_its_epoch(name):
    space = nas.Product(a=nas.Int(0, 30), b=nas.Int(0, 30), **{name: nas.Ordinal([5, 10, 40])})
    study = nas.Study(space, maximize="x", strategy="random", seed=0)
    for a, length in zip(range(5, 11), [5, 10, 40] * 2, strict=True):
        study.enqueue({"a": a, "b": 8, name: length})
    train = along(lambda t: range(1, t.arch[name] + 1), lambda t, share: final(t.arch) - 60 * (1 - share))
    by_hand(study, train, 30)
    assert study.trials_in("partial")
    assert final(study.best.arch) == max(final(trial.arch) for trial in study.trials)


def test_where_early_epochs_tell_nothing_stopping_ends():
    def score(trial, share):
        return final(trial.arch) if share == 1 else np.random.default_rng(trial.seed).normal()

    studies = [nas.Study(SPACE, maximize="x", seed=seed) for seed in range(3)]
    late = [by_hand(study, along(lambda _: range(1, 6), score), 20).trials[10:] for study in studies]
    # Early scores may agree with the first few results by chance.
    assert sum(all(trial.state == "complete" for trial in trials) for trials in late) >= 2


def test_one_noisy_stage_that_agrees_by_chance_does_not_keep_stopping_on():
    def score(trial, share):
        return final(trial.arch) if share == 1 else np.random.default_rng([trial.seed, int(10 * share)]).normal()

    studies = [nas.Study(SPACE, maximize="x", seed=seed) for seed in range(8)]
    late = [by_hand(study, along(lambda _: range(1, 11), score), 28).trials[10:] for study in studies]
    assert sum(all(trial.state == "complete" for trial in trials) for trials in late) >= 7


@pytest.mark.parametrize(("power", "state"), [(0.2, "partial"), (3, "complete")], ids=["early", "late"])
def test_one_finished_curve_is_enough_to_stop_by_only_if_it_rose_early(power, state):
    study = nas.Study(SPACE, maximize="x", strategy="random", seed=0)
    by_hand(study, along(lambda _: range(1, 21), lambda trial, share: share**power - trial.id), 2)
    assert study.trials[1].state == state


def noise(share):
    return 2e-3 * np.random.default_rng(int(1e6 * share)).normal()


@pytest.mark.parametrize(
    ("shape", "reports", "stopped_at"),
    [
        pytest.param(lambda share: 0.1, 100, 0.04, id="flat"),
        pytest.param(lambda share: 0.1, 25, 0.12, id="flat, but one report does not show it"),
        pytest.param(lambda share: 0.1 + share / 2, 100, 0.04, id="too slow to catch up"),
        pytest.param(lambda share: share**0.1 - 0.2, 100, 0.04, id="steep, as all were"),
        pytest.param(lambda share: 4 * share - 2, 100, None, id="catching up"),
        pytest.param(lambda share: 0.1 + share**3, 100, None, id="speeding up"),
        pytest.param(lambda share: 0.1 + min(share, 0.1) ** 3, 100, 0.2, id="speeding up, and then stuck"),
        pytest.param(lambda share: noise(share) + 10 * share**2, 2000, None, id="speeding up under noise"),
    ],
)
def test_a_trial_that_is_far_behind_goes_on_only_while_it_has_the_shape_of_a_slow_starter(shape, reports, stopped_at):
    study, points = nas.Study(SPACE, maximize="x", strategy="random", seed=0), lambda _: range(1, reports + 1)
    by_hand(study, along(points, lambda trial, share: share**0.1 + trial.id / 10), 4)
    by_hand(study, along(points, lambda trial, share: shape(share)), 1)
    assert study.trials[-1].stopped_at == (stopped_at and round(stopped_at * reports))


@pytest.mark.parametrize(
    ("epochs", "budget"), [(10, {"budget": 20}), (10, {"epoch_budget": 60}), (4, {"epoch_budget": 40})]
)
@pytest.mark.parametrize("seed", [11, 12])
def test_a_kind_that_starts_slowly_and_ends_best_is_found(seed, epochs, budget):
    space = nas.Product(kind=nas.Choice(["a", "b", "c", "slow"]), width=nas.Ordinal([1, 2, 4, 8]), depth=nas.Int(1, 8))

    def score(trial, share):
        plain = 2 * math.log2(trial.arch["width"]) + 0.6 * trial.arch["depth"]
        return plain + 3 - 30 * (1 - share) ** 2 if trial.arch["kind"] == "slow" else plain - 15 * (1 - share) ** 4

    study = nas.Study(space, maximize="x", seed=seed)
    study.run(along(lambda _: range(1, epochs + 1), score), **budget)
    assert study.best.arch["kind"] == "slow"


def late_bloomers(trial, checkpoints=True):
    """The last network to be finished is the best, and looks the worst at first."""
    if trial.resume_from:
        assert trial.resume_from.read_text() == str(trial.start_epoch)
    for epoch in range(trial.start_epoch + 1, 11):
        value = trial.arch % 7 * (1 - epoch / 20) + trial.arch % 5 * epoch / 20
        if not trial.report(epoch, value):
            if checkpoints:
                trial.checkpoint.write_text(str(epoch))
            break
    return value


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_stopped_network_is_taken_up_again_and_charged_for_what_it_trains(tmp_path, checkpoints):
    study = nas.Study(nas.Int(0, 34), maximize="x", seed=0, path=tmp_path)
    assert study.run(lambda trial: late_bloomers(trial, checkpoints), epoch_budget=1000) == "exhausted"
    trials = study.trials
    sequels = [trial for trial in trials if trial.continues is not None]
    assert sequels and study.best.arch == 34
    for trial in sequels:
        earlier = trials[trial.continues]
        assert (earlier.state, earlier.arch, earlier.seed) == ("partial", trial.arch, trial.seed)
        assert trial.start_epoch == (earlier.stopped_at if checkpoints else 0) == trial.curve[0][0] - 1
        assert trial.curve[-1][0] > earlier.stopped_at
        assert not earlier.checkpoint.exists()
    assert epochs_used(trials) == sum(len(trial.curve) for trial in trials) < 35 * 10


def test_a_training_that_ignores_its_checkpoint_is_charged_from_the_start():
    def train(trial):
        trial.checkpoint.touch()
        trial.start_epoch = 0
        return late_bloomers(trial, checkpoints=False)

    study = nas.Study(nas.Int(0, 34), maximize="x", seed=0)
    study.run(train, epoch_budget=1000)
    assert any(trial.start_epoch for trial in study.trials)
    assert epochs_used(study.trials) == sum(len(trial.curve) for trial in study.trials)


def test_a_study_that_is_reopened_makes_the_same_stops(tmp_path):
    for budget in (45, 90, 150):
        reopened = nas.Study(nas.Int(0, 34), maximize="x", seed=0, path=tmp_path)
        reopened.run(late_bloomers, epoch_budget=budget)
    unbroken = nas.Study(nas.Int(0, 34), maximize="x", seed=0)
    unbroken.run(late_bloomers, epoch_budget=150)
    assert reopened.trials == unbroken.trials
    assert unbroken.trials_in("partial")


def test_a_command_is_told_where_its_checkpoints_are(tmp_path):
    source = "import os, json; print(json.dumps({k: v for k, v in os.environ.items() if 'ARCHSCOUT_' in k}))"
    trial = nas.Trial(1, 0, 0, "running", continues=0, start_epoch=3, _home=tmp_path)
    told = nas.Command([sys.executable, "-c", source])(trial)
    assert told["ARCHSCOUT_START_EPOCH"] == "3"
    assert told["ARCHSCOUT_CHECKPOINT"] == str(tmp_path / "trials" / "1" / "checkpoint")
    assert told["ARCHSCOUT_RESUME_FROM"] == str(tmp_path / "trials" / "0" / "checkpoint")


def test_every_rung_of_a_ladder_is_used():
    def train(trial):
        return final(trial.arch) + 12 * np.random.default_rng([trial.seed, trial.epochs]).normal() * (trial.epochs < 9)

    study = nas.Study(SPACE, maximize="x", epochs=[1, 9, 81], seed=0)
    study.run(train, epoch_budget=600)
    assert {trial.epochs for trial in study.trials} == {1, 9, 81}
    assert any(trial.epochs == 81 and trial.continues is not None for trial in study.trials)
    assert final(study.best.arch) >= -2


def test_cheap_trials_come_first_and_the_expensive_winner_in_time():
    space = nas.Product(a=nas.Int(0, 30), b=nas.Int(0, 30), width=nas.Ordinal([1, 4, 16, 64, 256]))

    def train(trial):
        return {"x": final(trial.arch) + math.log(trial.arch["width"]), "joules": trial.arch["width"]}

    def searched(**options):
        study = by_hand(nas.Study(space, maximize="x", seed=0, **options), train, 25)
        return sum(trial.metrics["joules"] for trial in study.trials[:4]), study.best.arch["width"]

    (careful, width), (blind, _) = searched(budget_metric="joules"), searched()
    assert careful < blind / 10
    assert width == 256


def test_a_budget_metric_that_is_not_reported_is_pointed_out(caplog):
    nas.Study(SPACE, maximize="x", budget_metric="joules").run(lambda trial: {"x": 1, "joule": 2}, 3)
    assert caplog.text.count("has no positive number for the budget_metric 'joules'") == 1
    with pytest.raises(nas.ArchscoutError, match="budget_metric is 3; expected the name"):
        nas.Study(SPACE, maximize="x", budget_metric=3)


def test_nothing_starts_that_cannot_end_within_the_budget_of_time():
    study = nas.Study(SPACE, maximize="x", seed=0)
    for _ in range(4):
        trial = study.ask()
        study.tell(trial, final(trial.arch), finished=trial.started + 100)
    for seconds, trainings in ((410, 4), (600, 5)):
        assert study.run(lambda trial: final(trial.arch), budget=5, time_budget=seconds) == "budget"
        assert study.trainings == trainings
