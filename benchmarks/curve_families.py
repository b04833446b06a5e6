"""Small real trainings for curve_tables.py: each family is a space, and a way from a network to its learning curve."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_digits, make_friedman1
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from archscout.config.space import SpaceReader
from archscout.networks.training import ImageTrainer

FASHION = "/usr/share/datasets/fashion-mnist"
EPOCHS = 20
OPTIMIZERS = {
    "adam": partial(torch.optim.AdamW, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "rmsprop": torch.optim.RMSprop,
}
ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh, "elu": nn.ELU}
SCHEDULES = {"constant": lambda _: 1, "linear": lambda t: 1 - t, "cosine": lambda t: (1 + math.cos(math.pi * t)) / 2}


class Family(NamedTuple):
    spec: dict
    curve: Callable
    """From a network and a seed."""
    direction: str


def space_of(spec):
    return SpaceReader(Path()).read(spec)


def one_of(*values):
    return {"type": "Choice" if isinstance(values[0], str) else "Ordinal", "values": list(values)}


def log_range(low, high):
    return {"type": "Float", "low": low, "high": high, "log": True}


def chain(*operations, depth):
    return {"type": "Chain", "layer": one_of(*operations), "depth": depth}


def on_fashion(**spec):
    """With the built-in trainer."""

    @cache
    def trainer():
        usual = {"epochs": 15, "batch_size": 64, "width": 8} | ({"depth": 1} if "cell" in spec else {})
        images = {"max_images": 768, "validation": 0.02, "image_size": 16, "stem_stride": 2, "augment": ["flip"]}
        return ImageTrainer(space_of(spec), FASHION, **images, **{k: v for k, v in usual.items() if k not in spec})

    def curve(arch, seed):
        scores = []
        trainer().fit(arch, seed, report=lambda _, metrics: scores.append(metrics["accuracy"]))
        return scores

    return Family(spec, curve, "maximize")


def own_loop(model_of, data, loss, steps, schedule, metric=None, /, **spec):
    """With a plain PyTorch loop. `data` gives the training and the validation pair; `steps` are an epoch's."""
    data = cache(data)

    def curve(arch, seed):
        torch.manual_seed(seed)
        (x, y), (held_x, held_y) = data()
        model, scores, epochs = model_of(arch), [], arch.get("epochs", EPOCHS)
        optimizer = OPTIMIZERS[arch.get("optimizer", "adam")](model.parameters(), weight_decay=arch["weight_decay"])
        decay = SCHEDULES[arch.get("schedule", schedule)]
        for step in range(1, epochs * steps + 1):
            share = step / (epochs * steps + 1)
            optimizer.param_groups[0]["lr"] = arch["lr"] * decay(share) * min(share / (arch.get("warmup") or share), 1)
            rows = torch.randint(len(x), (arch.get("batch_size", 32),))
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
            if step % steps == 0:
                with torch.no_grad():
                    scores.append(float((metric or loss)(model.eval()(held_x), held_y)))
                model.train()
        return np.nan_to_num(scores, nan=100).clip(max=100).tolist()  # A training that diverges has a high loss.

    return Family(spec, curve, "maximize" if metric else "minimize")


def split(x, y, held):
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    return (x[:-held], y[:-held]), (x[-held:], y[-held:])


def token_loss(logits, tokens):
    return cross_entropy(logits.flatten(0, 1), tokens.flatten())


def accuracy(logits, labels):
    return (logits.argmax(dim=-1) == labels).float().mean()


def prose():
    """Python's own help pages, in shuffled pieces of 13 characters."""
    text = np.frombuffer(" ".join(" ".join(topics.values()).lower().split()).encode("ascii", "ignore"), np.uint8)
    pieces = np.random.default_rng(0).permutation(text[: len(text) // 13 * 13].reshape(-1, 13)).astype(int) - 32
    return split(pieces[:1000, :-1], pieces[:1000, 1:], 400)


class Recurrent(nn.Module):
    def __init__(self, arch):
        super().__init__()
        self.embed = nn.Embedding(96, arch["embedding"])
        self.cell = getattr(nn, arch["cell"].upper())(arch["embedding"], arch["hidden"], batch_first=True)
        self.head = nn.Sequential(nn.Dropout(arch["dropout"]), nn.Linear(arch["hidden"], 96))

    def forward(self, tokens):
        return self.head(self.cell(self.embed(tokens))[0])


def unsorted():
    """Lists of numbers, which are to be sorted."""
    lists = np.random.default_rng(0).integers(24, size=(5000, 7))
    return split(lists, np.sort(lists), 400)


class Attention(nn.Module):
    def __init__(self, arch):
        super().__init__()
        width = arch["width"]
        self.embed, self.places = nn.Embedding(24, width), nn.Parameter(torch.randn(7, width))
        block = partial(nn.TransformerEncoderLayer, batch_first=True, norm_first=arch["norm"] == "pre", dropout=0.0)
        blocks = [block(width, arch["heads"], arch["expansion"] * width) for _ in range(arch["layers"])]
        self.body = nn.Sequential(*blocks, nn.Linear(width, 24))

    def forward(self, tokens):
        return self.body(self.embed(tokens) + self.places)


def dense(arch, *widths):
    layers = []
    for inputs, outputs in pairwise(widths[:-1]):
        norm = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}[arch["norm"]]
        layers += [nn.Linear(inputs, outputs), norm(outputs), ACTIVATIONS[arch["activation"]]()]
    return nn.Sequential(*layers, nn.Dropout(arch.get("dropout", 0.0)), nn.Linear(*widths[-2:]))


def friedman():
    x, y = make_friedman1(2200, 12, noise=1, random_state=0)
    return split(np.float32(x - 0.5) * 3.5, np.float32(y[:, None] - y.mean()) / 5, 1500)


def regressor(arch):
    return dense(arch, 12, *[arch["width"]] * arch["depth"], 1)


def noisy_digits(copies):
    """Each of scikit-learn's digits, with several draws of noise; and the clean ones with their labels."""
    x, y = load_digits(return_X_y=True)
    clean = np.float32(x / 8 - 1).repeat(copies, axis=0)
    return clean + np.float32(np.random.default_rng(0).normal(0, 0.6, clean.shape)), clean, y.repeat(copies)


def denoiser(arch):
    hidden = [arch["width"]] * arch["depth"]
    return dense(arch, 64, *hidden, arch["latent"], *hidden, 64)


def convnet(arch):
    width = arch["width"]
    operations = {
        "conv_3x3": lambda: nn.Conv2d(width, width, 3, padding=1),
        "conv_1x1": lambda: nn.Conv2d(width, width, 1),
        "depthwise_3x3": lambda: nn.Conv2d(width, width, 3, padding=1, groups=width),
        "max_pool_3x3": lambda: nn.MaxPool2d(3, 1, 1),
    }
    layers = [nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, width, 3, 2, 1)]
    for name in arch["layers"]:
        layers += [] if name == "skip" else [operations[name](), nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * width, 10))


STUDIED = {
    "cells": on_fashion(cell={"type": "EdgeCell"}, width=one_of(4, 8, 12), weight_decay=log_range(1e-5, 2e-2)),
    "recipes": on_fashion(
        layers=chain("conv_3x3", "conv_5x5", depth=3),
        width=one_of(4, 8, 16),
        optimizer=one_of("sgd", "adam", "adamw"),
        lr=log_range(3e-4, 0.5),
        weight_decay=log_range(1e-6, 1e-1),
        dropout=one_of(0.0, 0.2, 0.4, 0.6),
        activation=one_of("relu", "gelu", "tanh", "sigmoid"),
        batch_size=one_of(32, 64, 128),
    ),
    "lengths": on_fashion(
        layers=chain("mbconv_k3_e3", "mbconv_k5_e6", "conv_3x3", "skip", depth=5),
        lr=log_range(3e-3, 3),
        label_smoothing=one_of(0.0, 0.1, 0.3),
        epochs=one_of(6, 12, 18),
    ),
}
HELD_OUT = {
    "language": own_loop(
        *(Recurrent, prose, token_loss, 10, "cosine"),
        cell=one_of("rnn", "gru", "lstm"),
        embedding=one_of(4, 8, 16, 32),
        hidden=one_of(16, 32, 64, 96),
        dropout=one_of(0.0, 0.1, 0.3, 0.5),
        lr=log_range(3e-4, 0.3),
        weight_decay=log_range(1e-4, 1),
    ),
    "sorting": own_loop(
        *(Attention, unsorted, token_loss, 10, "linear", accuracy),
        width=one_of(8, 16, 32),
        heads=one_of(1, 2, 4),
        layers=one_of(1, 2),
        expansion=one_of(1, 2, 4),
        norm=one_of("pre", "post"),
        lr=log_range(5e-4, 0.3),
        warmup=one_of(0.0, 0.05, 0.15, 0.3),
        weight_decay=log_range(1e-4, 1),
    ),
    "regression": own_loop(
        *(regressor, friedman, mse_loss, 25, "constant"),
        width=one_of(8, 16, 32, 64, 128),
        depth=one_of(1, 2, 3, 4),
        activation=one_of(*ACTIVATIONS),
        norm=one_of("none", "batch", "layer"),
        dropout=one_of(0.0, 0.1, 0.3),
        schedule=one_of("constant", "cosine"),
        lr=log_range(1e-4, 0.1),
        weight_decay=log_range(1e-5, 1),
        batch_size=one_of(16, 32, 64, 128),
    ),
    "denoising": own_loop(
        *(denoiser, lambda: split(*noisy_digits(2)[:2], 1000), mse_loss, 20, "cosine"),
        width=one_of(16, 32, 64, 128),
        depth=one_of(0, 1, 2),
        latent=one_of(8, 16, 32),
        activation=one_of(*ACTIVATIONS),
        norm=one_of("none", "batch", "layer"),
        optimizer=one_of(*OPTIMIZERS),
        lr=log_range(1e-4, 1),
        weight_decay=log_range(1e-7, 1e-2),
        epochs=one_of(10, 15, 25),
    ),
    "digits": own_loop(
        *(convnet, lambda: split(*noisy_digits(3)[::2], 1500), cross_entropy, 10, "cosine", accuracy),
        layers=chain("conv_3x3", "conv_1x1", "depthwise_3x3", "max_pool_3x3", "skip", depth=4),
        width=one_of(4, 8, 16),
        lr=log_range(1e-3, 0.3),
        weight_decay=log_range(1e-4, 1),
    ),
}
FAMILIES = STUDIED | HELD_OUT
