"""Objectives and limits that can be computed from an architecture, without training it."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from archscout.errors import ArchscoutError, LostFunction, SpaceError
from archscout.spaces import Space
from archscout.spaces.parts import CellPart
from archscout.study.caps import OutOfReach, capped
from archscout.study.goal import Goal

COMPUTABLE = ("params", "macs")


class ComputedCosts:
    """They are computed for a cell that can be built, or wherever `network` says how to build.

    Otherwise `params` and `macs` are ordinary metrics for the training to report: a chain of widths could be any
    network of the user's own.
    """

    def __init__(self, space: Space, goal: Goal, network: Mapping[str, Any]) -> None:
        self._declared, self._network = space, network
        self.names = [name for name in COMPUTABLE if name in goal.objectives or name in goal.limits]
        if self.names and not self._can_be_built():
            self.names = []
        self._limits = {name: bound for name, bound in goal.limits.items() if name in self.names}
        self.measured_limits = {name: bound for name, bound in goal.limits.items() if name not in self.names}

    def _can_be_built(self) -> bool:
        space = self._declared
        if not self._network and not any(isinstance(p, CellPart) for p in space.parts(np.zeros((0, space.width)))):
            return False
        try:
            archs = space.decode(space.sample(64, np.random.default_rng(0)))
        except LostFunction:
            return True  # Nothing can be proposed, but results can still be told.
        try:
            for arch in archs:
                self._count(arch)
        except ArchscoutError:
            if self._network:
                raise
            return False
        return True

    def _count(self, arch: Any) -> dict[str, int]:
        from archscout.networks import cost

        counted = cost(self._declared, arch, **self._network)
        return {name: getattr(counted, name) for name in self.names}

    def of(self, arch: Any) -> dict[str, int]:
        """Nothing for the odd one that cannot be built, such as a disconnected cell."""
        try:
            return self._count(arch) if self.names else {}
        except ArchscoutError:
            return {}

    def _excess(self, arch: Any) -> float:
        costs = self.of(arch)
        return max((costs.get(name, math.inf) - bound) / max(bound, 1) for name, bound in self._limits.items())

    def within_limits(self, arch: Any) -> bool:
        return not self._limits or self._excess(arch) <= 0

    @cached_property
    def space(self) -> Space:
        """The space that strategies search."""
        try:
            return capped(self._declared, self._excess) if self._limits else self._declared
        except OutOfReach as error:
            least = " and ".join(f"{count:,} {name}" for name, count in self.of(error.nearest).items())
            raise SpaceError(
                f"no architecture tried meets the limits {self._limits}: the smallest has {least}; expected higher ones"
            ) from None

    def require_one_within_limits(self) -> None:
        self._declared.sample(1, np.random.default_rng(0))
        _ = self.space
