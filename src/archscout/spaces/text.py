"""Architectures as people write them in a table. What cannot be read is passed on, for the space to refuse."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

from archscout._typing import Arch
from archscout.spaces.views import Scale

type Parser = Callable[[Any], Arch]


class ScalarParsers(Protocol):
    """How one column of a table writes single values, which depends on such things as its decimal mark."""

    def number(self, scale: Scale) -> Parser: ...

    def choice(self, values: Sequence[Any], nested: bool) -> Parser: ...


def literal(cell: Any) -> Any:
    """A value as JSON writes it, or as Python prints it, which is how pandas saves lists and dicts."""
    if not isinstance(cell, str):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(cell)
    return cell


def structure(cell: Any) -> Any:
    """Lists and dicts. Other text stays text."""
    return literal(cell) if isinstance(cell, str) and cell.startswith(("[", "{", "(")) else cell


def listed(cell: Any) -> Any:
    """A list, which may also be written `a, b, c`, `a b c` or `16-32-64`."""
    value = structure(cell)
    if isinstance(value, int | float):
        return [value]
    if not isinstance(value, str):
        return value
    text = value.strip("[]() ")
    between = next((p for p in (r"\s*;\s*", r"\s*,\s*", r"\s+") if re.search(p, text)), r"(?<=\d)-(?=\d)")
    return [item.strip("'\"") for item in re.split(between, text)]
