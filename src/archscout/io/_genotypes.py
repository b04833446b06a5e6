"""DARTS genotypes as people paste them. They are parsed as syntax, and never evaluated."""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from archscout.errors import DataError, shown
from archscout.io._columns import WHOLE, arch_columns
from archscout.io._headers import column_option, question, words
from archscout.spaces import Space
from archscout.tables.read import Table

_CALL = re.compile(r"Genotype\s*\(", re.IGNORECASE)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u00a0", "''\"\" ")
_FIELDS = ("normal", "normal_concat", "reduce", "reduce_concat")
_PART_NAMES = {"normal": re.compile(r"(?:^|_)normal(?:_|cell|$)"), "reduce": re.compile(r"(?:^|_)reduc")}
_WRAPPERS = {"str_", "int64", "int32", "tensor", "list"}
"""As NumPy 2 and PyTorch print a value."""
_LONGEST = 100_000
_FIRST_NODE = 2
_EXPECTED = "expected Genotype(normal=[('sep_conv_3x3', 0), ...], normal_concat=range(2, 6), reduce=[...], ...)"


def with_cells(table: Table, space: Space, named: Mapping[str, str]) -> Table:
    """The table, with the cells of a column of genotypes in the columns `normal` and `reduce`.

    The space's parts of like names get them too. A cell that cannot be read holds its DataError.
    """
    found = [column for column, cells in enumerate(table.columns) if any(map(_is_genotype, cells[:100]))]
    stated = {table.find(header) for header in named.values() if header}
    found = [column for column in found if column in stated] or found
    parts = list(arch_columns(space, []))
    takers = {cell: [part for part in parts if like.search(words(part))] for cell, like in _PART_NAMES.items()}
    wanted = any(takers.values()) or parts == [WHOLE] or set(map(words, named.values())) & _PART_NAMES.keys()
    if not found or not wanted or any(map(_is_genotype, space.values)):  # A choice may list genotypes as text.
        return table
    if len(found) > 1:
        answers = {column_option("genotype", table.header[column]): "if it was trained" for column in found}
        raise question(f"{table.source} has {len(found)} columns of genotypes", answers)
    read = cache(_cells)
    genotypes = [read(text if isinstance(text, str) else "") for text in table.columns[found[0]]]
    columns = {cell: [genotype[cell] for genotype in genotypes] for cell in _PART_NAMES}
    if parts == [WHOLE] and words(named.get(WHOLE, "")) not in columns:
        if any(
            pair["reduce"] is not None and pair["reduce"] != pair["normal"] for pair in genotypes if _is_whole(pair)
        ):
            answers = {column_option(WHOLE, cell): f"if the {cell} cell alone was searched" for cell in columns}
            raise question(f"{table.source} has genotypes of two cells, and the space has one", answers)
        whole = [columns["normal"] if column == found[0] else cells for column, cells in enumerate(table.columns)]
        header = [named.get(WHOLE, WHOLE) if column == found[0] else name for column, name in enumerate(table.header)]
        return replace(table, header=header, columns=whole)
    added = {name: columns[cell] for cell in columns for name in (takers[cell] if len(takers[cell]) == 1 else [cell])}
    added |= {cell: columns[cell] for cell in columns if cell in map(words, named.values())}
    added = {name: cells for name, cells in added.items() if table.find(name) is None}
    # The text is blanked, so that it is neither taken for the whole architecture nor listed as ignored.
    kept = [[None] * len(table) if column == found[0] else cells for column, cells in enumerate(table.columns)]
    return replace(table, header=[*table.header, *added], columns=[*kept, *added.values()])


def _is_genotype(cell: Any) -> bool:
    return isinstance(cell, str) and _CALL.search(cell) is not None


def _is_whole(genotype: Mapping[str, Any]) -> bool:
    return not any(isinstance(cell, DataError) for cell in genotype.values())


def _cells(text: str) -> dict[str, Any]:
    try:
        fields = _fields(text)
        return {cell: _edges(fields.get(cell), fields.get(f"{cell}_concat")) for cell in _PART_NAMES}
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return dict.fromkeys(_PART_NAMES, DataError(f"is in {shown(text)}; {_EXPECTED}") if text else None)


def _fields(text: str) -> dict[str, Any]:
    """What stands round the call is left out, such as `DARTS_V2 =` or a log's timestamp."""
    start = _CALL.search(text)
    if not start or len(text) > _LONGEST:
        raise ValueError(text)
    source = text[start.start() : text.rfind(")") + 1].translate(_STRAIGHT_QUOTES)
    with warnings.catch_warnings(action="ignore"):
        call = ast.parse(source, mode="eval").body
    if not isinstance(call, ast.Call):
        raise ValueError(text)
    given = dict(zip(_FIELDS, call.args, strict=False)) | {str(word.arg): word.value for word in call.keywords}
    if "normal" not in given or given.keys() - set(_FIELDS):
        raise ValueError(text)
    return {name: _value(node) for name, node in given.items()}


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value, items))
        case ast.Call(ast.Name("range"), bounds):
            return range(*map(_value, bounds))
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), [inner]) if name in _WRAPPERS:
            return _value(inner)
    raise ValueError(node)


def _edges(listed: Any, joined: Any) -> Any:
    """Pairs of an operation and its input. Some forks list them node by node, or put the input first."""
    if not listed:
        return None
    if not isinstance(listed, list):
        raise ValueError(listed)
    if all(isinstance(item, list) for node in listed for item in node):
        listed = [edge for node in listed for edge in node]
    edges = [edge[::-1] if len(edge) == 2 and isinstance(edge[1], str) else edge for edge in listed]
    nodes = list(range(_FIRST_NODE, _FIRST_NODE + len(edges) // 2))
    if joined is not None and sorted(joined[: len(nodes) + 1]) != nodes:
        return DataError(
            f"joins the nodes {shown(joined)} in its output; expected {nodes}, since a DartsCell joins all"
        )
    return edges
