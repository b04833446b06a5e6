"""Records tables of real learning curves on Fashion-MNIST with the built-in trainer, for `epochs.py --tables`.

They are held out: no default may be chosen on them. The images are few and small, so that a processor will do. The
folder has the suite's layout, and the same command resumes.
"""

import argparse
import json
import time
from functools import cache
from itertools import product, takewhile
from pathlib import Path

import joblib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from archscout.config.space import SpaceReader
from archscout.networks.training import ImageTrainer


def one_of(*values):
    return {"type": "Choice" if isinstance(values[0], str) else "Ordinal", "values": list(values)}


def log_range(low, high):
    return {"type": "Float", "low": low, "high": high, "log": True}


def chain(*operations, depth):
    return {"type": "Chain", "layer": one_of(*operations), "depth": depth}


SPACES = {
    "cells": {"cell": {"type": "EdgeCell"}, "width": one_of(4, 8, 12), "weight_decay": log_range(1e-5, 2e-2)},
    "recipes": {
        "layers": chain("conv_3x3", "conv_5x5", depth=3),
        "width": one_of(4, 8, 16),
        "optimizer": one_of("sgd", "adam", "adamw"),
        "lr": log_range(3e-4, 0.5),
        "weight_decay": log_range(1e-6, 1e-1),
        "dropout": one_of(0.0, 0.2, 0.4, 0.6),
        "activation": one_of("relu", "gelu", "tanh", "sigmoid"),
        "batch_size": one_of(32, 64, 128),
    },
    "lengths": {
        "layers": chain("mbconv_k3_e3", "mbconv_k5_e6", "conv_3x3", "skip", depth=5),
        "lr": log_range(3e-3, 3),
        "label_smoothing": one_of(0.0, 0.1, 0.3),
        "epochs": one_of(6, 12, 18),
    },
}
SETTINGS = {"epochs": 15, "batch_size": 64, "width": 8}
IMAGES = {"max_images": 768, "validation": 0.02, "image_size": 16, "stem_stride": 2, "augment": ["flip"]}


@cache
def trainer_of(family, data):
    settings = {name: value for name, value in SETTINGS.items() if name not in SPACES[family]}
    if "cell" in SPACES[family]:
        settings["depth"] = 1
    space = SpaceReader(Path()).read(SPACES[family])
    return space, ImageTrainer(space, data, **IMAGES, **settings)


def record(family, data, seed):
    """One training of a random network."""
    space, trainer = trainer_of(family, data)
    (arch,), curve = space.decode(space.sample(1, np.random.default_rng(seed))), []
    trainer.fit(arch, seed, report=lambda _, metrics: curve.append(metrics["accuracy"]))
    return family, {"arch": json.dumps(arch), "score": curve[-1], "curve": curve}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--rows", type=int, default=300, help="of each table")
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no training after this long")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes

    files = {family: args.out / family / "fashion.parquet" for family in SPACES}
    for family, file in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_name("space.json").write_text(json.dumps(SPACES[family]))
    (args.out / "tasks.csv").write_text("task,direction\n" + "".join(f"{name}/fashion,maximize\n" for name in SPACES))
    rows = {family: pq.read_table(file).to_pylist() if file.exists() else [] for family, file in files.items()}
    missing = [(seed, family) for seed, family in product(range(args.rows), SPACES) if seed >= len(rows[family])]
    in_time = takewhile(lambda _: time.monotonic() < deadline, missing)
    jobs = (joblib.delayed(record)(family, args.data, seed) for seed, family in in_time)
    for family, row in joblib.Parallel(args.workers, return_as="generator", batch_size=1)(jobs):
        rows[family].append(row)
        pq.write_table(pa.Table.from_pylist(rows[family]), files[family])
    for family, table in rows.items():
        quartiles = np.percentile([row["score"] for row in table], range(0, 101, 25)).round(2)
        print(f"{family}: {len(table)} rows, with final accuracies by quartile of {quartiles}")


if __name__ == "__main__":
    import fashion_curves  # Workers find `trainer_of` and its cache by the module's name.

    fashion_curves.main()
