"""Architectures that lack some of a space's parts, and the subset of a space that has the given ones."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from archscout._arrays import Codes, Mask, Rng
from archscout._typing import Arch
from archscout.errors import OptionError, SpaceError, StudyError, shown
from archscout.spaces.base import Space
from archscout.spaces.restricted import Restricted
from archscout.spaces.views import MISSING

_DRAWS = (256, 4096, 16_384)
"""Rounds of draws. Where a rule passes none of them, the space is listed if it can be."""


def contains(arch: Arch, parts: Arch) -> bool:
    """Whether an architecture has all of these parts, with these values."""
    if isinstance(parts, Mapping) and isinstance(arch, Mapping):
        return all(name in arch and contains(arch[name], value) for name, value in parts.items())
    if isinstance(parts, list) and isinstance(arch, list):
        return len(arch) == len(parts) and all(map(contains, arch, parts, strict=True))
    return parts is MISSING or bool(arch == parts)


def _overlaid(arch: Arch, parts: Arch) -> Arch:
    if isinstance(parts, Mapping) and isinstance(arch, Mapping):
        return {**arch, **{name: _overlaid(arch.get(name), value) for name, value in parts.items()}}
    if isinstance(parts, list) and isinstance(arch, list) and len(arch) == len(parts):
        return list(map(_overlaid, arch, parts, strict=True))
    return parts


class RandomParts:
    """Gives the parts that architectures lack random values, which it draws `batch` at a time."""

    def __init__(self, batch: int, rng: Rng) -> None:
        self._batch = batch
        self._rng = rng
        self._drawn: dict[str, Iterator[Arch]] = {}

    def __call__(self, name: str, space: Space, value: Arch) -> Arch:
        if value is not MISSING:
            return value
        if name not in self._drawn:
            self._drawn[name] = cycle(space.decode(space.sample(self._batch, self._rng)))
        return next(self._drawn[name])


def with_defaults(space: Space, archs: Sequence[Arch], defaults: Mapping[str, Any]) -> list[Arch]:
    """Architectures of an earlier space, with a value for each part that has been added since."""
    found: dict[str, Arch] = {}

    def fill(name: str, part: Space, value: Arch) -> Arch:
        if value is MISSING and name not in found:
            found[name] = _checked_default(name, part, defaults)
        return found[name] if value is MISSING else value

    return [space.rebuild(arch, fill) for arch in archs]


def _checked_default(name: str, part: Space, defaults: Mapping[str, Any]) -> Arch:
    value = _look_up(name, defaults)
    if value is MISSING:
        given = f", and defaults has only {', '.join(defaults)}" if defaults else ""
        raise StudyError(
            f"the folder holds another study: its trials have no {name}{given}; expected the value that they were "
            f'trained with, as in defaults={{"{name}": ...}} or --default {name}=..., or a new folder'
        )
    try:
        part.encode([value], strict=False)
    except SpaceError as error:
        raise OptionError(f"the default of {name}: {error}") from None
    return value


def _look_up(name: str, values: Mapping[str, Any]) -> Arch:
    """By a flat name, such as `stem.width`, in a dict that may be flat or nested."""
    if name in values:
        return values[name]
    for outer, inner in values.items():
        if isinstance(inner, Mapping) and name.startswith(f"{outer}."):
            return _look_up(name.removeprefix(f"{outer}."), inner)
    return MISSING


def lacks_parts(space: Space, arch: Arch) -> bool:
    lacking = []
    space.rebuild(arch, lambda _name, _part, value: lacking.append(value is MISSING))
    return any(lacking)


def require_parts_of(space: Space, parts: Arch) -> None:
    """Refuse an unknown part or value, in an architecture that need not be whole."""
    example = space.rebuild(parts, RandomParts(1, np.random.default_rng(0)))
    space.encode([_overlaid(example, parts)])


class Pinned(Restricted):
    """The architectures that have the given parts. It serves one choice, and is never saved."""

    def __init__(self, base: Space, parts: Arch) -> None:
        super().__init__(base)
        self._given = parts
        require_parts_of(base, parts)
        self._parts = base.rebuild(parts, _as_proposed)
        self.sample(1, np.random.default_rng(0))  # It refuses parts that no valid architecture has.

    @property
    def why_empty(self) -> str:
        given = shown(self._given)
        return f"no architecture tried with {given} passes the rules and limits; expected parts that allow one"

    def holds(self, arch: Arch) -> bool:
        return contains(arch, self._parts)

    def _have_the_parts(self, codes: Codes) -> Mask:
        return np.fromiter(map(self.holds, self.decode(codes)), bool, len(codes))

    def valid(self, codes: Codes) -> Mask:
        good = self._have_the_parts(codes)
        good[good] = self.base.valid(codes[good])
        return good

    def step(self, codes: Codes, rng: Rng) -> Codes:
        """A row that lacks the parts is given them, so that a search can start from any result."""
        stepped = self.decode(self.base.step(codes, rng))
        spares = self._completions(len(codes), rng)
        return self.encode([_filled_from(self._parts, *pair) for pair in zip(stepped, spares, strict=True)])

    def _completions(self, n: int, rng: Rng) -> list[Arch]:
        fill = RandomParts(n, rng)
        return [self.base.rebuild(self._parts, fill) for _ in range(n)]

    def sample(self, n: int, rng: Rng) -> Codes:
        for size in (max(n, 1), *_DRAWS):
            drawn = self.tidy(self.encode(self._completions(size, rng)))
            found = drawn[self.valid(drawn)]
            if len(found) < n:  # In a sparse list, or under a tight rule, only the space's own draws are valid.
                drawn = self.base.sample(size, rng)
                found = np.vstack([found, drawn[self._have_the_parts(drawn)]])
            if len(found):
                return np.resize(found, (n, self.width))
        listing = self.networks()
        if listing is None or not len(listing):
            raise SpaceError(self.why_empty)
        return listing[rng.integers(len(listing), size=n)]

    def _list(self, limit: int) -> Codes | None:
        listing = self.base.networks(limit)
        return None if listing is None else listing[self._have_the_parts(listing)]


def _as_proposed(_name: str, part: Space, value: Arch) -> Arch:
    """A cell has several spellings, and the search proposes the tidy one."""
    return value if value is MISSING else part.decode(part.tidy(part.encode([value])))[0]


def _filled_from(parts: Arch, arch: Arch, spare: Arch) -> Arch:
    """The parts, and the rest from `arch`; or from `spare`, where `arch` has another alternative or depth."""
    if parts is MISSING:
        return arch
    if isinstance(parts, dict) and isinstance(arch, dict) and parts.keys() == arch.keys():
        return {name: _filled_from(value, arch[name], spare[name]) for name, value in parts.items()}
    if isinstance(parts, list) and isinstance(arch, list) and len(parts) == len(arch):
        return list(map(_filled_from, parts, arch, spare, strict=True))
    return spare
