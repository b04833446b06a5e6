"""Roles by name and by values, and the promise and size that they add up to."""

import numpy as np
import pytest

import archscout as nas
from archscout.features import cues, roles
from archscout.features.blocks import PROMISE, SIZE, features_of
from archscout.features.priors import SHIPPED_PRIORS
from archscout.spaces.spec import from_spec

RATES, SIZES, SHARES = nas.Float(1e-6, 1, log=True), nas.Ordinal([16, 64, 256]), nas.Float(0, 0.7)


def expected(name, space):
    return roles.expectation(space.parts(np.zeros((0, 1)), name)[0])


@pytest.mark.parametrize(
    ("names", "space", "role"),
    [
        ("lr learningRate LEARNING_RATE init_lr optimizer.adam.lr lr_l1 learning-rate", RATES, "rate"),
        ("weight_decay wd l2 l2_reg alpha reg_lambda lambda_l1", RATES, "regulariser"),
        ("dropout dropout_2 hidden_dropout drop_path_rate dropout.p attn_pdrop", SHARES, "dropout"),
        ("width n_units_l0 hidden_size num_filters d_model widths embed_dim layer_size", SIZES, "width"),
        ("depth num_layers num_hidden_layers n_blocks", nas.Int(1, 8), "depth"),
        ("batch_size batchSize minibatch_size", SIZES, "batch"),
        ("epochs num_epochs max_steps", nas.Int(10, 200), "length"),
        ("warmup_epochs lr_warmup_steps", nas.Int(0, 20), "warm-up"),
        ("momentum beta1", nas.Float(0.5, 0.999), "momentum"),
        ("width hidden", nas.Choice([64, 16, 32]), "width"),
        ("use_batchnorm residual", nas.Choice([True, False]), "switch"),
        ("x", nas.Choice(["SGD", "AdamW", "mine"]), "optimiser"),
        ("x", nas.Choice(["Leaky_ReLU", "tanh"]), "activation"),
        ("x", nas.Choice(["skip_connect", "conv_3x3"]), "operation"),
        ("hiddensize nhid n_embd fc1 lora_r", nas.Choice([64, 16, 32]), "width"),
        ("numlayers nlayers fc_layers dense_blocks", nas.Choice([1, 2, 3]), "depth"),
        ("filter_size nheads num_experts max_seq_length", SIZES, "extent"),
        ("batchsize gradient_accumulation_steps", SIZES, "batch"),
        ("x", nas.Choice(["none", "linear", "cosine"]), "schedule"),
        ("x", nas.Choice(["batch", "layer", None]), "normalisation"),
        ("x", nas.Choice(["ReLU6", "identity"]), "activation"),
        ("x", nas.Choice(["int4", "int8", "fp16"]), "precision"),
        ("augmentation norm", nas.Choice([None, "mine", "yours"]), "switch"),
        # Without a usual name, the values decide.
        ("x", RATES, "scale"),
        ("x layers", SHARES, "share"),
        ("x", SIZES, "count"),
        ("x colour", nas.Choice([3, 1, 2]), "number"),
        ("x lr width", nas.Float(-5, 5), "number"),
        ("x width", nas.Choice(["a", [1], None]), "choice"),
        # A usual word in another sense.
        ("alpha", nas.Float(0.25, 1), "number"),
        ("seed num_workers frozen_layers", nas.Int(0, 9), "number"),
        ("min_lr lr_end", RATES, "number"),
        ("kernel", nas.Choice(["linear", "rbf", "sigmoid"]), "choice"),
        ("loss", nas.Choice(["none", "mine"]), "choice"),
        ("lr_decay lr_gamma lr_factor", nas.Float(0.1, 0.99), "number"),
    ],
)
def test_a_role_is_told_by_the_name_and_the_values(names, space, role):
    assert {name: expected(name, space).role for name in names.split()} == dict.fromkeys(names.split(), role)


@pytest.mark.parametrize(
    ("name", "space", "best"),
    [
        ("lr", nas.Ordinal([1e-7, 1e-5, 3e-3, 0.5, 10]), 3e-3),
        ("lr", nas.Ordinal([0.002, 0.02, 0.2, 2, 20]), 0.02),  # Its range says that the lowest end is too low.
        ("lr", nas.Ordinal([0.01, 0.025, 0.1, 0.3, 1]), 0.1),  # And this one that the optimiser is not Adam.
        ("keep_prob", nas.Ordinal([0.3, 0.6, 0.95]), 0.95),
        ("cell", nas.Choice(["rnn", "lstm"]), "lstm"),
        ("weight_decay", nas.Ordinal([1.0, 1e-2, 0.0]), 0.0),
        ("width", nas.Ordinal([256, 64, 16]), 256),
        ("momentum", nas.Ordinal([0.0, 0.5, 0.9, 0.999, 1.0]), 0.9),
        ("opt", nas.Choice(["sgd", "adam", "rmsprop"]), "adam"),
        ("width", nas.Ordinal([16, 64, 256], usual=64), 64),
        ("opt", nas.Choice(["sgd", "adam", None], usual=None), None),
        ("x", nas.Int(1, 33, usual=9), 9),
    ],
)
def test_the_most_promising_value(name, space, best):
    whole = from_spec(nas.Product(**{name: space}).spec())
    codes = whole.networks()
    assert whole.decode(codes[[features_of(whole)(codes)[:, PROMISE].argmax()]]) == [{name: best}]


def test_any_range_under_any_name_gives_finite_features():
    rng = np.random.default_rng(0)
    ends = [-1e30, -1.0, 0.0, 1e-300, 1e-9, 0.5, 1.0, 3.0, 1e30]
    names = ["lr", "momentum", "gamma", "wd", "dropout", "eps", "width", "batch", "warmup", "bits", "clip_range", "x"]
    for name in names * 12:
        low, high = sorted(rng.choice(ends, 2).tolist())
        listed = nas.Ordinal(sorted({low, high, 1.0}))
        for part in (nas.Float(low, high, log=low > 1e-20 and rng.random() < 0.5), listed, nas.Chain(listed, 2)):
            space = nas.Product(**{name: part})
            with np.errstate(all="raise", under="ignore"):
                assert np.isfinite(features_of(space)(space.sample(20, rng))).all(), space


def test_the_size_follows_widths_and_not_rates_or_what_is_usual():
    space = nas.Product(width=nas.Ordinal([16, 64, 256], usual=16), lr=RATES)
    archs = [{"width": 16, "lr": 1e-3}, {"width": 16, "lr": 1.0}, {"width": 256, "lr": 1.0}]
    small, same, large = features_of(space)(space.encode(archs))[:, SIZE]
    assert small == same < large


def test_a_rate_matters_most_but_not_between_two_usual_values():
    def importances(rates):
        return features_of(nas.Product(lr=rates, dropout=SHARES)).importances

    rate, dropout = importances(RATES)
    assert rate > 2 * dropout
    assert importances(nas.Ordinal([1e-3, 1e-2]))[0] == pytest.approx(1)


def test_the_least_layer_is_found_whichever_way_the_values_are_listed():
    for bits in ([2, 4, 8], [8, 4, 2]):
        space = nas.Chain(nas.Ordinal(bits), 3)
        features = features_of(space)
        column = sum(features.block_widths[: features.block_kinds.index("chain-numbers-least")])
        coarse, same, finer = features(space.encode([[2, 8, 8], [4, 4, 2], [4, 8, 4]]))[:, column]
        assert coarse == same < finer


def test_every_cue_has_a_shipped_strength():
    assert list(SHIPPED_PRIORS.strength) == list(cues.LEARNED)


@pytest.mark.parametrize(
    "make", [lambda: nas.Float(0, 1, usual=2), lambda: nas.Int(1, 5, usual=2.5), lambda: nas.Choice(["a"], usual="b")]
)
def test_a_usual_value_must_be_one_of_the_space(make):
    with pytest.raises(nas.ArchscoutError, match="usual: "):
        make()
