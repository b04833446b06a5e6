"""Checks of the values that users give. Each returns the value in its plain type, or says what was expected.

A value that is plainly right passes without Pydantic, since `cost` checks every layer of every candidate.
"""

import json
import math
from collections.abc import Collection
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from archscout.errors import ArchscoutError, OptionError, SpaceError, shown, unknown

ErrorClass = type[ArchscoutError]
MAX_COUNT = 10**6


@cache
def _adapter(kind: type, **constraints: Any) -> TypeAdapter[Any]:
    constrained: Any = Annotated[kind, Field(**constraints)]
    return TypeAdapter(constrained)


def _validated(value: object, kind: type, **constraints: Any) -> Any:
    """None if it does not fit. Pydantic converts 3.0 and NumPy's scalars, but must not read text, or True as 1."""
    if isinstance(value, str | bytes) or (kind is not bool and isinstance(value, bool | np.bool_)):
        return None
    try:
        return _adapter(kind, **constraints).validate_python(value.item() if isinstance(value, np.generic) else value)
    except ValidationError:
        return None


def whole_number(name: str, value: object, low: int = 1, high: int = MAX_COUNT, error: ErrorClass = OptionError) -> int:
    if type(value) is int and low <= value <= high:
        return value
    if (checked := _validated(value, int, ge=low, le=high)) is None:
        raise error(f"{name} is {shown(value)}; expected a whole number from {low:,} to {high:,}")
    return checked


def real_number(
    name: str,
    value: object,
    low: float,
    high: float = math.inf,
    error: ErrorClass = OptionError,
    *,
    above_low: bool = False,
    below_high: bool = False,
) -> float:
    """A finite number. The bounds are included, unless it must be `above_low` or `below_high`."""
    if type(value) is float and low < value < high:
        return value
    bounds = {"gt" if above_low else "ge": low, "lt" if below_high else "le": high}
    if (checked := _validated(value, float, allow_inf_nan=False, **bounds)) is None:
        lower = f"above {low:g}" if above_low else f"of at least {low:g}"
        upper = "" if high == math.inf else f" and {'below' if below_high else 'at most'} {high:g}"
        raise error(f"{name} is {shown(value)}; expected a number {lower}{upper}")
    return checked


def flag(name: str, value: object, error: ErrorClass = OptionError) -> bool:
    checked = value if type(value) is bool else _validated(value, bool)
    if checked is None:
        raise error(f"{name} is {shown(value)}; expected True or False")
    return checked


def one_of(name: str, value: object, known: Collection[str], error: ErrorClass = OptionError) -> str:
    if not isinstance(value, str) or value not in known:
        raise error(unknown(name, value, known))
    return value


def _unwrap(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError


_ENCODER = json.JSONEncoder(default=_unwrap, allow_nan=False)


def to_json(value: object, error: ErrorClass = SpaceError) -> str:
    try:
        return _ENCODER.encode(value)
    except TypeError, ValueError, RecursionError:
        raise error(
            f"{shown(value)} cannot be stored; expected text, a finite number, True, False, None, or lists and dicts "
            "of those"
        ) from None


def plain(value: object, error: ErrorClass = SpaceError) -> Any:
    """A copy made of JSON's own types."""
    return value if type(value) is str else json.loads(to_json(value, error))
