"""Objectives and limits that can be computed from an architecture, without training it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from archscout.errors import ArchscoutError, SpaceError
from archscout.spaces import Space
from archscout.spaces.parts import CellPart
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
        self.space = space.where(self.within_limits) if self._limits else space
        """The space that strategies search."""

    def _can_be_built(self) -> bool:
        codes = self._declared.sample(64, np.random.default_rng(0))
        if not self._network and not any(isinstance(part, CellPart) for part in self._declared.parts(codes)):
            return False
        try:
            for arch in self._declared.decode(codes):
                self.of(arch)
        except ArchscoutError:
            if self._network:
                raise
            return False
        return True

    def of(self, arch: Any) -> dict[str, int]:
        if not self.names:
            return {}
        from archscout.networks import cost

        counted = cost(self._declared, arch, **self._network)
        return {name: getattr(counted, name) for name in self.names}

    def within_limits(self, arch: Any) -> bool:
        costs = self.of(arch) if self._limits else {}
        return all(costs[name] <= bound for name, bound in self._limits.items())

    def require_one_within_limits(self) -> None:
        self._declared.sample(1, np.random.default_rng(0))
        try:
            self.space.sample(1, np.random.default_rng(0))
        except SpaceError:
            raise SpaceError(f"no architecture tried meets the limits {self._limits}; expected higher ones") from None
