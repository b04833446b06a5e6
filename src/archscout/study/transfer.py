"""Earlier studies' results. They are copied into the study, so that it resumes alike when they change or move."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from archscout.errors import StudyError, shown
from archscout.spaces import Space
from archscout.strategies.protocol import Source
from archscout.study.goal import Goal
from archscout.study.record import Record


def snapshot(studies: Any, space: Space, goal: Goal) -> list[dict[str, list[Any]]]:
    """Each study's architectures that `space` can express, scored by our first objective, or else by its own."""
    sources = []
    for given in studies if isinstance(studies, list | tuple) else [studies]:
        if not isinstance(given, Record | str | PathLike):
            raise StudyError(f"learn_from has {shown(given)}; expected studies or their folders")
        study = given if isinstance(given, Record) else Record.open(given)
        names = study.goal.objectives
        column = names.index(goal.objectives[0]) if goal.objectives[0] in names else 0
        trials = study.trials_in("complete")
        faults = space.encode_known([trial.arch for trial in trials], strict=False)[1]
        usable = [trial for row, trial in enumerate(trials) if row not in faults]
        if len(usable) < 2:
            why = f" ({next(iter(faults.values()))})" if faults else ""
            raise StudyError(
                f"{study.path or 'a study in learn_from'} has {len(usable)} complete trials that fit this space{why}; "
                "expected at least 2"
            )
        scores = [study.goal.signs[column] * trial.metrics[names[column]] for trial in usable]
        sources.append({"archs": [trial.arch for trial in usable], "scores": scores})
    return sources


def encode_sources(snapshots: Sequence[dict[str, list[Any]]], space: Space) -> list[Source]:
    sources = []
    for saved in snapshots:
        codes, faults = space.encode_known(saved["archs"], strict=False)
        if len(rows := np.setdiff1d(np.arange(len(codes)), list(faults))) > 1:
            sources.append(Source(codes[rows], np.array(saved["scores"], float)[rows]))
    return sources
