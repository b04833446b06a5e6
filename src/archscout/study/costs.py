"""Objectives and limits that can be computed from an architecture, without training it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from archscout.arrays import Rng
from archscout.errors import ArchscoutError, SpaceError
from archscout.spaces import Space
from archscout.spaces.parts import CellPart
from archscout.study.goal import Goal

COMPUTABLE = ("params", "macs")
_COUNTED = 8_000
_DESCENTS, _STEPS, _PATIENCE = 32, 200, 25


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
        rng = np.random.default_rng(0)
        self._declared.sample(1, rng)
        if not self._limits:
            return
        smallest, settled = self._smallest(rng)
        fits = self.within_limits(smallest)
        if fits or not settled:
            with suppress(SpaceError):
                self.space.sample(1, np.random.default_rng(0))
                return
        found = " and ".join(f"{self.of(smallest)[name]:,} {name}" for name in self._limits)
        raise SpaceError(
            f"{'hardly any' if fits else 'no'} architecture tried meets the limits {self._limits}: the smallest has "
            f"{found}; expected higher limits, or a space of smaller networks"
        )

    def _smallest(self, rng: Rng) -> tuple[Any, bool]:
        """The first architecture found within the limits, or else the nearest; and whether the descent came to rest.

        Descending takes hundreds of counts to show that a cap is out of reach, where sampling takes tens of thousands.
        """

        def excess(arch: Any) -> float:
            costs = self.of(arch)
            return max((costs[name] - bound) / max(bound, 1) for name, bound in self._limits.items())

        space, stalled = self._declared, 0
        if (listing := space.networks(_COUNTED)) is not None:
            archs = space.decode(listing)
            return next(filter(self.within_limits, archs), None) or min(archs, key=excess), True
        codes = space.sample(_DESCENTS, rng)
        excesses = np.array([excess(arch) for arch in space.decode(codes)])
        for _ in range(_STEPS):
            if excesses.min() <= 0 or stalled == _PATIENCE:
                break
            children = space.mutate(codes, rng)
            theirs = np.array([excess(arch) for arch in space.decode(children)])
            stalled = 0 if theirs.min() < excesses.min() else stalled + 1
            codes, excesses = np.where((theirs <= excesses)[:, None], children, codes), np.minimum(theirs, excesses)
        return space.decode(codes[[excesses.argmin()]])[0], stalled == _PATIENCE
