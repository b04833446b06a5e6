"""Pickling code by value whatever its annotations name. Python evaluates them on demand, and cloudpickle demands it."""

from annotationlib import Format, ForwardRef, get_annotations
from functools import partial
from types import FunctionType
from typing import IO, Any, TypeAliasType, TypeVar

import cloudpickle


def _can_be_evaluated(thing: object, *attributes: str) -> bool:
    """False where a name is imported only for a type checker."""
    try:
        for attribute in attributes:
            getattr(thing, attribute)
    except NameError:
        return False
    return True


class AnnotationPickler(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._aliases: set[TypeAliasType] = set()

    def reducer_override(self, obj: Any) -> Any:
        match obj:
            case ForwardRef():  # It holds all the variables of its module.
                return ForwardRef, (obj.__forward_arg__,)
            case TypeAliasType():
                return partial(TypeAliasType, type_params=obj.__type_params__), (obj.__name__, self._value_of(obj))
            case TypeVar() if not _can_be_evaluated(obj, "__bound__", "__constraints__"):
                return TypeVar, (obj.__name__,)
            case FunctionType() if not _can_be_evaluated(obj, "__annotations__"):
                obj.__annotations__ = get_annotations(obj, format=Format.STRING)
        return super().reducer_override(obj)

    def _value_of(self, alias: TypeAliasType) -> Any:
        """Pickle asks a second time only for an alias that refers to itself."""
        is_recursive = alias in self._aliases
        self._aliases.add(alias)
        return Any if is_recursive or not _can_be_evaluated(alias, "__value__") else alias.__value__
