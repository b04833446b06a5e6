"""What every space can do, and the restrictions `where` and `among` that any space accepts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from archscout.arrays import Array, Codes, Keys, Mask, Rng, first_of_each, locate
from archscout.errors import SpaceError, shown
from archscout.spaces.checks import MAX_LISTED, MAX_NESTING, MAX_WIDTH, ordered_list, plain
from archscout.spaces.parts import Part
from archscout.spaces.rules import Rule

LISTABLE = 300_000
"""A space with more ways to write an architecture than this is sampled, and never listed."""
_RETRIES = 12
_SEARCH_FOR_ONE = 50_000


class Space(ABC):
    """A set of architectures. Users meet them as plain values; inside they are rows of `Codes`."""

    def __init__(self, width: int, size: int | None, children: Iterable["Space"] = ()) -> None:
        self.width = width
        self.size = size
        """The ways to write an architecture, counting repeats and invalid ones; None if there is no end to them."""
        self.nesting: int = 1 + max((child.nesting for child in children), default=0)
        self._listing: Codes | None = None
        if self.nesting > MAX_NESTING:
            raise SpaceError(f"the space is nested {self.nesting} deep; expected at most {MAX_NESTING}")
        if width > MAX_WIDTH:
            raise SpaceError(f"the space has {width:,} variables; expected at most {MAX_WIDTH:,}")

    @abstractmethod
    def encode(self, archs: Sequence[Any], strict: bool = True) -> Codes:
        """Plain values to codes, or a SpaceError. Unless `strict`, a number may lie outside its range."""

    @abstractmethod
    def decode(self, codes: Codes) -> list[Any]:
        """Codes to plain values."""

    @abstractmethod
    def sample(self, n: int, rng: Rng) -> Codes:
        """Valid, tidy architectures, drawn independently."""

    @abstractmethod
    def step(self, codes: Codes, rng: Rng) -> Codes:
        """A copy with one small change per row. The result may be invalid, untidy or the same network."""

    @abstractmethod
    def keys(self, codes: Codes) -> Keys:
        """Equal for the same network. They depend on names and values, and not on their order in the space."""

    @abstractmethod
    def parts(self, codes: Codes, name: str = "") -> list[Part]:
        """The batch as graphs and plain variables."""

    @abstractmethod
    def spec(self) -> dict[str, Any]:
        """The space as plain data, which `spaces.spec.from_spec` reads."""

    @abstractmethod
    def _list(self, limit: int) -> Codes | None:
        """Each valid network once, tidy; or None where that may be more than `limit`."""

    def valid(self, codes: Codes) -> Mask:
        """Which rows the space may propose."""
        return np.ones(len(codes), bool)

    def tidy(self, codes: Codes) -> Codes:
        """The same networks with nothing dead in them."""
        return codes

    @property
    def unrestricted(self) -> "Space":
        """This space without its outer `where` and `among`."""
        return self

    def where(self, rule: Callable[[Any], bool]) -> "Space":
        """Keep the architectures for which `rule(arch)` is true."""
        return Where(self, Rule(rule))

    def among(self, archs: Iterable[Any]) -> "Space":
        """Keep only these architectures, and propose them as they are given."""
        given = plain(ordered_list("among's list of architectures", archs, MAX_LISTED))
        return Among(self, self.encode(given), given)

    def key(self, arch: Any) -> str:
        """Text that is equal for two architectures exactly when they are the same network."""
        return f"{self.keys(self.encode([arch]))[0]:016x}"

    def networks(self, limit: int = LISTABLE) -> Codes | None:
        """Every network that the space may propose, once each; None if there may be more than `limit`."""
        if self._listing is None:
            self._listing = self._list(limit)
        return self._listing if self._listing is not None and len(self._listing) <= limit else None

    def encode_known(self, archs: Sequence[Any], strict: bool = True) -> tuple[Codes, dict[int, str]]:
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

        def cross(rows: Array) -> Codes:
            a, b = first[rows], second[rows]
            return np.where(np.isnan(b) | ((rng.random(a.shape) < 0.5) & ~np.isnan(a)), a, b)

        return self._retry(cross, first, None)[0]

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
        settings = ", ".join(f"{name}={shown(value)}" for name, value in self.spec().items() if name != "type")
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


class Restricted(Space):
    """A subset of another space, with the same codes and keys."""

    def __init__(self, base: Space) -> None:
        super().__init__(base.width, base.size, [base])
        self.base = base

    @property
    def unrestricted(self) -> Space:
        return self.base.unrestricted

    def encode(self, archs: Sequence[Any], strict: bool = True) -> Codes:
        return self.base.encode(archs, strict)

    def decode(self, codes: Codes) -> list[Any]:
        return self.base.decode(codes)

    def step(self, codes: Codes, rng: Rng) -> Codes:
        return self.base.step(codes, rng)

    def keys(self, codes: Codes) -> Keys:
        return self.base.keys(codes)

    def parts(self, codes: Codes, name: str = "") -> list[Part]:
        return self.base.parts(codes, name)

    def tidy(self, codes: Codes) -> Codes:
        return self.base.tidy(codes)


class Where(Restricted):
    """The architectures that pass a rule."""

    def __init__(self, base: Space, rule: Rule) -> None:
        super().__init__(base)
        self.rule = rule

    def valid(self, codes: Codes) -> Mask:
        good = self.base.valid(codes)
        good[good] = self._passes(codes[good])
        return good

    def _passes(self, codes: Codes) -> Mask:
        return self.rule.passes(self.base.decode(codes))

    def sample(self, n: int, rng: Rng) -> Codes:
        found, tried = np.empty((0, self.width)), 0
        while len(found) < n and tried < (8 * n if len(found) else _SEARCH_FOR_ONE):
            drawn = self.base.sample(max(n, min(tried, 4096), 8), rng)
            found, tried = np.vstack([found, drawn[self._passes(drawn)]]), tried + len(drawn)
            if not len(found) and tried > 2000 and (listing := self.networks()) is not None:
                found = listing[rng.permutation(len(listing))[:n]]
                break
        if n and not len(found):
            raise SpaceError(f"none of the architectures tried passes {self.rule}; expected at least one that does")
        return np.resize(found, (n, self.width))  # A strict rule gives repeats, not an endless loop.

    def _list(self, limit: int) -> Codes | None:
        listing = self.base.networks(limit)
        return None if listing is None else listing[self._passes(listing)]

    def networks(self, limit: int = LISTABLE) -> Codes | None:
        # Asking the base first keeps the answer free of what earlier calls cached, so that seeded runs repeat.
        return None if self.base.networks(limit) is None else super().networks(limit)

    def spec(self) -> dict[str, Any]:
        return {"type": "Where", "space": self.base.spec(), "rule": self.rule.spec()}

    def __repr__(self) -> str:
        return f"{self.base!r}.where({self.rule.name})"


class Among(Restricted):
    """A list of architectures. `given` holds their plain values, where decoding the codes would not restore them."""

    def __init__(self, base: Space, codes: Codes, given: Sequence[Any] | None = None) -> None:
        super().__init__(base)
        self.size = len(codes)
        keys = base.keys(codes)
        usable = np.flatnonzero(base.valid(codes))
        if not len(usable):
            raise SpaceError(f"none of the {len(codes):,} listed architectures is valid; expected at least one")
        rows = usable[first_of_each(keys[usable])]
        self._rows = rows[np.argsort(keys[rows])]
        self._keys, self._codes, self._given = keys[self._rows], codes[self._rows], given

    def _places(self, codes: Codes) -> Array:
        return locate(self._keys, self.keys(codes))

    def valid(self, codes: Codes) -> Mask:
        return self._places(codes) >= 0

    def tidy(self, codes: Codes) -> Codes:
        codes = self.base.tidy(codes)
        places = self._places(codes)
        return np.where(places[:, None] >= 0, self._codes[places], codes)

    def decode(self, codes: Codes) -> list[Any]:
        archs = self.base.decode(codes)
        if self._given is not None:
            for row, place in enumerate(self._places(codes)):
                if place >= 0:
                    archs[row] = plain(self._given[self._rows[place]])
        return archs

    def sample(self, n: int, rng: Rng) -> Codes:
        return self._codes[rng.integers(len(self._codes), size=n)]

    def _list(self, limit: int) -> Codes:
        return self._codes

    def spec(self) -> dict[str, Any]:
        return {"type": "Among", "space": self.base.spec(), "archs": self.decode(self._codes)}

    def __repr__(self) -> str:
        return f"{self.base!r}.among(<{len(self._codes):,} architectures>)"
