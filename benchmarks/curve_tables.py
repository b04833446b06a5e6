"""Records tables of real learning curves, for `epochs.py --tables`. The trainings are small, so a processor will do.

The folder has the suite's layout, and the same command resumes. No default may be chosen on the held-out families.
"""

import argparse
import json
import time
from itertools import product, takewhile
from pathlib import Path

import joblib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from curve_families import FAMILIES, HELD_OUT, space_of


def record(name, seed):
    """One training of a random network."""
    space = space_of(FAMILIES[name].spec)
    (arch,) = space.decode(space.sample(1, np.random.default_rng(seed)))
    curve = FAMILIES[name].curve(arch, seed)
    return name, {"arch": json.dumps(arch), "score": curve[-1], "curve": curve}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=HELD_OUT, help="by default the held-out")
    parser.add_argument("--rows", type=int, default=600, help="of each table")
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no training after this long")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes

    files = {name: args.out / name / "curves.parquet" for name in args.families}
    for name, file in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_name("space.json").write_text(json.dumps(FAMILIES[name].spec))
    tasks = (f"{name}/curves,{FAMILIES[name].direction}\n" for name in files)
    (args.out / "tasks.csv").write_text("task,direction\n" + "".join(tasks))
    rows = {name: pq.read_table(file).to_pylist() if file.exists() else [] for name, file in files.items()}
    missing = [(seed, name) for seed, name in product(range(args.rows), files) if seed >= len(rows[name])]
    in_time = takewhile(lambda _: time.monotonic() < deadline, missing)
    jobs = (joblib.delayed(record)(name, seed) for seed, name in in_time)
    for name, row in joblib.Parallel(args.workers, return_as="generator", batch_size=1)(jobs):
        rows[name].append(row)
        pq.write_table(pa.Table.from_pylist(rows[name]), files[name])
    for name, table in rows.items():
        quartiles = np.percentile([row["score"] for row in table], range(0, 101, 25)).round(2)
        print(f"{name}: {len(table)} rows, with final scores by quartile of {quartiles}")


if __name__ == "__main__":
    main()
