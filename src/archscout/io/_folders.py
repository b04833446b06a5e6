"""The folder of a KerasTuner project or a Ray Tune experiment, as a table with a row for each trial.

Only JSON is read. The pickles that Ray Tune keeps beside it are never opened.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from archscout.errors import DataError, shown
from archscout.tables.read import MAX_BYTES, Table, table_of

type Record = dict[str, Any]
_MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_KERAS_FILE = "trial.json"
_TUNE_FILE = "params.json"
_KERAS_UNFINISHED = ("IDLE", "INVALID")
"""An invalid trial is waiting to be tried again."""


def read_folder(folder: Path) -> Table:
    """`folder` holds the trials' folders, or the one project that does."""
    for depth in ("*/", "*/*/"):
        if trials := _holding(folder, depth + _KERAS_FILE):
            return _table(trials, _keras_trial, "KerasTuner")
        if trials := _holding(folder, depth + _TUNE_FILE):
            return _table(trials, partial(_tune_trial, states=_tune_states(trials[0].parent)), "Ray Tune")
    raise DataError(
        f"{folder} is a folder with no results in it; expected a file, a KerasTuner project (trial_*/{_KERAS_FILE}) or "
        f"a Ray Tune experiment (*/{_TUNE_FILE})"
    )


def _holding(folder: Path, pattern: str) -> list[Path]:
    trials = sorted(file.parent for file in folder.glob(pattern))
    if len(projects := sorted({trial.parent.name for trial in trials})) > 1:
        raise DataError(f"{folder} holds several searches, {shown(projects)}; expected the folder of one")
    return trials


def _table(trials: list[Path], read: Callable[[Path], Record], tool: str) -> Table:
    records, unreadable = {}, {}
    for trial in trials:
        try:
            records[trial.name] = read(trial)
        except _MALFORMED as error:
            unreadable[trial.name] = f"it is not as {tool} writes a trial ({type(error).__name__}: {error})"
    return table_of(str(trials[0].parent), records, "folder", unreadable)


def _loaded(file: Path) -> Any:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file.name} has more than {MAX_BYTES:,} bytes")
    return json.loads(file.read_text("utf-8-sig"))


def _last_line(lines: Iterable[str]) -> str | None:
    return next(iter(deque(filter(None, map(str.strip, lines)), maxlen=1)), None)


def _keras_trial(folder: Path) -> Record:
    """Its metrics are those of its best epoch, by which KerasTuner ranks it, as the mean of its executions."""
    trial = _loaded(folder / _KERAS_FILE)
    record = {f"params_{name}": value for name, value in trial["hyperparameters"]["values"].items()}
    for name, history in trial["metrics"]["metrics"].items():
        by_step = {seen["step"]: seen["value"] for seen in history["observations"]}
        if by_step:
            values = by_step.get(trial.get("best_step"), by_step[max(by_step)])
            record[name] = fmean(values) if isinstance(values, list) else values
    state = "pending" if trial["status"] in _KERAS_UNFINISHED else trial["status"]
    return record | {"trial.state": state, "trial.reason": _last_line((trial.get("message") or "").splitlines())}


def _tune_states(experiment: Path) -> dict[str, str]:
    """By a trial's folder, its state in the experiment's latest snapshot. A trial's own files do not give that."""
    with suppress(*_MALFORMED):
        snapshot = _loaded(max(experiment.glob("experiment_state-*.json")))
        trials = (json.loads(trial) for trial, _ in snapshot["trial_data"])
        return {trial["relative_logdir"]: trial["status"] for trial in trials}
    return {}


def _tune_trial(folder: Path, states: Mapping[str, str]) -> Record:
    """Its last result, under the names that `ResultGrid.get_dataframe` gives."""
    error = _last_line_of(folder / "error.txt")
    result = _last_line_of(folder / "result.json")
    state = states.get(folder.name) or ("failed" if error else "complete" if result else "pending")
    record = json.loads(result) if result and state != "RUNNING" else {}
    record = _flattened({"config": _loaded(folder / _TUNE_FILE)} | record)
    return record | {"trial.state": state, "trial.reason": error}


def _last_line_of(file: Path) -> str | None:
    if not file.is_file():
        return None
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        return _last_line(lines)


def _flattened(record: Record, prefix: str = "") -> Record:
    flat: Record = {}
    for name, value in record.items():
        flat |= _flattened(value, f"{prefix}{name}/") if isinstance(value, dict) else {prefix + name: value}
    return flat
