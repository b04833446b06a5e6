"""The one form that every cell lowers to, and the pruning that produces it."""

from dataclasses import dataclass

import numpy as np

from archscout._arrays import Array, Mask
from archscout._jit import jit

ABSENT, INPUT, OUTPUT = -1, -2, -3
"""Labels of vertices that carry no operation."""
REAL, WIRE, CUT = 0, 1, 2
"""What an operation does to the graph: stays a vertex, dissolves into wires, or blocks the signal."""


@dataclass(frozen=True)
class Graphs:
    """Pruned graphs. Vertex 0 is the input and the last is the output; live vertices come before absent ones."""

    wires: Array
    """(n, V, V) uint16, strictly upper triangular: how many times vertex i is added into vertex j."""
    labels: Array
    """(n, V) int16: an index into the cell's vocabulary, or ABSENT, INPUT or OUTPUT."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Array) -> Graphs:
        return Graphs(self.wires[rows], self.labels[rows])

    @property
    def connected(self) -> Mask:
        """Whether the input reaches the output."""
        return np.asarray(self.wires[:, 0].any(axis=1))


def prune(wires: Array, labels: Array, roles: Array) -> tuple[Graphs, Mask]:
    """Lower raw graphs in place. Also returns which of the raw vertices lie on a path from input to output."""
    live = np.zeros(labels.shape, np.bool_)
    _prune(wires, labels, roles, live)
    return Graphs(wires, labels), live


@jit
def _prune(wires: Array, labels: Array, roles: Array, live: Array) -> None:
    last = labels.shape[1] - 1
    fed = np.zeros(last + 1, np.bool_)
    kept = np.empty(last + 1, np.int64)
    for g in range(len(labels)):
        fed[0] = True
        for v in range(1, last + 1):
            total = 0
            for u in range(v):
                total += wires[g, u, v] * fed[u]
            fed[v] = total > 0 and (v == last or roles[labels[g, v]] != CUT)
        live[g, last] = fed[last]
        for u in range(last - 1, -1, -1):
            total = 0
            for v in range(u + 1, last + 1):
                total += wires[g, u, v] * live[g, v]
            live[g, u] = total > 0 and fed[u]

        kept[0], count = 0, 1
        for v in range(1, last):
            if live[g, v] and roles[labels[g, v]] == REAL:
                kept[count] = v
                count += 1
            elif live[g, v]:
                for u in range(v):
                    if wires[g, u, v]:
                        for w in range(v + 1, last + 1):
                            wires[g, u, w] += wires[g, u, v] * wires[g, v, w]
        if count < last:
            for i in range(last):
                for j in range(i + 1, last):
                    wires[g, i, j] = wires[g, kept[i], kept[j]] if j < count else 0
                wires[g, i, last] = wires[g, kept[i], last] if i < count else 0
                labels[g, i] = labels[g, kept[i]] if i < count else ABSENT
        labels[g, 0], labels[g, last] = INPUT, OUTPUT


@jit
def topological_orders(adjacency: Array, rank: Array) -> Array:
    """(n, V) vertices of each (V, V) graph, parents first and ties by least `rank`. A cycle leaves -1 at the end."""
    n, size = rank.shape
    orders = np.full((n, size), -1, np.int64)
    waiting = np.empty(size, np.int64)
    for g in range(n):
        for v in range(size):
            waiting[v] = 0
            for u in range(size):
                waiting[v] += adjacency[g, u, v]
        for step in range(size):
            pick = -1
            for v in range(size):
                if waiting[v] == 0 and (pick < 0 or rank[g, v] < rank[g, pick]):
                    pick = v
            if pick < 0:
                break
            orders[g, step], waiting[pick] = pick, -1
            for v in range(size):
                waiting[v] -= adjacency[g, pick, v]
    return orders
