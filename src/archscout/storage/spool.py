"""A training's result on disk, from when the training returns until the run has stored it.

The run may be busy choosing a trial just then. If it is killed meanwhile, the next run finds the result here.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archscout.storage.migrations import upgraded_spool
from archscout.trial import Answer, Owner

FOLDER = "workers"


class Spooled(NamedTuple):
    answer: Answer
    seconds: float | None


def file_of(folder: Path | None, owner: Owner | None, trial_id: int) -> Path | None:
    """None for a study in memory, and for a trial that no run has."""
    if folder is None or owner is None or not owner.is_well_formed:
        return None
    return folder / FOLDER / f"{owner.token}.{trial_id}.json"


def leave(file: Path | None, result: Spooled) -> None:
    with suppress(OSError):  # The result still reaches a run that lives.
        if file:
            file.write_text(json.dumps(result._asdict()), "utf-8")


def find(file: Path | None) -> Spooled | None:
    """A half-written file does not parse, and counts as none."""
    try:
        return Spooled(**upgraded_spool(json.loads(file.read_text("utf-8")))) if file else None
    except OSError, ValueError:
        return None


def discard(file: Path | None) -> None:
    with suppress(OSError):
        if file:
            file.unlink()
