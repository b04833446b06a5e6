"""The training, packed for a fresh process. A script's or notebook's code goes by value, so none of it is run again."""

import io
import mmap
import os
import pickle
import site
import sys
from collections.abc import Callable
from multiprocessing import reduction, spawn
from operator import methodcaller
from pathlib import Path
from types import FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from archscout._registered import OPERATIONS
from archscout.errors import TrainingError
from archscout.runners._process.annotations import AnnotationPickler
from archscout.runners._process.relocation import is_relocated, relocated
from archscout.runners.messages import Train

PACKAGE_ROOT = str(Path(__file__).parents[3])
"""Where a fresh process finds archscout, before it has the run's `sys.path`."""


class _Pickler(AnnotationPickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.from_main: dict[str, Any] = {}
        self.by_value: list[ModuleType] = []
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, obj: Any) -> Any:
        module = sys.modules.get(obj.__module__) if isinstance(obj, type | FunctionType) else None
        if module is not None:
            name = obj.__module__
            if name == "__main__" and obj is vars(module).get(obj.__name__, ...):
                self.from_main[obj.__name__] = obj
            if name not in self._seen:
                self._seen.add(name)
                if getattr(module, "__file__", None) and not _can_be_found(name.partition(".")[0]):
                    cloudpickle.register_pickle_by_value(module)
                    self.by_value.append(module)
        return super().reducer_override(obj)


def _can_be_found(package: str) -> bool:
    """False for a module that was loaded from a path of its own."""
    return any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def serialize(train: Train) -> bytes:
    stream = io.BytesIO()
    pickle.dump((sys.path, sys.argv), stream)
    pickler = _Pickler(stream)
    try:
        pickler.dump((train, OPERATIONS))
        pickler.dump(dict(pickler.from_main))
    except Exception as error:
        raise TrainingError(
            f"the training function cannot be sent to a worker ({error}); expected it to open its files, locks and "
            "connections itself, and not to use the study"
        ) from error
    finally:
        for module in pickler.by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


def deserialize(descriptor: int) -> Train:
    """The inverse of `serialize`, from an open file. It is the run's own, and so is safe to unpickle."""
    _pass_on_when_spawning(descriptor)
    return _load(descriptor, with_paths=True)


def _load(descriptor: int, with_paths: bool) -> Train:
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as stream:
        paths, arguments = pickle.load(stream)
        if with_paths:
            sys.path[:] = _search_path(paths)
            sys.argv[:] = arguments
        unpickler = pickle.Unpickler(stream)
        train, operations = unpickler.load()
        # Where pickle looks for the script's classes and functions, when the training saves a model or starts a pool.
        vars(sys.modules["__main__"]).update(unpickler.load())
    OPERATIONS.update(operations)
    return train


def _search_path(of_the_run: list[str]) -> list[str]:
    """Another machine has packages in places of its own, and the run's places may hold older code there."""
    copies = [copy for path in of_the_run if (copy := relocated(path)) != path]
    places = [*copies, *sys.path, *of_the_run] if is_relocated() else [*of_the_run, *sys.path]
    return list(dict.fromkeys(places))


class _Call:
    """Unpickling it makes the call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


def _pass_on_when_spawning(descriptor: int) -> None:
    """Give the training to the processes that `multiprocessing` starts afresh, such as those of a data loader.

    They would look for the script's classes by running it again, which a notebook, or a script without a main guard,
    does not allow. `multiprocessing` has no hook for this, so the calls go with what it sends them first.
    """
    prepare = spawn.get_preparation_data

    def prepare_with_training(name: str) -> dict[str, Any]:
        calls = [_Call(site.addsitedir, PACKAGE_ROOT), _Call(_load_on_demand, _Inherited(descriptor))]
        return prepare(name) | {"archscout": calls}

    spawn.get_preparation_data = prepare_with_training


class _Inherited:
    """A descriptor can be passed on only while the new process's data is being pickled."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __reduce__(self) -> Any:
        return methodcaller("detach"), (reduction.DupFd(self._descriptor),)


def _load_on_demand(descriptor: int) -> None:
    """The training may hold a data set, so a process that needs nothing of the script does not load it."""
    os.set_inheritable(descriptor, False)
    _pass_on_when_spawning(descriptor)
    main = sys.modules["__main__"]

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        del vars(main)["__getattr__"]
        _load(descriptor, with_paths=False)
        return getattr(main, name)

    vars(main)["__getattr__"] = find
