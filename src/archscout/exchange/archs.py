"""The architectures in a user's table: which columns hold them, and why a row holds none."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from archscout.arrays import chunks
from archscout.errors import DataError, shown, unknown
from archscout.exchange.columns import WHOLE, arch_columns, dotted
from archscout.exchange.numbers import Numbers, is_missing
from archscout.exchange.reader import Table, simplified
from archscout.exchange.values import edge_cell, parser
from archscout.spaces import Chain, Choice, EdgeCell, NodeCell, OneOf, Product, Space

_PREFIXES = ("", "params_", "config_", "arch_")  # Optuna's, Ray Tune's, and that of flattened JSON.
_WHOLE_NAMES = (WHOLE, "architecture", "cell")
_FROM_OUR_SAMPLER = "user_attrs_arch"
_NUMBERED_NAMES = (WHOLE, "layer", "layers", "edge", "op")


class _Blank(DataError):
    """An empty cell, which is no fault in an unused layer or alternative."""


def expected_columns(space: Space) -> list[str]:
    """Names that mark a line as the header of a table of this space."""
    names = (*arch_columns(space, []), *_WHOLE_NAMES, "adjacency", "ops")
    return [_FROM_OUR_SAMPLER, *(prefix + name for prefix in _PREFIXES for name in names)]


def no_column(table: Table, name: str) -> DataError:
    nearest = get_close_matches(simplified(name), table.by_name, 1, 0.5)
    example = table.header[table.by_name[nearest[0]][0]] if nearest else "HEADER"
    return DataError(
        f"{table.source} has no column for {name!r} among {shown([h for h in table.header if h])}; expected one of "
        f"that name, or --column {f'{name}={example}'!r} to say which it is"
    )


def renamed(table: Table, columns: Mapping[str, str]) -> Table:
    """`columns` gives the table's header for each of our names. A `*` in both stands for the same text."""
    names: dict[int, str] = {}
    for name, header in columns.items():
        if "*" in header and "*" in name:
            before, _, after = header.casefold().partition("*")
            pattern = re.compile(f"{re.escape(before)}(.+){re.escape(after)}")
            matches = (pattern.fullmatch(column.casefold()) for column in table.header)
            found = {index: name.replace("*", match[1]) for index, match in enumerate(matches) if match}
        else:
            found = {} if (index := table.find(header)) is None else {index: name}
        if not found:
            raise DataError(f"{table.source}: {unknown('column', header, table.header)}")
        names |= found
    taken = set(map(simplified, names.values()))
    kept = [f"{header} (replaced)" if simplified(header) in taken else header for header in table.header]
    return replace(table, header=[names.get(index, header) for index, header in enumerate(kept)])


class ArchReader:
    """Works a column at a time. A row that cannot be read holds its DataError in place of a value."""

    def __init__(self, table: Table, numbers: Numbers) -> None:
        self._table, self._numbers = table, numbers
        self.used: set[int] = set()
        """The columns that the architectures came from."""
        self._lacking = WHOLE

    def read(self, space: Space) -> tuple[list[Any], dict[int, str]]:
        """Each row's architecture, and by row the reason for each that is none of the space's."""
        if (whole := self._table.find(_FROM_OUR_SAMPLER)) is not None and not self._is_less_than(space, whole):
            archs: list[Any] | None = self._parsed(space, WHOLE, whole, False)
            self.used |= {i for i, header in enumerate(self._table.header) if header.startswith("params_")}
        else:
            archs = self._part(space, "", False)
        if archs is None:
            raise no_column(self._table, self._lacking)
        faults = {row: str(arch) for row, arch in enumerate(archs) if isinstance(arch, DataError)}
        rows = [row for row in range(len(archs)) if row not in faults]
        for chunk in (rows[span] for span in chunks(len(rows), 1024)):
            refused = space.encode_known([archs[row] for row in chunk])[1]
            faults |= {chunk[place]: reason for place, reason in refused.items()}
        return archs, faults

    def _find(self, *names: str) -> int | None:
        return self._table.find(*(prefix + name for name in names for prefix in _PREFIXES))

    def _part(self, space: Space, name: str, optional: bool) -> list[Any] | None:
        space, used = space.unrestricted, set(self.used)
        if isinstance(space, Product):
            members = {}
            for part, inner in space.spaces.items():
                if (values := self._part(inner, dotted(name, part), optional)) is None:
                    break
                members[part] = values
            else:
                return _zipped(members)
            self.used = used
        column = self._find(name) if name else self._find(*_WHOLE_NAMES)
        if isinstance(space, OneOf) and (alternatives := self._alternatives(space, name, column)):
            return alternatives
        if column is not None and (name or not self._is_less_than(space, column)):
            return self._parsed(space, name or WHOLE, column, optional)
        if not isinstance(space, Product):
            self._lacking = name or WHOLE
        if isinstance(space, NodeCell):
            return self._matrix_and_ops(space, name)
        return self._numbered(space, name) if isinstance(space, Chain | EdgeCell) else None

    def _is_less_than(self, space: Space, column: int) -> bool:
        """Whether a column that is named like the whole of a product holds something less."""
        cells = (cell for cell in self._table.columns[column] if cell is not None)
        return isinstance(space.unrestricted, Product) and not str(next(cells, "{")).startswith("{")

    def _parsed(self, space: Space, name: str, column: int, optional: bool) -> list[Any]:
        self.used.add(column)
        parse, blank = parser(space, self._numbers, column), _Blank(f"{name} is empty or NaN; expected a value")
        words = {value.casefold() for value in getattr(space, "values", ()) if isinstance(value, str)}
        may_be_none = isinstance(space, Choice) and None in space.values and not optional

        def value(cell: Any) -> Any:
            if is_missing(cell) and not may_be_none and not (isinstance(cell, str) and cell.casefold() in words):
                return blank
            try:
                return parse(cell)
            except DataError as error:
                return DataError(f"{name} {error}")

        cells = self._table.columns[column]
        known = {cell: value(cell) for cell in {cell for cell in cells if isinstance(cell, str)}}
        return [known[cell] if isinstance(cell, str) else value(cell) for cell in cells]

    def _matrix_and_ops(self, space: NodeCell, name: str) -> list[Any] | None:
        adjacency, ops = self._find(dotted(name, "adjacency")), self._find(dotted(name, "ops"))
        if adjacency is None or ops is None:
            return None
        self.used |= {adjacency, ops}
        parse, columns = parser(space, self._numbers, ops), self._table.columns
        return [parse({"adjacency": a, "ops": o}) for a, o in zip(columns[adjacency], columns[ops], strict=True)]

    def _alternatives(self, space: OneOf, name: str, column: int | None) -> list[Any] | None:
        """Each alternative has its own columns. The part's own column, if there is one, names the one in use."""
        found = {own: self._part(inner, dotted(name, own), True) for own, inner in space.spaces.items()}
        branches = {own: values for own, values in found.items() if values is not None}
        if not branches:
            return None
        if column is not None:
            self.used.add(column)
        archs: list[Any] = []
        for row, named in enumerate([None] * len(self._table) if column is None else self._table.columns[column]):
            filled = [own for own, values in branches.items() if not isinstance(values[row], _Blank)]
            if len(chosen := [own for own in branches if own == named] or filled) != 1:
                kind = DataError if chosen else _Blank
                archs.append(kind(f"{name or WHOLE} has values for {chosen}; expected them for one alternative"))
            else:
                value = branches[chosen[0]][row]
                archs.append(value if isinstance(value, DataError) else {chosen[0]: value})
        return archs

    def _numbered(self, space: Chain | EdgeCell, name: str) -> list[Any] | None:
        """A column, or several, for each layer or edge: `layers.0`, `layers_1`, `layer2`."""
        stems = "|".join(map(re.escape, [simplified(name)] if name else _NUMBERED_NAMES))
        pattern = re.compile(rf"(?:{'|'.join(_PREFIXES)})((?:{stems})_?(\d{{1,9}}))(?:_.*)?")
        names = {int(match[2]): match[1] for match in map(pattern.fullmatch, self._table.by_name) if match}
        if names and len(names) <= max(names) - min(names):
            raise DataError(f"{self._table.source} numbers {name or WHOLE} {shown(sorted(names))}; expected no gap")
        item = space.layer if isinstance(space, Chain) else Choice(space.ops)
        columns = [values for n in sorted(names) if (values := self._part(item, names[n], True)) is not None]
        if len(columns) < len(names) or not names:
            return None
        rows: list[Sequence[Any]] = list(zip(*columns, strict=True))
        if isinstance(space, EdgeCell):
            return [_fault_in(row) or edge_cell(space, list(row)) for row in rows]
        if (depths := self._find(dotted(name, "depth"))) is not None:
            self.used.add(depths)
            counts = self._parsed(Choice(range(1, len(names) + 1)), dotted(name, "depth"), depths, False)
            rows = [_first(row, count, name or WHOLE) for row, count in zip(rows, counts, strict=True)]
        return [_layers(row) for row in rows]


def _fault_in(values: Sequence[Any]) -> DataError | None:
    faults = [value for value in values if isinstance(value, DataError)]
    if not faults or (len(faults) == len(values) and all(isinstance(fault, _Blank) for fault in faults)):
        return faults[0] if faults else None
    return DataError(str(faults[0]))


def _zipped(members: Mapping[str, Any]) -> list[Any]:
    return [_fault_in(row) or dict(zip(members, row, strict=True)) for row in zip(*members.values(), strict=True)]


def _first(layers: Sequence[Any], depth: Any, name: str) -> Sequence[Any]:
    if type(depth) is int and 1 <= depth <= len(layers) and not isinstance(layers[depth - 1], _Blank):
        return layers[:depth]
    fault = DataError(f"the depth of {name} is {shown(depth)}; expected that many layers")
    return [depth if isinstance(depth, DataError) else fault]


def _layers(row: Sequence[Any]) -> Any:
    layers = list(row)
    while len(layers) > 1 and isinstance(layers[-1], _Blank):
        layers.pop()
    return _fault_in(layers) or layers
