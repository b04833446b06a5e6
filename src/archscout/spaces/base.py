"""What every space can do, and the register of the kinds of space."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from archscout._arrays import Array, Codes, Keys, Mask, Rng, uniform_crossover
from archscout._format import dotted
from archscout._typing import Arch, Spec
from archscout._validation import plain, to_json
from archscout.errors import SpaceError, shown
from archscout.graphs.identity import text_key
from archscout.spaces._arguments import stored
from archscout.spaces.checks import MAX_LISTED, MAX_NESTING, MAX_WIDTH, ordered_list
from archscout.spaces.operations import Op
from archscout.spaces.parts import Part, Variable
from archscout.spaces.rules import Rule
from archscout.spaces.text import Parser, ScalarParsers, literal
from archscout.spaces.views import Column, Counts, Leaf, Node, Rewrite, Scale

LISTABLE = 300_000
"""A space with more ways to write an architecture than this is sampled, and never listed."""
LISTABLE_SPELLINGS = 1_000_000
"""So is a space of several parts that has more spellings than this under one rule."""
_RETRIES = 12
"""The changes to try on a row before giving it up, since most are valid and new."""
_DRAWS_FOR_RANGES = 1000
"""Enough to see both ends of a column that has some dozens of values."""

KINDS: dict[str, type[Space]] = {}
"""Every class of space that has been defined: archscout's by name, and users' by `module:name`."""
type Loader = Callable[[Spec], Space]


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("archscout.")


def _registered_name(kind: type) -> str:
    return kind.__name__ if _is_built_in(kind) else f"{kind.__module__}:{kind.__qualname__}"


def canonical(value: Any) -> str:
    """Text that is equal for equal values: 1 and 1.0 are one value, and True is another."""
    if type(value) in (int, str):
        return json.dumps(value)
    number = lambda text: int(x) if (x := float(text)).is_integer() else x  # noqa: E731
    return json.dumps(json.loads(to_json(value), parse_float=number), sort_keys=True)


def value_keys(archs: Sequence[Arch]) -> Keys:
    return np.array([text_key(canonical(arch)) for arch in archs], np.uint64)


class Space(ABC):
    """A set of architectures. Users meet them as plain values; inside they are rows of numbers, called codes.

    A kind of one's own needs `encode`, `decode` and `sample`. The other methods have defaults.

    Args:
        width: the number of columns in a code.
        size: the ways to write an architecture; None if there is no end to them.
        children: the spaces that it is made of.
    """

    values: tuple[Any, ...] = ()
    """Its architectures, if it is a list of values to choose from."""
    ops: tuple[Op, ...] = ()
    """The operations that its architectures name."""
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        KINDS[_registered_name(cls)] = cls

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Self:
        space = super().__new__(cls)
        if not _is_built_in(cls):  # A saved study makes it again by the same call.
            space._arguments = (arguments, keywords)
        return space

    def __init__(self, width: int, size: int | None = None, children: Collection[Space] = ()) -> None:
        self.width = width
        self.size = size
        """The ways to write an architecture, counting repeats and invalid ones; None if there is no end to them."""
        self.children = tuple(children)
        self.has_rules: bool = not _is_built_in(type(self)) or any(child.has_rules for child in children)
        """Whether a user's code, which is a rule or a class, has a say in what is valid."""
        self.nesting: int = 1 + max((child.nesting for child in children), default=0)
        self.has_cell: bool = any(child.has_cell for child in children)
        self.has_cell_rule: bool = any(child.has_cell_rule for child in children)
        """Whether a rule may pass one spelling of a network and fail another."""
        self._listing: Codes | None = None
        if self.nesting > MAX_NESTING:
            raise SpaceError(f"the space is nested {self.nesting} deep; expected at most {MAX_NESTING}")
        if width > MAX_WIDTH:
            raise SpaceError(f"the space has {width:,} variables; expected at most {MAX_WIDTH:,}")

    @abstractmethod
    def encode(self, archs: Sequence[Arch], strict: bool = True) -> Codes:
        """Plain values to codes, or a SpaceError. Unless `strict`, a number may lie outside its range."""

    @abstractmethod
    def decode(self, codes: Codes) -> list[Arch]:
        """Codes to plain values."""

    @abstractmethod
    def sample(self, n: int, rng: Rng) -> Codes:
        """Valid, tidy architectures, drawn independently."""

    def step(self, codes: Codes, rng: Rng) -> Codes:
        """A copy with one small change per row, which may be invalid, untidy or the same; by default a new draw."""
        return self.sample(len(codes), rng)

    def keys(self, codes: Codes) -> Keys:
        """Equal for the same network. They depend on names and values, and not on their order in the space."""
        return value_keys(self.decode(codes))

    def columns(self, name: str = "") -> list[Column]:
        """What each column of the code stands for. By default it is a number, in the range that a sample shows."""
        return [Column(dotted(name, f"x{index}"), scale=scale) for index, scale in enumerate(self._sampled_scales)]

    @cached_property
    def _sampled_scales(self) -> list[Scale]:
        drawn = self.sample(_DRAWS_FOR_RANGES, np.random.default_rng(0))
        return [Scale(float(x.min()), float(x.max()), whole=bool((x % 1 == 0).all())) for x in drawn.T]

    def parts(self, codes: Codes, name: str = "") -> list[Part]:
        """The batch as graphs and plain variables; by default a variable for each column."""
        active = np.ones(len(codes), bool)
        parts: list[Part] = []
        for column, values in zip(self.columns(name), codes.T, strict=True):
            scale = column.scale
            value = scale.position(values) if scale else values
            parts.append(Variable(column.name, value, scale is not None, tuple(column.levels), (), active, scale))
        return parts

    def leaves(self, arch: Arch, name: str = "", path: str = "", optional: bool = False) -> list[Leaf]:
        """The parts of one architecture, however deep they are nested. The other arguments are as in `Leaf`."""
        return [Leaf(name, path, self, arch, optional)]

    def rebuild(self, arch: Arch, rewrite: Rewrite, name: str = "") -> Arch:
        """An architecture with each part rewritten. Those that it lacks come as `MISSING`, and unknown ones go."""
        return rewrite(name, self, arch)

    def leaf_spaces(self, name: str = "") -> dict[str, Space]:
        """By flat name, the spaces of all the parts that an architecture may have."""
        return {name: self}

    def split(self, archs: Sequence[Arch], name: str = "") -> dict[str, tuple[Space, Sequence[Arch]]]:
        """By flat name, the space and the values of each part that every architecture has, as in a table."""
        return {name: (self, archs)}

    def parser(self, scalars: ScalarParsers, nested: bool = False) -> Parser:
        """Reads a cell of a table as an architecture. `nested` is for values inside a list or a dict."""
        return str if isinstance(self._example(), str) else literal

    def _example(self) -> Arch:
        return plain(self.decode(self.sample(1, np.random.default_rng(0)))[0])

    def diagram(self, arch: Arch) -> list[Node]:
        """An architecture as a graph to draw, sources first; empty if it is to be written out."""
        return []

    def count(self) -> Counts:
        """Its size, without calling a rule. Parts are counted apart, so it need not be small enough to list."""
        listing = self.networks()
        if listing is not None:
            return Counts(self.size, len(listing))
        has_one_spelling = type(self).keys is Space.keys
        return Counts(self.size, self.size if has_one_spelling else None)

    def remark_on_count(self) -> str:
        """What to add to its number of networks, where the literature gives another."""
        return ""

    def outline(self) -> str:
        """The space in a few words."""
        return repr(self) if self._spec() else type(self).__name__

    def spec(self) -> Spec:
        """The space as plain data, which `spaces.spec.from_spec` reads."""
        kind = type(self)
        if _is_built_in(kind):
            return {"type": kind.__name__} | self._spec()
        spec: Spec = {"type": "Custom", "class": _registered_name(kind), "space": self._stand_in()}
        spec["narrows"] = kind.valid is not self._built_in_base().valid
        with suppress(SpaceError):  # Then the space must be given again, as a rule that has no name must.
            spec["arguments"] = stored(self._arguments, Space)
        return spec

    def _built_in_base(self) -> type[Space]:
        bases = (base for base in type(self).__mro__ if issubclass(base, Space) and _is_built_in(base))
        return next((base for base in bases if not inspect.isabstract(base)), Space)

    def _stand_in(self) -> Spec:
        """A built-in space that can read this one's architectures."""
        kind, base = type(self), self._built_in_base()
        if all(getattr(kind, method) is getattr(base, method) for method in ("encode", "decode", "keys")):
            return {"type": base.__name__} | self._spec()
        known = {"name": kind.__name__, "example": self._example(), "size": self.size}
        return {"type": "Opaque"} | plain(known | {"distinct": self.count().distinct})

    def _spec(self) -> Spec:
        """The settings of a built-in kind, which `_from_spec` reads."""
        return {}

    @classmethod
    def _from_spec(cls, settings: Spec, load: Loader) -> Space:
        return cls(**settings)

    def _list(self, limit: int) -> Codes | None:
        """Each valid network once, tidy; or None where that may be more than `limit`."""
        return None

    def valid(self, codes: Codes) -> Mask:
        """Which rows the space may propose, as they are spelled."""
        return np.ones(len(codes), bool)

    def tidy(self, codes: Codes) -> Codes:
        """The same networks with nothing dead in them, as far as the rules allow. A valid row stays valid."""
        return codes

    def with_layers_alike(self, codes: Codes) -> Codes:
        """The rows with each chain's first layer in place of all its layers. They may be invalid or untidy."""
        return codes

    def as_spelled(self, codes: Codes, keep_dead: bool) -> Codes:
        """As `tidy`, but a cell's operations stay in their places. Unless `keep_dead`, dead ones become "none"."""
        return self.tidy(codes)

    def with_layers_in_order(self, codes: Codes, falling: bool) -> Codes:
        """The rows with the values of like layers or parameters sorted. They may be invalid or untidy."""
        return codes

    def sample_spellings(self, n: int, rng: Rng) -> Codes:
        """As `sample`, but any valid spelling may come."""
        return self.sample(n, rng)

    def spellings(self) -> Codes | None:
        """Every valid spelling of every network, the tidier first; None if there are too many."""
        return self.networks()

    @property
    def unrestricted(self) -> Space:
        """This space without its outer `where` and `among`."""
        return self

    def without_restrictions(self) -> Space:
        """This space without a `where` or an `among` at any depth. It has the same codes and keys."""
        children = tuple(child.without_restrictions() for child in self.children)
        return self if children == self.children else self._with_children(children)

    def accepting(self) -> Space:
        """The space whose `valid` judges what a user gives, which may be more than this one proposes."""
        children = tuple(child.accepting() for child in self.children)
        return self if children == self.children else self._with_children(children)

    def _with_children(self, children: Sequence[Space]) -> Space:
        """A copy that is made of other spaces. A kind that cannot exchange them keeps its own."""
        return self

    @property
    def before_rules(self) -> Space:
        """The candidates for its outer rules, in any spelling. It has the same codes and keys."""
        return self

    @property
    def outer_rules(self) -> set[str]:
        """The import paths of the rules on the space as a whole."""
        return set()

    def where(self, rule: Callable[[Any], bool]) -> Space:
        """Keep the networks that have a spelling for which `rule(arch)` is true, and propose that spelling.

        Args:
            rule: a function of an architecture. A saved study finds it again by its import path.

        Examples:
            >>> import archscout as nas
            >>> len(nas.Int(1, 10).where(lambda n: n % 2 == 0).networks())
            5
        """
        from archscout.spaces.restricted import Where  # It is a subclass of this one.

        return Where(self, Rule(rule))

    def among(self, archs: Iterable[Arch]) -> Space:
        """Keep only these architectures, and propose them as they are given.

        Args:
            archs: architectures of this space.
        """
        from archscout.spaces.restricted import Among

        given = plain(ordered_list("among's list of architectures", archs, MAX_LISTED))
        return Among(self, self.encode(given), given)

    def key(self, arch: Arch) -> str:
        """Text that is equal for two architectures exactly when they are the same network."""
        return f"{self.keys(self.encode([arch]))[0]:016x}"

    def networks(self, limit: int = LISTABLE) -> Codes | None:
        """Every network that the space may propose, once each; None if there may be more than `limit`."""
        if self._listing is None:
            self._listing = self._list(limit)
            if self._listing is not None and not _is_built_in(type(self)):  # A subclass may have narrowed `valid`.
                self._listing = self._listing[self.valid(self._listing)]
        return self._listing if self._listing is not None and len(self._listing) <= limit else None

    def encode_known(self, archs: Sequence[Arch], strict: bool = True) -> tuple[Codes, dict[int, str]]:
        """Codes for all rows, and by row the reason for each one that could not be encoded and is left as zeros."""
        try:
            return self.encode(archs, strict), {}
        except SpaceError as error:
            if len(archs) == 1:
                return np.zeros((1, self.width)), {0: str(error)}
        half = len(archs) // 2
        (head, early), (tail, late) = self.encode_known(archs[:half], strict), self.encode_known(archs[half:], strict)
        return np.vstack([head, tail]), early | {half + row: reason for row, reason in late.items()}

    def mutate(self, codes: Codes, rng: Rng) -> Codes:
        """A valid neighbour of each row that is another network; a fresh sample where none turns up."""
        before = self.keys(codes)
        children, left = self._retry(lambda rows: self.step(codes[rows], rng), codes, before)
        if len(left):
            children[left] = self.sample(len(left), rng)
        return children

    def crossover(self, first: Codes, second: Codes, rng: Rng) -> Codes:
        """A valid child of each pair, taking each variable from either parent; `first` where none turns up."""

        return self._retry(lambda rows: uniform_crossover(second[rows], first[rows], 0.5, rng), first, None)[0]

    def _retry(self, draw: Callable[[Array], Codes], codes: Codes, unlike: Keys | None) -> tuple[Codes, Array]:
        result, left = codes.copy(), np.arange(len(codes))
        for _ in range(_RETRIES):
            drawn = self.tidy(draw(left))
            good = self.valid(drawn)
            if unlike is not None:
                good &= self.keys(drawn) != unlike[left]
            result[left[good]] = drawn[good]
            left = left[~good]
            if not len(left):
                break
        return result, left

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={shown(value)}" for name, value in self._spec().items())
        return f"{type(self).__name__}({settings})"


def checked_space(name: str, space: Any) -> Space:
    if not isinstance(space, Space):
        raise SpaceError(f"{name} is {shown(space)}; expected a space, such as Choice([...]) or Int(low, high)")
    return space


def cross_join(listings: Sequence[Codes]) -> Codes:
    """Every combination of one row from each listing."""
    index, columns = np.arange(int(np.prod([len(listing) for listing in listings]))), []
    for listing in reversed(listings):
        index, row = np.divmod(index, max(len(listing), 1))
        columns.append(listing[row])
    return np.hstack(columns[::-1])
