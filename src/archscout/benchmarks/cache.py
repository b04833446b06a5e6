"""The folder that holds one Parquet table for each benchmark."""

import os
from contextlib import suppress
from pathlib import Path

from archscout._files import user_path

CELLS = {"nb101": 423_624, "nb201": 15_625}
"""The rows of each complete table."""
_WITHOUT_A_HOME = Path("/nonexistent/.cache/archscout")
"""Holds no table. A shared temporary folder would let any user supply them."""


def folder() -> Path:
    """ARCHSCOUT_DATA if it is set, else archscout's part of the user's cache."""
    if chosen := os.environ.get("ARCHSCOUT_DATA"):
        return user_path(chosen).absolute()
    try:
        default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "archscout")
        with suppress(FileNotFoundError, NotADirectoryError):
            default.stat()
    except RuntimeError, PermissionError:  # A container's user may have no home, or another user's.
        return _WITHOUT_A_HOME
    return default


def path_of(family: str) -> Path:
    return folder() / f"{family}.parquet"
