"""Cues: what can be guessed of a network's score and of its size before any training."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from archscout._arrays import Array
from archscout.features import roles
from archscout.spaces.parts import CellPart, ChainPart, Variable

SIZES = roles.SIZES | {"cell-weights", "cell-vertices"}
LEARNED = (*roles.ROLES, "cell-weights", "cell-shortcut", "cell-few-pools")
"""The cues that have a strength in the priors."""

_CELL_WORTH, _FIELD_WORTH = 6, 3
"""How many lone parameters a cell counts for, and how many one parameter of all a chain's layers."""
_USUAL_PARAMETERS = 6
"""In a space of more parameters than this, each explains less of the score."""
_SLIGHT = 0.1
"""Preferences that differ by less than this count for less, as in a range whose values are all usual."""
_END = 0.4
"""The share of a range that counts as an end. Most of the weight lies on its outer half."""


class Cue(NamedTuple):
    """A number for each network that is expected to be higher for the better ones."""

    role: str
    values: Array
    weight: float


def worth(part: Variable | CellPart | ChainPart) -> int:
    """How many lone parameters the part counts for."""
    if isinstance(part, ChainPart):
        return 1 + _FIELD_WORTH * len(part.fields)
    return _CELL_WORTH if isinstance(part, CellPart) else 1


def _clarity(preferences: Array) -> float:
    return float(preferences.std() / np.hypot(preferences.std(), _SLIGHT))


class VariableCues:
    """The cues of one variable, lone or in a chain's layers. A stated usual value replaces what its role prefers."""

    def __init__(self, variable: Variable, in_chain: bool) -> None:
        by_role, stated = roles.expectation(variable, in_chain), roles.stated(variable)
        self.role = by_role.role
        self.reach = _clarity(by_role.preferences) if by_role.role not in ("choice", "number") else 1.0
        """From 0 to 1: how far its values reach past the usual ones, and so how far its role's importance holds."""
        self._weight = _FIELD_WORTH**0.5 if in_chain else 1.0
        self._expectations = [by_role]
        if stated:
            self._expectations = [stated]
            if self.role in SIZES:
                self._expectations.append(roles.Expectation("stated-size", by_role.preferences))

    def at_poor_end(self, variable: Variable) -> Array:
        """From 0 to 1 at an end of an ordered variable, unless its best values are expected there."""
        preferences = self._expectations[0].preferences
        depth = 1 - np.stack([variable.value, 1 - variable.value]) / _END
        return (preferences[[0, -1]] < preferences.max()) @ np.square(np.maximum(depth, 0)) * variable.active

    def __call__(self, variable: Variable) -> list[Cue]:
        cues = []
        for expectation in self._expectations:
            preferences = expectation.preferences
            values = (expectation.at(variable) - preferences.mean()) * variable.active
            if values.ndim == 2:
                values = values.sum(axis=1) / np.maximum(variable.active.sum(axis=1), 1)
            cues.append(Cue(expectation.role, values, self._weight * _clarity(preferences)))
        return cues


def cell_cues(cell: CellPart, shape: Array) -> list[Cue]:
    """From the cell's block of that name. Of opaque operations only the number is known, which tells of its cost."""
    ops = [cell.vocabulary[label] for label in cell.vertex_ops]
    counts, weight = shape[:, 4:], _CELL_WORTH**0.5
    cues = [Cue("cell-vertices", np.square(counts).sum(axis=1), weight)]
    if any(op.capacity for op in ops):
        pools = counts[:, [op.kind.endswith("pool") for op in ops]].sum(axis=1)
        cues.append(Cue("cell-weights", shape[:, 0], weight))
        cues.append(Cue("cell-shortcut", shape[:, 1], weight))
        cues.append(Cue("cell-few-pools", -pools, weight))
    return cues


class Guesses:
    """Sums a space's cues into its size and its promise. `sample` has the cues of random networks.

    Attributes:
        roles: The role of each cue.
        odds_scale: What turns the promise into the log odds of being among the best networks.
        odds_spread: The standard deviation of those log odds. It is 0 where nothing is known.
        knows_sizes: Whether the size varies.
    """

    def __init__(self, sample: Sequence[Cue], parameters: int, strength: Mapping[str, float]) -> None:
        self.roles = [cue.role for cue in sample]
        values = np.column_stack([cue.values for cue in sample]).astype(float)
        spread = values.std(axis=0)
        self._centre = values.mean(axis=0)
        self._scale = np.array([cue.weight for cue in sample]) / np.where(spread > 1e-5, spread, np.inf)
        self._scale *= min(_USUAL_PARAMETERS / parameters, 1) ** 0.5

        of_size = np.array([role in SIZES or role == "stated-size" for role in self.roles], float)
        of_promise = np.array([strength.get(role, 0.0) for role in self.roles])
        size_spread, self.odds_spread = (self.scaled(sample) @ np.column_stack([of_size, of_promise])).std(axis=0)
        self.knows_sizes = bool(size_spread > 1e-5)
        self.odds_scale = max(float(self.odds_spread), 1.0)
        self._weights = np.column_stack([of_size / max(size_spread, 1e-5), of_promise / self.odds_scale])

    def scaled(self, cues: Sequence[Cue]) -> Array:
        """(n, cues), in the units that the strengths apply to."""
        return (np.column_stack([cue.values for cue in cues]) - self._centre) * self._scale

    def __call__(self, cues: Sequence[Cue]) -> Array:
        """(n, 2): the size and the promise. Both are centred, and have a standard deviation of at most 1."""
        return self.scaled(cues) @ self._weights
