"""The user's cheap scores of an architecture, each computed once for a network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from archscout._arrays import Array, Codes
from archscout._imports import resolve
from archscout._typing import Arch
from archscout.errors import FunctionError, OptionError, StudyError, shown, unknown
from archscout.spaces import Space
from archscout.spaces.rules import NamedFunction

BUILT_IN = {"naswot": "archscout.networks.zero_cost:Naswot", "synflow": "archscout.networks.zero_cost:SynFlow"}


class Hint(NamedFunction):
    role = "hint"

    def __call__(self, arch: Arch) -> float:
        value = super().__call__(arch)
        try:
            return np.nan if value is None else float(value)
        except TypeError, ValueError:
            raise FunctionError(f"{self} gave {shown(value)}; expected a number or None") from None


class Hints:
    """A hint is a function, its import path, or the name of a built-in one."""

    def __init__(self, space: Space, functions: Mapping[str, Any] | Sequence[str]) -> None:
        if isinstance(functions, list | tuple) and all(isinstance(name, str) for name in functions):
            functions = {name: name for name in functions}
        if not isinstance(functions, Mapping):
            raise OptionError(f'hints is {shown(functions)}; expected functions by name, as in {{"size": size_of}}')
        self._space, self._hints = space, {name: Hint(function) for name, function in functions.items()}
        for hint in self._hints.values():
            if hint.name not in BUILT_IN and ":" not in hint.name:
                raise OptionError(f"{unknown('hint', hint.name, BUILT_IN)}, or a function, or module:function")
        self._known: dict[int, list[float]] = {}

    def build_with(self, network: Mapping[str, Any] | None) -> None:
        """Give the built-in hints, which score a built network, the options of `build`."""
        for hint in self._hints.values():
            if hint.name not in BUILT_IN:
                continue
            if network is None:
                raise StudyError(
                    f"{hint} builds each network, and none is declared; expected network={{...}} with the options of "
                    "build, or a function that scores your own model"
                )
            hint.function = resolve(BUILT_IN[hint.name])(self._space, **network)
            self._known.clear()

    def spec(self) -> dict[str, dict[str, str]]:
        return {name: hint.spec() for name, hint in self._hints.items()}

    def __call__(self, codes: Codes) -> Array:
        """(n, hints), non-finite values included."""
        keys = self._space.keys(codes).tolist()
        new = {key: row for row, key in enumerate(keys) if key not in self._known}
        # The tidy form makes the value the same whichever way the network was first written.
        for key, arch in zip(new, self._space.decode(self._space.tidy(codes[list(new.values())])), strict=True):
            self._known[key] = [hint(arch) for hint in self._hints.values()]
        return np.array([self._known[key] for key in keys], float).reshape(len(keys), len(self._hints))
