"""Every space's features, as standardised blocks of columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from archscout._arrays import Array, Codes, Keys, chunks
from archscout.features import roles
from archscout.features.cues import Cue, Guesses, VariableCues, cell_cues, worth
from archscout.features.priors import SHIPPED_PRIORS, Priors
from archscout.features.structure import structure_blocks
from archscout.spaces import Space
from archscout.spaces.parts import CellPart, ChainPart, Part, Variable

_SAMPLE = 2_000
_MAX_LEVELS = 128
"""Bounds on time and memory: networks drawn for the statistics, and one-hot columns of a variable."""


@dataclass(frozen=True)
class FeatureConfig:
    """The tuned numbers of the features."""

    whole_space_up_to: int = 8_000
    """A space of so few networks is scored whole in about the time of a climb."""
    sparse_list_up_to: int = 16_000
    """The same for a list of under a tenth of a space, in which few steps of a climb land on a network."""
    max_blocks: int = 48
    """More would cost more hyperparameters than a search has results, so neighbours share one."""
    chain_columns: int = 160
    """For one block of a chain. Past this, layers share columns, so that a deep chain stays quick."""
    checkpoints: int = 8
    """Places along a chain with running totals, which tell early layers from late ones."""
    fine_from: int = 8
    """With this many ordered values, the best is likely to lie inside the range."""
    base_size: float = 0.3
    """Added to the weights of a cell, since even the smallest leaves a network that computes."""
    stated_strength: float = 1.0
    """Of a usual value that the user states. It is twice a role's, since the user knows the task."""
    priors: Priors = SHIPPED_PRIORS
    """The learned strengths of the cues and importances of the blocks."""


DEFAULT_FEATURES = FeatureConfig()
SIZE, PROMISE = -2, -1
"""The places of these two columns in the features."""


class _Block(NamedTuple):
    kind: str
    columns: Array
    weight: float = 1.0
    reach: float = 1.0
    """The power to which its kind's importance applies. A rate matters much, but not between two usual values."""

    def importance(self, priors: Priors) -> float:
        return self.weight * priors.importance.get(self.kind, 1.0) ** self.reach


def _columns(variable: Variable, filler: float) -> Array:
    """A last axis with the position, or a one-hot code. Past `_MAX_LEVELS`, values share columns."""
    if variable.ordered:
        return np.where(variable.active, variable.value, filler)[..., None].astype(np.float32)
    levels = min(len(variable.levels), _MAX_LEVELS)
    index = np.where(variable.active, variable.value.astype(np.intp) % levels, levels)
    return np.eye(levels + 1, levels, dtype=np.float32).take(index, axis=0)


def _is_fine(variable: Variable, config: FeatureConfig) -> bool:
    return variable.ordered and not 0 < len(variable.levels) < config.fine_from


def _off_centre(position: Array) -> Array:
    return np.square(position - 0.5)


def _rising(variable: Variable) -> Array:
    """Its positions, turned round if its numbers are listed from the most to the least."""
    numbers = roles.numbers_of(variable)
    return 1 - variable.value if numbers is not None and numbers[0] > numbers[-1] else variable.value


def _chain_blocks(chain: ChainPart, config: FeatureConfig) -> Iterator[_Block]:
    n = len(chain.depth)
    yield _Block("chain-depth", (chain.depth * chain.active)[:, None].astype(np.float32))
    for field in chain.fields:
        x = _columns(field, 0)
        _, depth, levels = x.shape

        def stretches(count: int, running: bool, x: Array = x, depth: int = depth) -> Array:
            """Sums over `count` equal stretches of the chain, or up to the end of each."""
            stretch, index = np.arange(depth) * min(count, depth) // depth, np.arange(min(count, depth))[:, None]
            return (stretch <= index if running else stretch == index).astype(np.float32) @ x

        room = max(config.chain_columns // levels, 2)
        running = stretches(min(config.checkpoints, room), True)
        kind = "chain-numbers" if field.ordered else "chain-choices"
        by_place = x if depth <= room else stretches(room, False)
        yield _Block(f"{kind}-by-place", by_place.reshape(n, min(depth, room) * levels))
        yield _Block(f"{kind}-running", np.sqrt(np.maximum(running, 0)).reshape(n, running.shape[1] * levels))
        yield _Block(f"{kind}-total", running[:, -1] if field.ordered else np.sqrt(running[:, -1]))
        lateness = np.linspace(0, 1, depth, dtype=np.float32)
        yield _Block(f"{kind}-early-late", (np.stack([lateness, 1 - lateness]) @ x).reshape(n, 2 * levels))
        if field.ordered and len(field.levels) != 2:
            # One layer that is too narrow or too coarse can spoil a network, wherever it is.
            least = np.where(field.active, _rising(field), 1).min(axis=1, keepdims=True)
            yield _Block(f"{kind}-least", least.astype(np.float32))
        if _is_fine(field, config):
            yield _Block(f"{kind}-extremes", (_off_centre(x)[..., 0] * field.active).sum(axis=1, keepdims=True))
        if not field.ordered and levels**2 <= config.chain_columns:
            yield _Block(f"{kind}-pairs", np.sqrt(x[:, :-1].transpose(0, 2, 1) @ x[:, 1:]).reshape(n, levels**2))


def _varying(blocks: Sequence[_Block]) -> tuple[Array, list[tuple[_Block, Array]]]:
    """Which of all the columns vary, and each block that has such columns, with their standard deviations."""
    spreads = [block.columns.std(axis=0, dtype=float) for block in blocks]
    varying = [(block, sd[sd > 1e-5]) for block, sd in zip(blocks, spreads, strict=True) if (sd > 1e-5).any()]
    return np.flatnonzero(np.concatenate(spreads) > 1e-5), varying


def _siblings(parts: Sequence[Part], cues: Sequence[Sequence[VariableCues]]) -> list[list[int]]:
    """Groups of lone variables that are likely to act alike, such as the widths of several layers."""
    groups = defaultdict(list)
    for index, part in enumerate(parts):
        if isinstance(part, Variable):
            role = cues[index][0].role
            by_role_alone = part.ordered and role not in ("number", "choice")
            groups[role, part.ordered, None if by_role_alone else repr((part.levels, part.scale))].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _variables(part: Part) -> Sequence[Variable]:
    if isinstance(part, ChainPart):
        return part.fields
    return [part] if isinstance(part, Variable) else []


class Listing(NamedTuple):
    codes: Codes
    keys: Keys
    x: Array


class Features:
    """Call it with codes for an (n, columns) float32 array. Its statistics come from an unlabelled sample.

    Each block is centred and has unit mean square norm. The last two columns, `SIZE` and `PROMISE`, are what can be
    guessed of a network's size and of its score before any training. They are zero where the space gives no cue.

    Attributes:
        has_ranges: Whether two architectures can differ by next to nothing.
        has_chains: Whether a part of the space is a chain.
        block_widths: The size is the last of these. They leave out the promise, which kernels take as a trend.
        block_kinds: For each block before the size, the name under which the priors know it.
        importances: For each of those blocks, its likeliest kernel weights as a multiple of the average.
        guesses: How the size and the promise are made.
    """

    def __init__(self, space: Space, config: FeatureConfig) -> None:
        self._space, self._config = proxy(space), config
        size = min(_SAMPLE, max(200, 10**6 // space.width))
        parts = space.parts(space.sample(size, np.random.default_rng(0)))
        self.has_ranges = any(not variable.levels for part in parts for variable in _variables(part))
        self.has_chains = any(isinstance(part, ChainPart) for part in parts)
        self._cues = [[VariableCues(v, isinstance(part, ChainPart)) for v in _variables(part)] for part in parts]
        self._siblings = _siblings(parts, self._cues)
        self._with_ends = [
            index
            for index, part in enumerate(parts)
            if isinstance(part, Variable) and _is_fine(part, config) and self._cues[index][0].role not in roles.SIZES
        ]
        blocks, cues = self._raw(parts)
        strength = {**config.priors.strength, "stated": config.stated_strength}
        self.guesses = Guesses(cues, sum(map(worth, parts)), strength)

        self._kept, varying = _varying(blocks)
        self._centre = np.hstack([block.columns for block in blocks]).mean(axis=0)[self._kept]
        places = np.array_split(np.arange(len(varying)), min(len(varying), config.max_blocks)) if varying else []
        groups = [[varying[place] for place in group] for group in places]
        scales = [np.full(len(sd), 1 / np.linalg.norm(sd) / len(group) ** 0.5) for group in groups for _, sd in group]
        self._scale = np.concatenate([[], *scales]).astype(np.float32)
        self.block_widths = [*(sum(len(sd) for _, sd in group) for group in groups), 1]
        self.widths = np.array([*self.block_widths, 1])
        self.block_kinds = [group[0][0].kind for group in groups]
        self.importances = [float(np.mean([block.importance(config.priors) for block, _ in group])) for group in groups]

    def _raw(self, parts: Sequence[Part]) -> tuple[list[_Block], list[Cue]]:
        config = self._config
        blocks: list[_Block] = []
        cues: list[Cue] = []
        for part, readers in zip(parts, self._cues, strict=True):
            cues += [cue for read, variable in zip(readers, _variables(part), strict=True) for cue in read(variable)]
            if isinstance(part, CellPart):
                named = structure_blocks(part, config.base_size)
                if not part.active.all():
                    named = {name: block * part.active[:, None] for name, block in named.items()}
                blocks += [_Block(f"cell-{name}", block) for name, block in named.items()]
                cues += cell_cues(part, named["shape"])
            elif isinstance(part, ChainPart):
                blocks += _chain_blocks(part, config)
                cues.append(Cue("depth", part.depth * part.active, 1.0))
            else:
                x = _columns(part, 0.5)
                columns = np.hstack([x, _off_centre(x)]) if _is_fine(part, config) else x
                blocks.append(_Block(readers[0].role, columns, reach=readers[0].reach))
        for group in self._siblings:
            total = sum(_columns(variable, 0.5) for index in group for variable in _variables(parts[index]))
            blocks.append(_Block("siblings", np.asarray(total), len(group) ** 0.5))
        return blocks, cues

    def __call__(self, codes: Codes) -> Array:
        x = np.empty((len(codes), self.widths.sum()), np.float32)
        for rows in chunks(len(codes), max(64, 2**18 // x.shape[1])):
            blocks, cues = self._raw(self._space.parts(codes[rows]))
            columns = np.hstack([block.columns for block in blocks]).take(self._kept, axis=1)
            x[rows, :SIZE] = (columns - self._centre) * self._scale
            x[rows, SIZE:] = self.guesses(cues)
        return x

    def cues(self, codes: Codes) -> Array:
        """(n, cues): what the promise is a weighted sum of. `guesses.roles` names the columns."""
        return self.guesses.scaled(self._raw(self._space.parts(codes))[1])

    def in_corner(self, codes: Codes) -> Array | float:
        """About how many settings, beyond one, are at an unlikely end of their range. A small size is no such end."""
        if len(self._with_ends) < 2:
            return 0.0
        parts = self._space.parts(codes)
        ends = np.stack([self._cues[index][0].at_poor_end(*_variables(parts[index])) for index in self._with_ends])
        return ends.sum(axis=0) - ends.max(axis=0)

    @cached_property
    def whole_space(self) -> Listing | None:
        """Every network with its key and features, where there are few enough to score them all at each ask."""
        listed, possible = self._space.size, self._space.unrestricted.size
        is_sparse = listed is not None and (possible is None or 10 * listed < possible)
        codes = self._space.networks(self._config.sparse_list_up_to if is_sparse else self._config.whole_space_up_to)
        return None if codes is None else Listing(codes, self._space.keys(codes), self(codes))


_KNOWN: WeakKeyDictionary[Space, dict[FeatureConfig, Features]] = WeakKeyDictionary()


def features_of(space: Space, config: FeatureConfig = DEFAULT_FEATURES) -> Features:
    """The space's features, which are made once and kept while it lives."""
    known = _KNOWN.setdefault(space, {})
    if config not in known:
        known[config] = Features(space, config)
    return known[config]
