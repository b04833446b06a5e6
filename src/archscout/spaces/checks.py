"""Limits on the size of a space, and the checks of values that users declare."""

import json
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from archscout.errors import SpaceError, shown

MAX_EDGE_CELL_NODES = 12
MAX_NODE_CELL_NODES = 64
MAX_DARTS_NODES = 16
MAX_OPS = 128
MAX_VALUES = 10_000
MAX_DEPTH = 1_000
MAX_NESTING = 20
MAX_WIDTH = 20_000
MAX_LISTED = 2_000_000


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SpaceError(f"{name} is {shown(value)}; expected a whole number from {low:,} to {high:,}")
    return int(value)


def ordered_list(name: str, values: Any, limit: int) -> list[Any]:
    """The values as a list. A set is refused because its order, and so the trials, would differ from run to run."""
    if isinstance(values, str | bytes | Set | Mapping) or not isinstance(values, Iterable):
        raise SpaceError(f"{name} is {shown(values)}; expected a list")
    listed = [value for _, value in zip(range(limit + 1), values, strict=False)]
    if not 1 <= len(listed) <= limit:
        raise SpaceError(f"{name} is {'too long' if listed else 'empty'}; expected 1 to {limit:,} entries")
    return listed


def _unwrap(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError


_ENCODER = json.JSONEncoder(default=_unwrap, allow_nan=False)


def to_json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):
        raise SpaceError(
            f"{shown(value)} cannot be stored; expected text, a finite number, True, False, None, or lists and dicts "
            "of those"
        ) from None


def plain(value: Any) -> Any:
    """A copy made of JSON's own types."""
    return value if type(value) is str else json.loads(to_json(value))
