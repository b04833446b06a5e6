"""Moschitti's Partial Tree Kernel between the trees that acyclic graphs unroll into, as S2i uses it.

A graph's tree has a node for every path from the input (S2i's Algorithm 1), so it can be exponentially large. It is
never built: Delta depends only on the two graph vertices, and a vertex stands in the tree once per path to it.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np

from archscout.arrays import Array, chunks
from archscout.compiled import jit

SOFT_MATCH = 0.75
"""The factor on Delta for two operations of one type that differ in their detail (Eq. 13)."""
_PAIRS_PER_TASK = 100_000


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

    @property
    def arrays(self) -> tuple[Array, ...]:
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
    columns = np.arange(len(second))

    def block(rows: slice) -> Array:
        index = np.arange(len(first))[rows]
        pairs = index.repeat(len(columns)), np.tile(columns, len(index))
        logs = _log_kernels(first.arrays, second.arrays, *pairs, float(lam), float(mu))
        return logs.reshape(len(index), len(columns))

    tasks = chunks(len(first), max(1, _PAIRS_PER_TASK // max(len(second), 1)))
    if len(tasks) == 1:
        return block(tasks[0])
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        return np.vstack(list(pool.map(block, tasks)))


def log_self_kernel(forest: Forest, lam: float, mu: float) -> Array:
    """(n,) the log of each tree's kernel with itself."""
    index = np.arange(len(forest))
    return _log_kernels(forest.arrays, forest.arrays, index, index, float(lam), float(mu))


def similarity(first: Forest, second: Forest, lam: float, mu: float) -> Array:
    """The normalised kernel, from 0 to 1."""
    own, other = log_self_kernel(first, lam, mu), log_self_kernel(second, lam, mu)
    return np.exp(log_kernel(first, second, lam, mu) - (own[:, None] + other) / 2)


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
def _plus(x: float, y: float, logs: bool) -> float:
    return np.logaddexp(x, y) if logs else x + y


@jit
def _times(x: float, y: float, logs: bool) -> float:
    return x + y if logs else x * y


@jit
def _lift(x: float, logs: bool) -> float:
    return np.log(x) if logs else x


@jit
def _log_kernels(
    first: tuple[Array, ...], second: tuple[Array, ...], rows: Array, columns: Array, lam: float, mu: float
) -> Array:
    types1, details1, copies1, starts1, children1 = first
    types2, details2, copies2, starts2, children2 = second
    delta = np.empty((types1.shape[1], types2.shape[1]))
    above = np.empty(len(children2) + 1)
    result = np.empty(len(rows))
    for pair in range(len(rows)):
        a, b = rows[pair], columns[pair]
        # Plain arithmetic is several times faster, so logs are only for the pairs that overflow it.
        for logs in (False, True):
            zero, one, gap = _lift(0.0, logs), _lift(1.0, logs), _lift(lam, logs)
            same, similar, total = _lift(mu, logs), _lift(mu * SOFT_MATCH, logs), zero
            for u in range(types1.shape[1] - 1, -1, -1):
                if types1[a, u] < 0:
                    continue
                for v in range(types2.shape[1] - 1, -1, -1):
                    if types1[a, u] != types2[b, v]:
                        delta[u, v] = zero
                        continue
                    # Eqs. 9 and 12, summed over all lengths p at once. `ending` counts the pairs of child sequences
                    # that end in children i and j, and `above` is the previous row of their decayed prefix sums.
                    inner, start, count = _times(gap, gap, logs), starts2[b, v], starts2[b, v + 1] - starts2[b, v]
                    for j in range(count):
                        above[j] = zero
                    for i in range(starts1[a, u], starts1[a, u + 1]):
                        diagonal = left = zero
                        for j in range(count):
                            match = delta[children1[i], children2[start + j]]
                            ending = _times(match, _plus(one, diagonal, logs), logs)
                            inner = _plus(inner, ending, logs)
                            left = _plus(ending, _times(gap, left, logs), logs)
                            diagonal = above[j]
                            above[j] = _plus(left, _times(gap, diagonal, logs), logs)
                    delta[u, v] = _times(same if details1[a, u] == details2[b, v] else similar, inner, logs)
                    weight = _lift(copies1[a, u] * copies2[b, v], logs)
                    total = _plus(total, _times(weight, delta[u, v], logs), logs)
            if logs or np.isfinite(total):
                result[pair] = total if logs else np.log(total)
                break
    return result
