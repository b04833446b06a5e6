"""Counts and path statistics of a cell's graph. None depends on how its vertices are numbered.

The per-subset path features follow GRAF (Kadlecová et al. 2024).
"""

from collections.abc import Sequence

import numpy as np

from archscout.arrays import Array
from archscout.compiled import jit
from archscout.graphs.form import Graphs
from archscout.spaces import Op

_BUCKETS = 127
"""The most columns for one family of counts. Further ones share columns, which bounds time and memory."""
_LENGTHS = 8
_FAR = 1e6


def structure_blocks(graphs: Graphs, vocabulary: Sequence[Op], kept: Sequence[int]) -> dict[str, Array]:
    """Named (n, columns) blocks. `kept` lists the entries of the vocabulary that can label a vertex."""
    k = len(kept)
    dense = np.zeros(len(vocabulary), np.int64)
    dense[list(kept)] = np.arange(k)
    if k <= 4:
        subsets = (np.arange(1, 2**k)[:, None] >> np.arange(k) & 1).astype(bool)
    else:
        subsets = np.vstack([np.eye(k, dtype=bool), ~np.eye(k, dtype=bool), np.ones((1, k), bool)])
    widths = {
        "strings": min(1 + k + k**2 + k**3, _BUCKETS),
        "ends": min(2 * k + 3 * k**2, _BUCKETS),
        "subsets": 2 + k + 5 * len(subsets),
        "paths": _LENGTHS + 2 + k,
        "parents": _BUCKETS,
        "children": _BUCKETS,
        "roles": 4 * k,
    }
    blocks = {name: np.zeros((len(graphs), width), np.float32) for name, width in widths.items()}
    _describe(graphs.wires, graphs.labels, dense, np.ascontiguousarray(subsets.T, np.float32), *blocks.values())
    for name, block in blocks.items():
        if name != "paths":
            np.sqrt(block, out=block)
    return blocks


@jit
def _describe(
    wires: Array,
    labels: Array,
    dense: Array,
    member: Array,
    strings: Array,
    ends: Array,
    subsets: Array,
    paths: Array,
    parents: Array,
    children: Array,
    roles: Array,
) -> None:
    size, last = labels.shape[1], labels.shape[1] - 1
    k, s = member.shape
    op = np.empty(size, np.int64)
    shortest, most, fewest = (
        np.empty((size, s), np.float32),
        np.empty((size, s), np.float32),
        np.empty((size, s), np.float32),
    )
    by_length, onward = np.empty((size, _LENGTHS)), np.empty(size)
    reaching, length_sum = np.empty(size), np.empty(size)
    for g in range(len(labels)):
        w, count = wires[g], 0
        while count + 1 < last and labels[g, count + 1] >= 0:
            count += 1
            op[count] = dense[labels[g, count]]
        op[0], op[last] = k, k + 1

        strings[g, 0] = w[0, last]
        for a in range(1, count + 1):
            first, final = w[0, a], w[a, last]
            strings[g, (1 + op[a]) % strings.shape[1]] += first * final
            ends[g, op[a] % ends.shape[1]] += first
            ends[g, (k + op[a]) % ends.shape[1]] += final
            roles[g, 4 * op[a] + 2 * (first > 0) + (final > 0)] += 1
            subsets[g, 2 + op[a]] += 1
            for j in range(s):
                subsets[g, 2 + k + j] += first * member[op[a], j]
                subsets[g, 2 + k + s + j] += final * member[op[a], j]
            for b in range(a + 1, count + 1):
                if w[a, b]:
                    pair = op[a] * k + op[b]
                    strings[g, (1 + k + pair) % strings.shape[1]] += first * w[a, b] * w[b, last]
                    ends[g, (2 * k + pair) % ends.shape[1]] += w[a, b]
                    ends[g, (2 * k + k * k + pair) % ends.shape[1]] += first * w[a, b]
                    ends[g, (2 * k + 2 * k * k + pair) % ends.shape[1]] += w[a, b] * w[b, last]
                    if first:
                        for c in range(b + 1, count + 1):
                            column = (1 + k + k * k + pair * k + op[c]) % strings.shape[1]
                            strings[g, column] += first * w[a, b] * w[b, c] * w[c, last]

        for j in range(s):
            shortest[0, j] = most[0, j] = fewest[0, j] = 0
        for j in range(_LENGTHS):
            by_length[0, j] = j == 0
        reaching[0], length_sum[0] = 1, 0
        for step in range(1, count + 2):
            v, inner = step if step <= count else last, step <= count
            for j in range(s):
                shortest[v, j], most[v, j], fewest[v, j] = _FAR, 0, _FAR
            for j in range(_LENGTHS):
                by_length[v, j] = 0
            reaching[v] = length_sum[v] = 0
            neighbourhood = _scatter(op[v] + 1000)
            for u in range(step):
                if w[u, v]:
                    subsets[g, 0] += w[u, v]
                    neighbourhood += w[u, v] * _scatter(op[u])
                    reaching[v] += w[u, v] * reaching[u]
                    length_sum[v] += w[u, v] * (length_sum[u] + inner * reaching[u])
                    for j in range(_LENGTHS):
                        by_length[v, min(j + inner, _LENGTHS - 1)] += w[u, v] * by_length[u, j]
                    for j in range(s):
                        shortest[v, j] = min(shortest[v, j], shortest[u, j])
                        most[v, j] = max(most[v, j], most[u, j])
                        fewest[v, j] = min(fewest[v, j], fewest[u, j])
            parents[g, neighbourhood % _BUCKETS] += 1
            if inner:
                for j in range(s):
                    shortest[v, j] += 1 if member[op[v], j] else _FAR
                    most[v, j] += member[op[v], j]
                    fewest[v, j] += member[op[v], j]
        if not reaching[last]:
            for j in range(s):
                subsets[g, 2 + k + 2 * s + j] = last
            continue
        subsets[g, 1] = count
        for j in range(s):
            subsets[g, 2 + k + 2 * s + j] = min(shortest[last, j], last)
            subsets[g, 2 + k + 3 * s + j] = most[last, j]
            subsets[g, 2 + k + 4 * s + j] = fewest[last, j]

        for j in range(_LENGTHS):
            paths[g, j] = by_length[last, j] / reaching[last]
        paths[g, _LENGTHS], paths[g, _LENGTHS + 1] = np.log(reaching[last]), length_sum[last] / reaching[last]
        for u in range(count, -1, -1):
            onward[u] = w[u, last]
            neighbourhood = _scatter(op[u] + 1000) + w[u, last] * _scatter(op[last])
            for v in range(u + 1, count + 1):
                onward[u] += w[u, v] * onward[v]
                neighbourhood += w[u, v] * _scatter(op[v])
            children[g, neighbourhood % _BUCKETS] += 1
            if u:
                paths[g, _LENGTHS + 2 + op[u]] += reaching[u] * onward[u] / reaching[last]


@jit
def _scatter(label: int) -> int:
    """A fixed pseudo-random number below 2**31, so that sums of them tell multisets of labels apart."""
    return ((label + 17) ** 3 * 2654435761 >> 7) % 2147483647
