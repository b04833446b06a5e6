"""Checks of the settings of predictors and strategies."""

from collections.abc import Collection
from numbers import Real
from typing import Any

from archscout.errors import StudyError, shown, unknown
from archscout.spaces.checks import whole_number


def count(name: str, value: Any, low: int = 1) -> int:
    return whole_number(name, value, low, 10**6)


def number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise StudyError(f"{name} is {shown(value)}; expected a number from {low:g} to {high:g}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise StudyError(f"{name} is {shown(value)}; expected True or False")
    return value


def one_of(what: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise StudyError(unknown(what, value, known))
    return value


def layer_widths(name: str, value: Any) -> tuple[int, ...]:
    if not isinstance(value, list | tuple):
        raise StudyError(f"{name} is {shown(value)}; expected a list of widths, such as [128, 128]")
    return tuple(whole_number(f"a width in {name}", width, 1, 2**14) for width in value)
