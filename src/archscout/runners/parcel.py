"""The training, packed for a fresh process. A script's or notebook's code goes by value, so none of it is run again."""

import io
import pickle
import sys
from types import FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from archscout.runners.outcome import Train, TrainingError


class _Packer(cloudpickle.Pickler):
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


def pack(train: Train) -> bytes:
    packed = io.BytesIO()
    pickle.dump((sys.path, sys.argv), packed)
    packer, custom = _Packer(packed), sys.modules.get("archscout.networks.custom")
    try:
        packer.dump((train, custom.REGISTERED if custom else {}))
        packer.dump(dict(packer.from_main))
    except Exception as error:
        raise TrainingError(
            f"the training function cannot be sent to a worker ({error}); expected it to open its files, locks and "
            "connections itself, and not to use the study"
        ) from error
    finally:
        for module in packer.by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return packed.getvalue()


def unpack(packed: Any) -> Train:
    """The inverse of `pack`, from a file. It is the run's own, made moments ago, and so is safe to unpickle."""
    sys.path[:], sys.argv[:] = pickle.load(packed)
    unpacker = pickle.Unpickler(packed)
    train, operations = unpacker.load()
    # Where pickle looks for the script's classes and functions, when the training saves a model or starts a pool.
    vars(sys.modules["__main__"]).update(unpacker.load())
    if operations:
        from archscout.networks.custom import REGISTERED

        REGISTERED.update(operations)
    return train
