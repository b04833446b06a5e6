"""A study's trials as CSV, JSON, Parquet or a data frame. `archscout import` reads each of the files back."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from archscout._files import replacing, write_text
from archscout._format import as_text
from archscout._imports import from_extra, require
from archscout.analysis.outlook import Outlook
from archscout.analysis.summary import Summary
from archscout.errors import DataError, unknown
from archscout.io._columns import arch_columns, as_cell
from archscout.spaces import Space
from archscout.tables.formulas import guarded
from archscout.tables.read import simplified
from archscout.trial import TrialRow
from archscout.trials.objectives import Goal
from archscout.trials.store import StudyStore

type Columns = dict[str, list[Any]]
FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
LEADING = ("id", "state")
TRAILING = ("origin", "repeat", "epochs", "seed", "predicted", "seconds", "reason")


def strict_json(value: Any, **options: Any) -> str:
    """JSON has no NaN or infinity, so those become null."""
    try:
        return json.dumps(value, allow_nan=False, **options)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), **options)


def _fact(trial: TrialRow, name: str) -> object:
    if name != "seconds":
        return getattr(trial, name)
    return None if trial.started is None or trial.finished is None else round(trial.finished - trial.started, 6)


def trial_columns(space: Space, goal: Goal, trials: Sequence[TrialRow]) -> Columns:
    """A name that is taken gets a prefix: parts come first, then `metrics.`, then `trial.`."""
    parts = arch_columns(space, [trial.arch for trial in trials])
    taken = set(map(simplified, parts))
    metrics = {}
    for name in dict.fromkeys([*goal.objectives, *goal.limits, *(name for t in trials for name in t.metrics)]):
        label = f"metrics.{name}" if simplified(name) in taken else name
        metrics[label] = [as_cell(trial.metrics.get(name)) for trial in trials]
    taken |= set(map(simplified, metrics))

    def facts(names: Sequence[str]) -> Columns:
        return {f"trial.{name}" if name in taken else name: [_fact(trial, name) for trial in trials] for name in names}

    return facts(LEADING) | parts | metrics | facts(TRAILING)


def _columns(study: StudyStore) -> Columns:
    return trial_columns(study.load_space().without_restrictions(), study.goal, study.trials)


def to_frame(study: StudyStore) -> Any:
    """A pandas data frame with a row for each trial."""
    return require("pandas", "pandas").DataFrame(_columns(study))


def to_csv(study: StudyStore, path: str | PathLike[str] | None = None) -> str:
    """A row for each trial, as text, which is also written to `path` if there is one."""
    return _written(csv_text(_columns(study)), path)


def to_json(study: StudyStore, path: str | PathLike[str] | None = None) -> str:
    """What `archscout show --json` prints, which is also written to `path` if there is one."""
    summary = Summary(study)
    return _written(strict_json(summary.as_dict() | {"outlook": Outlook(summary).as_dict()}) + "\n", path)


def _written(text: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        write_text(path, text)
    return text


def format_of(path: str | PathLike[str]) -> str:
    if (kind := Path(path).suffix.lower()) not in FORMATS:
        raise DataError(unknown("file extension", kind, FORMATS))
    return kind


def write_trials(study: StudyStore, path: str | PathLike[str]) -> None:
    """In the format that the extension names."""
    if (kind := format_of(path)) == ".json":
        to_json(study, path)
    elif kind == ".jsonl":
        write_text(path, "".join(strict_json(trial.as_dict()) + "\n" for trial in study.trials))
    else:
        write_columns(_columns(study), path)


def write_columns(columns: Columns, path: str | PathLike[str]) -> None:
    kind = format_of(path)
    if kind in (".csv", ".tsv"):
        write_text(path, csv_text(columns, "," if kind == ".csv" else "\t"))
    elif kind == ".parquet":
        _write_parquet(columns, path)
    else:
        rows = [strict_json(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
        write_text(path, "\n".join(rows) + "\n" if kind == ".jsonl" else "[" + ",\n".join(rows) + "]\n")


def csv_text(columns: Mapping[str, Sequence[Any]], separator: str = ",") -> str:
    """All text is quoted, so that a spreadsheet which splits on another separator finds no new cell inside it."""
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(guarded, columns))
    cells = ([guarded(cell) if isinstance(cell, str) else cell for cell in column] for column in columns.values())
    writer.writerows(zip(*cells, strict=True))
    return stream.getvalue()


def _write_parquet(columns: Columns, path: str | PathLike[str]) -> None:
    with from_extra("parquet"):
        import pyarrow.parquet

    def typed(cells: list[Any]) -> Any:
        kinds = set(map(type, cells)) - {type(None)}
        try:
            if len(kinds) < 2 or kinds == {int, float}:
                return pyarrow.array(cells)
        except pyarrow.ArrowException, OverflowError, UnicodeError:
            pass  # Huge numbers and broken text, which are kept as text.
        return pyarrow.array([c if c is None else as_text(c).encode(errors="backslashreplace").decode() for c in cells])

    with replacing(path) as scratch:
        pyarrow.parquet.write_table(pyarrow.table({name: typed(cells) for name, cells in columns.items()}), scratch)
