"""What a space tells other packages of itself and of its architectures, so that they need not know its kind."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from archscout._arrays import Array
from archscout._typing import Arch

if TYPE_CHECKING:
    from archscout.spaces.base import Space

type Condition = tuple[int, Sequence[float]]
"""An earlier column, and the codes of it that put a later one out of use. So does its being out of use itself."""
MISSING: Any = object()
"""The value of a part that an architecture leaves out. None may be a value."""
type Rewrite = Callable[[str, "Space", Arch], Arch]
"""Gives a part's new value, from its flat name, its space and its old value."""


class Scale(NamedTuple):
    """The numbers from `low` to `high`, and their positions from 0 to 1."""

    low: float
    high: float
    log: bool = False
    whole: bool = False
    step: int = 1
    """The distance between its whole numbers."""

    def at(self, position: Array) -> Array:
        if self.log:
            return self.low * (self.high / self.low) ** position
        return self.low + (self.high - self.low) * position

    def position(self, values: Array) -> Array:
        if self.low == self.high:
            return np.zeros_like(values)
        if self.log:
            return np.log(np.where(values > 0, values, self.low) / self.low) / math.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)


class Column(NamedTuple):
    """One column of a space's code, under its flat name.

    Attributes:
        levels: the values that the codes 0, 1, ... stand for, if it is a category.
        scale: its range, if it is a number.
        unless: when it is out of use.
        place: the edge or vertex of a cell that it stands for, in words.
    """

    name: str
    levels: Sequence[Any] = ()
    scale: Scale | None = None
    unless: Condition | None = None
    place: str = ""


def edge_in_words(source: int, target: int, nodes: int, cell: str) -> str:
    """An edge between two of a cell's numbered nodes. `cell` is its name, if it has one."""
    start = f"node {source}" if source else "the input"
    end = f"node {target}" if target < nodes - 1 else "the output"
    return f"the edge from {start} to {end}" + (f" of {cell}" if cell else "")


def placed(columns: Iterable[Column], start: int, unless: Condition | None = None) -> list[Column]:
    """A part's columns as those of the whole, in which they begin at `start` and are in use `unless` that holds."""
    return [c._replace(unless=(start + c.unless[0], c.unless[1]) if c.unless else unless) for c in columns]


class Leaf(NamedTuple):
    """A part of one architecture that has no named parts itself.

    Attributes:
        name: its own name, which ends its flat name, `path`.
        optional: whether it lies inside an alternative, so that other architectures of the space lack it.
        role: a "switch" has the name of the alternative in use as its value. A "placeholder", such as
            `Choice([None])`, is an alternative with nothing to choose.
    """

    name: str
    path: str
    space: "Space"
    value: Arch
    optional: bool
    role: Literal["value", "switch", "placeholder"] = "value"


class Counts(NamedTuple):
    """The size of a space.

    Attributes:
        written: the ways to write an architecture; None if there is no end to them.
        distinct: the networks that can be proposed; None if there are too many to count.
        before_rules: whether a rule, which was not called, may leave fewer.
    """

    written: int | None
    distinct: int | None
    before_rules: bool = False


class Node(NamedTuple):
    """A box in the picture of a cell. `sources` are the places of the earlier nodes that feed it."""

    label: str
    role: Literal["input", "operation", "sum", "output"]
    sources: Sequence[int] = ()
