"""The one way in which loops are compiled: cached on disk if possible, free of the GIL, and announced once."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile a function with Numba on its first call."""
    compiler = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(F, compiler(cache=_may_cache())(function))
    except RuntimeError:  # Numba found no folder that it can write to.
        return cast(F, compiler(cache=False)(function))


def _may_cache() -> bool:
    """For a user with no home at all, Numba's last resort would make a folder named ~ in the working folder."""
    has_home = os.path.expanduser("~") != "~"  # noqa: PTH111
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return has_home or bool(chosen) or os.access(Path(__file__).parent, os.W_OK)


class _Announcer(event.Listener):
    """Numba signals a compilation only when its cache misses."""

    announced = False

    def on_start(self, signal: Any) -> None:
        dispatcher = signal.data["dispatcher"]
        if not self.announced and dispatcher.py_func.__module__.startswith("archscout."):
            self.announced = True
            uncached = "to keep them for later runs, set NUMBA_CACHE_DIR to a writable folder"
            outlook = "later runs reuse them" if dispatcher.stats.cache_path else uncached
            print(f"archscout is compiling its inner loops; {outlook}.", file=sys.stderr)

    def on_end(self, signal: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
