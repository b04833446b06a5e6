"""What features and predictors see of a batch: graphs, plain variables, and sequences of plain variables."""

from dataclasses import dataclass, replace
from typing import Any

from archscout._arrays import Array, Mask
from archscout.graphs.batch import Graphs
from archscout.spaces.operations import Op
from archscout.spaces.views import Scale


@dataclass(frozen=True)
class Variable:
    """A parameter. Its arrays are (n,), or (n, depth) inside a chain."""

    name: str
    value: Array
    """The position in the range, from 0 to 1, if `ordered`; else the index into `levels`."""
    ordered: bool
    levels: tuple[Any, ...]
    """The listed values; empty for a range."""
    ops: tuple[Op, ...]
    """What each level computes, where the levels are operations; else empty."""
    active: Mask
    """False in an unused layer or alternative, where `value` means nothing."""
    scale: Scale | None = None
    """The range, if it has no levels."""
    usual: float | None = None
    """The value that the user expects to be good, in the units of `value`."""


@dataclass(frozen=True)
class CellPart:
    name: str
    graphs: Graphs
    vocabulary: tuple[Op, ...]
    active: Mask
    vertex_ops: tuple[int, ...]
    """The entries of the vocabulary that can label a vertex: not those that dissolve or cut."""
    concatenates: bool
    """Whether the vertices that feed the output share its channels between them."""


@dataclass(frozen=True)
class ChainPart:
    name: str
    depth: Array
    fields: tuple[Variable, ...]
    active: Mask


type Part = Variable | CellPart | ChainPart


def active_only(part: Part, rows: Mask) -> Part:
    """The part, out of use in the other rows."""
    if isinstance(part, ChainPart):
        part = replace(part, fields=tuple(replace(f, active=f.active & rows[:, None]) for f in part.fields))
    return replace(part, active=part.active & rows)
