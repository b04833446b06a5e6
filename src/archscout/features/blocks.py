"""Every space's features, as standardised blocks of columns."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary, proxy

import numpy as np

from archscout.arrays import Array, Codes, chunks
from archscout.features.structure import structure_blocks
from archscout.spaces import Space
from archscout.spaces.parts import CellPart, ChainPart, Part, Variable

_SAMPLE = 2000


def _variable(part: Variable) -> Array:
    if part.ordered:
        return np.where(part.active, part.value, 0.5)[..., None].astype(np.float32)
    return ((part.value[..., None] == np.arange(len(part.levels))) & part.active[..., None]).astype(np.float32)


def _chain(part: ChainPart) -> Iterator[tuple[str, Array]]:
    n = len(part.depth)
    yield "depth", (part.depth * part.active)[:, None].astype(np.float32)
    for f in part.fields:
        x = _variable(f) * f.active[..., None]
        yield f"{f.name}:position", x.reshape(n, -1)
        yield f"{f.name}:counts", x.sum(1) if f.ordered else np.sqrt(x.sum(1))
        yield f"{f.name}:running", np.sqrt(np.maximum(x.cumsum(1), 0)).reshape(n, -1)
        if not f.ordered:
            yield f"{f.name}:pairs", np.sqrt(x[:, :-1].transpose(0, 2, 1) @ x[:, 1:]).reshape(n, -1)


def _blocks(part: Part) -> Iterator[tuple[str, Array]]:
    if isinstance(part, CellPart):
        for name, block in structure_blocks(part).items():
            yield name, block * part.active[:, None]
    elif isinstance(part, ChainPart):
        yield from _chain(part)
    else:
        yield "", _variable(part)


class Features:
    def __init__(self, space: Space) -> None:
        self._space = proxy(space)
        raw = self._raw(space.sample(_SAMPLE, np.random.default_rng(0)))
        self._columns, self._centre, self._scale = [], [], []
        for block in raw:
            sd = block.std(axis=0)
            columns = np.flatnonzero(sd > 1e-5)
            self._columns.append(columns)
            self._centre.append(block.mean(axis=0)[columns])
            self._scale.append((sd[columns] * sd[columns].sum()) ** -0.5)
        self.widths = np.array([len(columns) for columns in self._columns if len(columns)], int)

    def _raw(self, codes: Codes) -> list[Array]:
        return [block for part in self._space.parts(codes) for _, block in _blocks(part)]

    def __call__(self, codes: Codes) -> Array:
        def chunk(codes: Codes) -> Array:
            blocks = zip(self._raw(codes), self._columns, self._centre, self._scale, strict=True)
            return np.hstack([(block[:, columns] - centre) * scale for block, columns, centre, scale in blocks])

        return np.vstack([chunk(codes[rows]) for rows in chunks(len(codes), 2048)])


_KNOWN: WeakKeyDictionary[Space, Features] = WeakKeyDictionary()


def features_of(space: Space) -> Features:
    """The space's features: call the result with codes for an (n, columns) float32 array."""
    if space not in _KNOWN:
        _KNOWN[space] = Features(space)
    return _KNOWN[space]
