"""Moschitti's Partial Tree Kernel between the trees that acyclic graphs unroll into, as S2i uses it.

A graph's tree has a node for every path from the input (S2i's Algorithm 1), so it can be exponentially large. It is
never built: Delta depends only on the two graph vertices, and a vertex stands in the tree once per path to it.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import joblib
import numpy as np

from archscout._arrays import Array, chunks
from archscout._jit import jit

SOFT_MATCH = 0.75
"""The factor on Delta for two operations of one type that differ in their detail (Eq. 13)."""
_ROWS_PER_TASK, _COLUMNS_PER_TASK = 4096, 32
type _Arrays = tuple[Array, ...]


@dataclass(frozen=True)
class Forest:
    """The trees of a batch of graphs, each still folded. Vertex 0 is the root, and children come after parents."""

    types: Array
    """(n, V) int64. Only vertices of one type match; -1 pads."""
    details: Array
    """(n, V) int64: what tells two operations of one type apart, such as the kernel size."""
    copies: Array
    """(n, V) float64: how many nodes of the tree count as roots of fragments for each vertex."""
    starts: Array
    """(n, V + 1) int64: where each vertex's children start in `children`."""
    children: Array
    """int64: vertices, in the order of the tree. One that is wired twice is listed twice."""

    def __len__(self) -> int:
        return len(self.types)

    def __getitem__(self, rows: slice) -> Forest:
        return Forest(self.types[rows], self.details[rows], self.copies[rows], self.starts[rows], self.children)

    @property
    def arrays(self) -> _Arrays:
        return self.types, self.details, self.copies, self.starts, self.children


def unroll(wires: Array, types: Array, details: Array, *, sort: bool = True) -> Forest:
    """The forest of (n, V, V) upper triangular wire counts. Unless `sort`, children keep the order of their numbers.

    Sorted children are ordered by type, detail and then their own children, so numbering has no effect.
    """
    types, details = np.ascontiguousarray(types, np.int64), np.ascontiguousarray(details, np.int64)
    children = np.empty(int(wires.sum(dtype=np.int64)), np.int64)
    copies, starts = _unroll(np.ascontiguousarray(wires, np.uint16), types, details, children, sort)
    return Forest(types, details, copies, starts, children)


def chains(types: Array, details: Array) -> Forest:
    """The forest in which each vertex has the next as its only child. Padding must come last."""
    n, size = types.shape
    linked = types[:, 1:] >= 0
    counts = np.column_stack([np.zeros(n, bool), linked, np.zeros(n, bool)])
    starts = counts.cumsum().reshape(n, size + 1)
    types, details = np.ascontiguousarray(types, np.int64), np.ascontiguousarray(details, np.int64)
    return Forest(types, details, (types >= 0).astype(float), starts, np.nonzero(linked)[1] + 1)


def log_kernel(first: Forest, second: Forest, lam: float, mu: float) -> Array:
    """(len(first), len(second)) logs of the kernel, whose own values overflow on dense graphs of a dozen vertices."""
    result = np.empty((len(first), len(second)))

    def fill(task: tuple[slice, slice]) -> None:
        some, others = first[task[0]], second[task[1]]
        # Meeting the vertices of one type in order of their degree keeps the inner loops' branches predictable.
        order = np.lexsort([np.diff(others.starts).ravel(), others.types.ravel()])
        rivals = np.column_stack(np.unravel_index(order, others.types.shape))
        spans = np.searchsorted(others.types.ravel()[order], [some.types, some.types + 1])
        result[task] = _run(some, others, rivals, spans, False, lam, mu)

    tasks = list(product(chunks(len(first), _ROWS_PER_TASK), chunks(len(second), _COLUMNS_PER_TASK)))
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(fill, tasks) if len(tasks) > 1 else map(fill, tasks))
    return result


def log_self_kernel(forest: Forest, lam: float, mu: float) -> Array:
    """(n,) the log of each tree's kernel with itself."""
    n, size = forest.types.shape
    rivals = np.column_stack([np.zeros(size, int), np.arange(size)])
    spans = np.stack([np.zeros((n, size), int), np.full((n, size), size)])
    return _run(forest, forest, rivals, spans, True, lam, mu)[:, 0]


def _run(first: Forest, second: Forest, rivals: Array, spans: Array, paired: bool, lam: float, mu: float) -> Array:
    result = np.empty((len(first), 1 if paired else len(second)))
    arguments = first.arrays, second.arrays, np.ascontiguousarray(rivals), spans, paired, float(lam), float(mu), result
    _kernels(*arguments, np.arange(len(first)), None)
    with np.errstate(divide="ignore"):
        np.log(result, out=result)
    # Plain arithmetic is many times faster, so logs are only for the trees that overflow it.
    if len(overflowed := np.flatnonzero(~(result < np.inf).all(axis=1))):
        _kernels(*arguments, overflowed, True)
    return result


def similarity(first: Forest, second: Forest, lam: float, mu: float) -> Array:
    """The normalised kernel, from 0 to 1."""
    own, other = log_self_kernel(first, lam, mu), log_self_kernel(second, lam, mu)
    # The logs of very dense graphs are so large that rounding alone can take their difference above 0.
    return np.exp(np.minimum(log_kernel(first, second, lam, mu) - (own[:, None] + other) / 2, 0))


@jit
def _unroll(wires: Array, types: Array, details: Array, children: Array, sort: bool) -> tuple[Array, Array]:
    n, size = types.shape
    copies, starts = np.zeros((n, size)), np.empty((n, size + 1), np.int64)
    order = np.zeros((size, size), np.int64)  # The sign of the comparison of two vertices' subtrees.
    end = 0
    for g in range(n):
        copies[g, 0] = 1
        for u in range(size):
            starts[g, u] = end
            for v in range(u + 1, size):
                copies[g, v] += wires[g, u, v] * copies[g, u]
                for _ in range(wires[g, u, v]):
                    children[end] = v
                    end += 1
        starts[g, size] = end
        for u in range(size - 1 if sort else -1, -1, -1):
            first, count = starts[g, u], starts[g, u + 1] - starts[g, u]
            for i in range(first + 1, first + count):
                while i > first and order[children[i - 1], children[i]] > 0:
                    children[i - 1], children[i] = children[i], children[i - 1]
                    i -= 1
            for v in range(u + 1, size):
                sign = np.sign(types[g, u] - types[g, v]) or np.sign(details[g, u] - details[g, v])
                others = starts[g, v + 1] - starts[g, v]
                for k in range(min(count, others)):
                    sign = sign or order[children[first + k], children[starts[g, v] + k]]
                order[u, v] = sign or np.sign(count - others)
                order[v, u] = -order[u, v]
    return copies, starts


@jit
def _plus(x: float, y: float, logs: bool | None) -> float:
    return x + y if logs is None else np.logaddexp(x, y)


@jit
def _times(x: float, y: float, logs: bool | None) -> float:
    return x * y if logs is None else x + y


@jit
def _lift(x: float, logs: bool | None) -> float:
    return x if logs is None else np.log(x)


@jit
def _kernels(
    first: _Arrays,
    second: _Arrays,
    rivals: Array,
    spans: Array,
    paired: bool,
    lam: float,
    mu: float,
    result: Array,
    rows: Array,
    logs: bool | None,
) -> None:
    """For each a of `rows`, fill `result[a, b]`; or if `paired`, `result[a, 0]` with the kernel for b = a.

    `rivals` lists the (column of `result`, vertex) of `second`. Vertex u of tree a meets those from `spans[0, a, u]`
    up to `spans[1, a, u]`, which include all of its type. Unsigned indices spare Numba its checks for negative ones,
    and `logs` is None or True so that it compiles each arithmetic apart.
    """
    types1, details1, copies1, starts1, children1 = first
    types2, details2, copies2, starts2, children2 = second
    columns, size = result.shape[1], types2.shape[1]
    delta, above = np.empty((types1.shape[1], columns * size)), np.empty(len(children2))
    zero, one, gap = _lift(0.0, logs), _lift(1.0, logs), _lift(lam, logs)
    same, similar = _lift(mu, logs), _lift(mu * SOFT_MATCH, logs)
    for a in rows:
        result[a] = zero
        delta[:] = zero
        for u in range(types1.shape[1] - 1, -1, -1):
            for rival in range(spans[0, a, u], spans[1, a, u] if types1[a, u] >= 0 else 0):
                column, v = np.uint64(rivals[rival, 0]), np.uint64(rivals[rival, 1])
                b, offset = np.uint64(a) if paired else column, column * np.uint64(size)
                if types1[a, u] != types2[b, v]:
                    continue
                # Eqs. 9 and 12, summed over all lengths p at once. `ending` counts the pairs of child sequences
                # that end in children i and j, and `above` is the previous row of their decayed prefix sums.
                inner, start, end = _times(gap, gap, logs), starts2[b, v], starts2[b, v + np.uint64(1)]
                for i in range(starts1[a, u], starts1[a, u + 1]):
                    child, diagonal, left = np.uint64(children1[i]), zero, zero
                    for j in range(np.uint64(start), np.uint64(end)):
                        match = delta[child, offset + np.uint64(children2[j])]
                        ending = _times(match, _plus(one, diagonal, logs), logs)
                        inner = _plus(inner, ending, logs)
                        left = _plus(ending, _times(gap, left, logs), logs)
                        diagonal = above[j] if i > starts1[a, u] else zero
                        above[j] = _plus(left, _times(gap, diagonal, logs), logs)
                value = _times(same if details1[a, u] == details2[b, v] else similar, inner, logs)
                delta[u, offset + v] = value
                weight = _lift(copies1[a, u] * copies2[b, v], logs)
                result[a, column] = _plus(result[a, column], _times(weight, value, logs), logs)
