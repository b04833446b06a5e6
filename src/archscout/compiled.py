"""The one way in which loops are compiled: cached on disk, free of the GIL, and announced the first time."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Compile a function with Numba on its first call."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


class _Announcer(event.Listener):
    """Numba signals a compilation only when its cache misses."""

    announced = False

    def on_start(self, signal: Any) -> None:
        if not self.announced and signal.data["dispatcher"].py_func.__module__.startswith("archscout."):
            self.announced = True
            print("archscout is compiling its inner loops; later runs reuse them.", file=sys.stderr)

    def on_end(self, signal: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
