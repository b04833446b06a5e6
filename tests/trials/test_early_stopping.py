"""What becomes of a training that is told to stop."""

import pytest

import archscout as nas


def primed(**options):
    study = nas.Study(nas.Int(1, 100), maximize="accuracy", strategy="random", seed=0, **options)
    for final in range(80, 90):
        trial = study.ask()
        for epoch in range(1, 21):
            trial.report(epoch, final * epoch / 20)
        study.tell(trial, final)
    return study


@pytest.mark.parametrize("schedule", [20, None])
@pytest.mark.parametrize("final", [99, 10])
@pytest.mark.parametrize("logged", [[1, 6, 11, 16], [5], [4, 19], range(1, 21)])
def test_a_training_that_ignores_the_answer_and_finishes_is_complete(logged, final, schedule):
    study = primed(epochs=schedule)
    trial = study.ask()
    answers = [trial.report(epoch, final if epoch == 20 else final * epoch**0.5 / 20) for epoch in logged]
    if logged == [5] and final == 10:
        final = 60  # From one early point, only a large gain shows that the training went on.
    told = study.tell(trial, final)
    assert False in answers
    assert (told.state, told.stopped_at, told.metrics) == ("complete", None, {"accuracy": final})


@pytest.mark.parametrize(
    "answer", [lambda seen: seen[-1], max, lambda seen: seen[-1] + 0.3, lambda seen: 0, lambda seen: None]
)
def test_a_training_that_obeys_is_partial_whatever_it_returns(answer):
    study = primed(epochs=20)
    trial, seen = study.ask(), []
    for epoch in range(1, 21):
        seen.append(epoch * 1.0)
        if not trial.report(epoch, seen[-1]):
            break
    assert len(seen) < 20
    assert study.tell(trial, answer(seen)).state == "partial"


@pytest.mark.parametrize(
    ("limits", "reported", "goes_on"),
    [
        ({"latency": 1}, {"latency": 100}, False),
        ({"peakMemoryMB": "<=1"}, {"accuracy": 0.1, "peakMemoryMB": 2}, False),
        ({"latency": 1}, {"latency": 1}, True),
        ({"val_loss": 1}, {"val_loss": 2.3}, True),
        ({"recall": ">=0.9"}, {"recall": 0.1}, True),
    ],
)
def test_only_a_cost_over_its_limit_stops_a_training_at_once(limits, reported, goes_on):
    study = nas.Study(nas.Int(1, 100), maximize="accuracy", limits=limits)
    trial = study.ask()
    assert trial.report(0.0, reported) is goes_on
    if not goes_on:
        assert "over its limit" in study.tell(trial, None).reason


@pytest.mark.parametrize(("first", "goes_on"), [(5, False), (50, True)])
def test_a_metric_of_any_name_is_a_cost_once_it_is_seen_not_to_fall(first, goes_on):
    study = nas.Study(nas.Int(1, 100), maximize="accuracy", limits={"zeta": 10}, strategy="random")
    for _ in range(2):
        trial = study.ask()
        trial.report(1, {"zeta": first})
        study.tell(trial, {"accuracy": 1, "zeta": 5})
    assert study.ask().report(1, {"zeta": 30}) is goes_on


def costly(trial):
    if not trial.report(0, {"latency": sum(trial.arch)}):
        return None
    return {"accuracy": sum(trial.arch), "latency": sum(trial.arch)}


@pytest.mark.parametrize("seed", range(3))
def test_a_search_finds_the_few_networks_under_a_limit_from_stopped_trials_alone(seed):
    space = nas.Chain(nas.Ordinal([16, 32, 64, 128]), depth=6)
    study = nas.Study(space, maximize="accuracy", limits={"latency": 150}, seed=seed)
    study.run(costly, 20)
    assert study.best.metrics["latency"] == 144


def test_a_network_that_was_stopped_for_a_limit_gets_its_turn_when_that_is_raised(tmp_path):
    space = nas.Chain(nas.Ordinal([1, 2]), depth=2)
    assert nas.Study(space, maximize="accuracy", limits={"latency": 3}, path=tmp_path).run(costly, 9) == "exhausted"
    study = nas.Study(space, limits={"latency": 4}, path=tmp_path)
    assert (study.run(costly, 9), study.best.arch, study.trainings) == ("exhausted", [2, 2], 5)
