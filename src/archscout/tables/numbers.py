"""Numbers as people and spreadsheets write them: 93.1, 93,1, 93.1%, 1,234,567 and 1.234,5."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np

from archscout._arrays import Array
from archscout.errors import DataError, shown

_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-"})
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_FORMS = {
    point: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)([eE][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_PLAIN = re.compile(r"-?\d{1,30}(\.(?:\d{1,2}|\d{4,30}))?", re.ASCII)
"""Nearly every cell is like this, and has one reading: only a point before three digits may group thousands."""
_OTHER = {".": ",", ",": "."}
_NON_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\u2014"}


class Unclear(DataError):
    """A number that can be read in two ways."""


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().casefold() in _MISSING
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def non_finite(cell: Any) -> float | None:
    """NaN or an infinity, if the cell spells one."""
    if isinstance(cell, str):
        return float(cell) if _NON_FINITE.fullmatch(cell) else None
    return cell if isinstance(cell, float) and not math.isfinite(cell) else None


def is_percent(cell: Any) -> bool:
    return isinstance(cell, str) and cell.rstrip().endswith("%")


def scaled(value: float, factor: float) -> float:
    """In decimal arithmetic, so that 93.1 times 0.01 is 0.931."""
    return float(Decimal(repr(value)) * Decimal(repr(factor)))


def _bare(text: str) -> str:
    return _SPACED_THOUSANDS.sub("", text.translate(_SIGNS).strip().removesuffix("%").rstrip())


def _marks(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that some cell cannot be read without."""
    marks = set()
    for cell in cells:
        if isinstance(cell, str) and len(cell) < 64 and ("," in cell or ("." in cell and "." not in marks)):
            bare = _bare(cell)
            fitting = [mark for mark, form in _FORMS.items() if form.fullmatch(bare)]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


def _has_grouped_number(cells: Iterable[Any], mark: str) -> bool:
    """As 1,234.5 or 1,234,567, in which the mark can only group thousands."""
    grouped = re.compile(rf"\d[{mark}]\d{{3}}[.,]\d")
    return any(isinstance(cell, str) and grouped.search(cell) for cell in cells)


class Numbers:
    """Reads a table's numbers. Whether 1,234 is near one or a thousand is settled by its column, then by the rest."""

    def __init__(self, columns: Sequence[Sequence[Any]], decimal: str | None = None) -> None:
        if decimal not in (None, ".", ","):
            raise DataError(f"the decimal mark is {shown(decimal)}; expected '.' or ','")
        self._columns = columns
        self._decimal = decimal
        self._marks_of = cache(lambda column: _marks(columns[column]))
        self._has_grouped_number = cache(lambda column, mark: _has_grouped_number(columns[column], mark))

    def read(self, cell: Any, column: int) -> float:
        """A finite number, or a DataError. A percentage is read as it is written: 93.1% is 93.1."""
        value: Any = self._from_text(cell, column) if isinstance(cell, str) else cell
        value = float(value) if isinstance(value, Decimal) else value
        if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
            raise DataError(f"is {'empty' if cell is None else shown(cell)}; expected a finite number")
        return value

    def plain_column(self, column: int) -> Array | None:
        """A column at once, with NaN where it is empty; None unless it is all numbers as Python writes them."""
        cells = self._columns[column]
        kinds = set(map(type, cells))
        if not kinds <= {str, int, float, type(None)}:
            return None
        if str in kinds and (self._may_use_commas or any("_" in cell for cell in cells if isinstance(cell, str))):
            return None
        try:
            return np.array([math.nan if cell is None else float(cell) for cell in cells])
        except ValueError, OverflowError:
            return None

    @cached_property
    def _may_use_commas(self) -> bool:
        if self._decimal:
            return self._decimal == ","
        return any("," in self._marks_of(column) for column in range(len(self._columns)))

    def _from_text(self, text: str, column: int) -> float | None:
        if self._decimal != "," and (plain := _PLAIN.fullmatch(text)):
            return float(text) if plain[1] else int(text)
        bare = _bare(text)
        fitting = [mark for mark in self._decimal or ".," if len(bare) < 400 and _FORMS[mark].fullmatch(bare)]
        if not fitting:
            return None
        marked = "." in bare or "," in bare
        mark = self._settle(text, column) if len(fitting) > 1 and marked else fitting[0]
        digits = bare.replace(_OTHER[mark], "").replace(mark, ".")
        return int(digits) if digits.lstrip("+-").isdigit() else float(digits)

    def _settle(self, text: str, column: int) -> str:
        """The decimal mark of a number with one mark and three digits after it."""
        written = "," if "," in text else "."
        own = self._marks_of(column)
        if own == {written} or is_percent(text):
            return written
        marks = own or {mark for other in range(len(self._columns)) for mark in self._marks_of(other)}
        if written == "." and "," not in marks:
            return "."
        if len(marks) == 1 and (written in marks or self._groups_thousands(column, written)):
            return next(iter(marks))
        raise Unclear(
            f"is {text!r}, where {written!r} may mark decimals or thousands; expected --decimal . or --decimal , to "
            "say which the file uses for decimals"
        )

    def _groups_thousands(self, column: int, mark: str) -> bool:
        """Whether the column can be trusted to: it has a number that leaves no doubt, or holds whole numbers only."""
        return self._has_grouped_number(column, mark) or (mark == "," and not self._marks_of(column))
