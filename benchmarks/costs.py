"""Counted and built sizes against the official ones, how fast the count is, and how good the hints are.

python benchmarks/costs.py [--rows N] [--built 1000] [--scored 300]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from scipy.stats import kendalltau

import archscout as nas
from archscout.networks.zero_cost import Naswot, SynFlow

DATA = Path(os.environ.get("ARCHSCOUT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def nb101_cell(row):
    ops = row["ops"].split(",")
    bits = list(map(int, row["adjacency"]))
    return {"adjacency": [bits[start : start + len(ops)] for start in range(0, len(bits), len(ops))], "ops": ops}


TABLES = {
    "nb101": (nas.NodeCell(), nb101_cell, ["adjacency", "ops"], ["params"]),
    "nb201": (nas.EdgeCell(), lambda row: row["arch"], ["arch"], ["params", "macs"]),
}


def check(name, rows, built):
    space, cell_of, arch_columns, sizes = TABLES[name]
    table = pq.read_table(DATA / f"{name}.parquet", columns=arch_columns + sizes)
    table = table.take(np.random.default_rng(0).permutation(len(table))[:rows])
    wrong, seconds = 0, 0.0
    for batch in table.to_batches(2000):
        for row in batch.to_pylist():
            cell, start = cell_of(row), time.process_time()
            counted = nas.cost(space, cell)
            seconds += time.process_time() - start
            wrong += any(getattr(counted, size) != row[size] for size in sizes)
    print(f"{name}: {' and '.join(sizes)} counted for {len(table):,} rows, {wrong} differ", end="; ")
    print(f"{1e6 * seconds / len(table):.0f} µs each")

    sample, start = table.slice(0, built).to_pylist(), time.process_time()
    with torch.device("meta"):  # The same modules, without the time to fill their weights.
        counts = [sum(p.numel() for p in nas.build(space, cell_of(row)).parameters()) for row in sample]
    unequal = sum(count != row["params"] for count, row in zip(counts, sample, strict=True))
    print(f"{name}: {len(sample):,} random cells built, {unequal} differ", end="; ")
    print(f"{1e6 * (time.process_time() - start) / len(sample):.0f} µs each")
    return wrong + unequal


def time_other_spaces():
    layer = nas.Product(kernel=nas.Ordinal([3, 5, 7]), ratio=nas.Ordinal([1, 3, 6]), se=nas.Choice([False, True]))
    spaces = {
        "two DARTS cells": nas.Product(normal=nas.DartsCell(), reduction=nas.DartsCell()),
        "20 inverted-residual layers": nas.Chain(layer, depth=20),
        "a cell of 32 vertices": nas.NodeCell(32, 80),
    }
    for name, space in spaces.items():
        archs, start = space.decode(space.sample(1000, np.random.default_rng(0))), time.process_time()
        for arch in archs:
            nas.cost(space, arch)
        print(f"{name}: {1e6 * (time.process_time() - start) / len(archs):.0f} µs each")


def compare_scores(cells):
    """Kendall's tau of the built-in hints with the table's own scores, and with accuracy."""
    table = pq.read_table(DATA / "nb201.parquet")
    table = table.take(np.random.default_rng(0).permutation(len(table))[:cells]).to_pydict()
    for kind, column in ((Naswot, "naswot"), (SynFlow, "logsynflow")):
        print(f"the table's {column}: tau {kendalltau(table[column], table['cifar10_valid'])[0]:.2f} with accuracy")
        for full_size in (False, True):
            score, start = kind(nas.EdgeCell(), full_size=full_size), time.process_time()
            values = list(map(score, table["arch"]))
            taus = [kendalltau(values, table[name])[0] for name in ("cifar10_valid", column)]
            print(f"{kind.__name__}, {full_size=}: tau {taus[0]:.2f} with accuracy, {taus[1]:.2f} with that", end="; ")
            print(f"{1e3 * (time.process_time() - start) / cells:.0f} ms each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="a random sample of each table, instead of all of it")
    parser.add_argument("--built", type=int, default=1000)
    parser.add_argument("--scored", type=int, default=300)
    arguments = parser.parse_args()
    differences = sum(check(name, arguments.rows, arguments.built) for name in TABLES)
    time_other_spaces()
    compare_scores(arguments.scored)
    raise SystemExit(differences > 0)
