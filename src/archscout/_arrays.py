"""Names for the arrays that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Codes = NDArray[np.float64]
"""(n, width): a batch of architectures, in the terms of their space. NaN marks an unused layer or alternative."""
type Keys = NDArray[np.uint64]
"""(n,): equal for the same network."""
type Mask = NDArray[np.bool_]
type Rng = np.random.Generator


def first_of_each(keys: Keys) -> Array:
    """Where each distinct key first stands, in the order given."""
    return np.sort(np.unique(keys, return_index=True)[1])


def locate(sorted_keys: Keys, keys: Keys) -> Array:
    """Each key's place in `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def chunks(n: int, size: int) -> list[slice]:
    """Slices that cover `n` rows. There is always one, so that an empty batch keeps its shape."""
    return [slice(start, start + size) for start in range(0, max(n, 1), size)]


def mean_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """For each distinct key, in sorted order: where it first stands, and the mean of its values."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, np.bincount(group, values) / np.bincount(group)


def uniform_crossover(first: Codes, second: Codes, share: float, rng: Rng) -> Codes:
    """Each gene from `second` with this probability, or from whichever parent has it."""
    swapped = (rng.random(first.shape) < share) | np.isnan(first)
    return np.where(swapped & ~np.isnan(second), second, first)


def held_out_folds(groups: Array, count: int, rng: Rng) -> list[Mask]:
    """For cross-validation, the rows that each fold holds out. A group stays together, and two rows stay to fit."""
    distinct, group = np.unique(groups, return_inverse=True)
    fold_of_row = rng.permutation(len(distinct))[group] % count
    folds = (fold_of_row == fold for fold in range(count))
    return [held for held in folds if held.any() and (~held).sum() > 1]
