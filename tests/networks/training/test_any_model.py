"""The trainer with a user's model, on arrays and datasets; and resuming. They run on a GPU where there is one."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

import archscout as nas

torch = pytest.importorskip("torch", reason="needs the extra torch")
nn = torch.nn

WIDTHS = nas.Product(width=nas.Ordinal([8, 16]))
ARCH = {"width": 16}
X = np.random.default_rng(0).normal(size=(300, 2, 3))
SUMS = X.sum(axis=(1, 2))


def dense(outputs, *extra):
    def build(arch):
        hidden = [nn.Linear(6, arch["width"]), *(make(arch["width"]) for make in extra), nn.ReLU()]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(arch["width"], outputs))

    return nas.Model(build, torch.zeros(1, 2, 3))


def trainer(model, data, **options):
    return nas.Trainer(model, data, **{"epochs": 4, "lr": 0.03, "batch_size": 32} | options)


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        noise = 0.01 * (random.random() + np.random.rand() + torch.rand(()).item())  # noqa: NPY002
        return X[index] + noise, "up" if SUMS[index] > 0 else "down"


@pytest.mark.parametrize(
    ("outputs", "targets"),
    [
        (2, SUMS > 0),
        (1, (SUMS > 0)[:, None].astype(float)),
        (2, np.where(SUMS > 0, "up", "down")),
        (2, np.eye(2)[(SUMS > 0).astype(int)]),
        (2, torch.tensor(np.where(SUMS > 0, 7, -1))),
        (2, X[:, :, 0] > 0),
    ],
)
def test_classes_in_every_usual_form(outputs, targets):
    assert trainer(dense(outputs), (X, targets)).fit(ARCH)[1]["accuracy"] > 80


def test_a_class_for_each_step_of_a_sequence():
    model = nas.Model(lambda arch: nn.Linear(3, 3), torch.zeros(1, 2, 3))
    assert trainer(model, (X, X.argmax(axis=2))).fit(ARCH)[1]["accuracy"] > 85


def test_regression_answers_in_the_targets_units():
    targets = np.column_stack([5e4 + 1e3 * SUMS, 1e-3 * X[:, 0, 0]])
    train = trainer(dense(2), (X, targets))
    study = nas.Study(WIDTHS, maximize="r2", seed=0)
    study.run(train, budget=1, progress=False)
    assert study.best.metrics["r2"] > 0.9
    (inputs,), expected = train.data.validation.inputs, train.data.validation.targets
    errors = study.best.load()(torch.tensor(inputs)).detach().numpy() - expected
    assert study.best.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert study.best.metrics["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)


class Pair(nn.Module):
    def __init__(self, arch):
        super().__init__()
        self.offsets = nn.Embedding(2, 2)
        self.linear = nn.Linear(6, 2)

    def forward(self, values, kind):
        return self.linear(values.flatten(1)) + self.offsets(kind)


@pytest.mark.parametrize("by_name", [False, True])
def test_several_inputs(by_name, tmp_path):
    kind = np.arange(300, dtype=np.int32) % 2
    example = {"values": torch.zeros(1, 2, 3), "kind": torch.zeros(1, dtype=torch.long)}
    model = nas.Model(Pair, example if by_name else tuple(example.values()))
    inputs = {"kind": kind, "values": X} if by_name else (X, kind)
    study = nas.Study(WIDTHS, maximize="r2", seed=0)
    study.run(trainer(model, (inputs, np.column_stack([SUMS + 6 * kind, 100 * SUMS])), lr=0.1), 1, progress=False)
    assert study.best.metrics["r2"] > 0.9
    (export,) = study.export(tmp_path / "net.pt2")
    assert export.any_batch_size and export.difference < 1e-5


def test_a_dataset_with_its_own_augmentation_repeats_by_seed():
    state = random.getstate()
    train = trainer(dense(2), Noisy(), epochs=2)
    assert train.identity == trainer(dense(2), Noisy(), epochs=2).identity
    assert train.data.classes == ["down", "up"]
    metrics = train.fit(ARCH)[1]
    assert metrics["accuracy"] > 85 and metrics == train.fit(ARCH)[1]
    assert random.getstate() == state


def test_copies_stay_on_one_side_unless_the_inputs_have_few_values():
    data = trainer(dense(2), (np.tile(X, (3, 1, 1)), np.tile(SUMS > 0, 3))).data
    assert not set(data.train.fingerprints()) & set(data.validation.fingerprints())
    own = trainer(dense(2), (X, SUMS > 0), validation=(X[:50], SUMS[:50] > 0)).data
    assert (len(own.train.targets), len(own.validation.targets)) == (250, 50)
    assert len(trainer(nas.Chain(nas.Int(1, 9), 1), (X[:, 0] > 0, SUMS)).data.validation.targets) == 30


def test_the_space_may_set_the_recipe():
    searched = nas.Trainer(dense(2), (X, SUMS > 0), epochs=1).fit(ARCH | {"optimizer": {"sgd": {"lr": 0.02}}})[1]
    assert searched == nas.Trainer(dense(2), (X, SUMS > 0), epochs=1, optimizer="sgd", lr=0.02).fit(ARCH)[1]


def test_other_data_or_another_recipe_is_another_study(tmp_path):
    def run(data, **options):
        nas.Study(WIDTHS, maximize="accuracy", path=tmp_path).run(trainer(dense(2), data, epochs=1, **options), 1)

    run((X, SUMS > 0))
    run((torch.tensor(X), torch.tensor(SUMS > 0)))
    with pytest.raises(nas.ArchscoutError, match="trained with data"):
        run((X, SUMS > 0.1))
    with pytest.raises(nas.ArchscoutError, match="trained with lr"):
        run((X, SUMS > 0), lr=0.01)


def stopped_and_resumed(train, space, arch, damage=lambda file: None):
    study = nas.Study(space, maximize="accuracy", epochs=4)
    study.enqueue(arch)
    trial, curves = study.ask(), [[], [], []]

    def reporting(curve, last):
        return lambda epoch, metrics: curve.append((epoch, metrics)) or epoch < last

    train(replace(trial, _report=reporting(curves[0], 4)))
    assert not trial.checkpoint.exists()
    whole = torch.load(trial.folder / "archscout_model.pt")
    train(replace(trial, _report=reporting(curves[1], 2)))
    damage(trial.checkpoint)
    resumed = replace(trial, id=1, continues=trial.id, start_epoch=2, _report=reporting(curves[2], 4))
    train(resumed)
    torch.testing.assert_close(torch.load(resumed.folder / "archscout_model.pt"), whole, rtol=0, atol=0)
    return curves


@pytest.mark.parametrize("kind", ["dataset", "regression", "images"])
def test_a_resumed_training_equals_one_that_was_not_stopped(kind, stripes, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    space, arch = WIDTHS, ARCH
    if kind == "images":
        space, arch = nas.EdgeCell(2), "|nor_conv_3x3~0|"
        train = nas.ImageTrainer(space, stripes(60), width=4, depth=1, stages=1, batch_size=16, dropout=0.2)
    else:
        model = dense(2 if kind == "dataset" else 1, nn.BatchNorm1d, lambda width: nn.Dropout(0.2))
        train = trainer(model, Noisy() if kind == "dataset" else (X, SUMS))
    whole, start, rest = stopped_and_resumed(train, space, arch)
    assert start + rest == whole


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the checkpoint ran code",)


@pytest.mark.parametrize("content", [b"", b"half a file", pickle.dumps(Trap(), 2)])
def test_a_checkpoint_that_cannot_be_read_starts_afresh(content):
    train = trainer(dense(2), (X, SUMS > 0))
    whole, _, again = stopped_and_resumed(train, WIDTHS, ARCH, lambda file: file.write_bytes(content))
    assert again == whole


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (dense(3), (X, SUMS > 0), {}, r"gives \[2, 3\] for 2 examples; expected a tensor of \[2, 2\] for the classes"),
        (dense(1), (X, SUMS), {}, "needs accuracy, which regression does not give"),
        (dense(2), (X[:, 0], SUMS > 0), {}, r"example is float32 \[1, 2, 3\]; expected \[1, 3\]"),
        (dense(2), (X, SUMS[1:] > 0), {}, "300 inputs and 299 targets"),
        (dense(2), (np.where(X > 3, np.nan, X), SUMS > 0), {}, "NaN or infinite"),
        (dense(2), (X, np.ones(300)), {}, "the target is always 1"),
        (dense(2), (X[:3], [0, 1, 0]), {}, "0 to validate on"),
        (dense(2), X, {}, "expected .inputs, targets."),
        (dense(2), torch.utils.data.DataLoader(Noisy()), {}, "expected its dataset"),
        (dense(2), (X, SUMS > 0), {"target": "y"}, "the data is no table"),
        (dense(2), (X, SUMS > 0), {"width": 3}, "option of the built-in networks"),
        (dense(2), (X, SUMS > 0), {"tsak": "regression"}, "did you mean 'task'"),
        (dense(2), (X, SUMS > 0), {"validation": (X[:, :1], SUMS > 0)}, r"validation inputs are \[1, 3\]"),
        (nn.Linear(6, 2), (X, SUMS > 0), {}, "expected Model"),
        (WIDTHS, (X, SUMS > 0), {}, "a Model of your own"),
    ],
)
def test_a_mistake_is_found_before_any_training(model, data, options, message):
    study = nas.Study(WIDTHS, maximize="accuracy")
    with pytest.raises(nas.ArchscoutError, match=message):
        study.run(trainer(model, data, **options), budget=1)
    assert not study.trials
