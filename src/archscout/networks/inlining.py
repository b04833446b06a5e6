"""Copying the source of users' operations, and of what they refer to, into an exported file."""

import ast
import builtins
import inspect
import linecache
import symtable
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from archscout.errors import shown
from archscout.networks.blueprint import Part, custom_factories
from archscout.networks.options import NetworkError


def _is_at_hand(module: str | None) -> bool:
    """Whether it can be imported wherever torch can."""
    package = (module or "").partition(".")[0]
    return package != "__main__" and (package == "torch" or package in sys.stdlib_module_names)


def _functions_of(thing: Any) -> list[Any]:
    members = vars(thing).values() if inspect.isclass(thing) else [thing]
    functions = (inspect.unwrap(getattr(member, "__func__", member)) for member in members if callable(member))
    return [function for function in functions if inspect.isfunction(function)]


def _source(thing: Any) -> str:
    """`inspect` finds a class through its module, which a notebook or a worker lacks, so go by one of its methods."""
    if not inspect.isclass(thing) or not (methods := _functions_of(thing)):
        return textwrap.dedent(inspect.getsource(thing))
    code = methods[0].__code__
    lines = linecache.getlines(code.co_filename)
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.ClassDef) and node.name == thing.__name__:  # noqa: SIM102
            if node.lineno <= code.co_firstlineno <= (node.end_lineno or 0):
                first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                return textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
    return textwrap.dedent(inspect.getsource(thing))


def _without_registration(source: str) -> str:
    lines = source.splitlines()
    for decorator in reversed(getattr(ast.parse(source).body[0], "decorator_list", [])):
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith("register_op"):
            del lines[decorator.lineno - 1 : decorator.end_lineno]
    return "\n".join(lines)


def _outer_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _outer_names(child)


def _surroundings(thing: Any) -> dict[str, Any]:
    """What the names in its source stand for."""
    known = {base.__name__: base for base in getattr(thing, "__bases__", ())}
    known |= getattr(sys.modules.get(thing.__module__), "__dict__", {})
    for function in _functions_of(thing):
        if function.__module__ == thing.__module__:
            known |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    return known


class Inliner:
    def __init__(self, reserved: Iterable[str], imports: Mapping[str, str]) -> None:
        """The file has the names `reserved` for its own use, and may have `imports`, which are lines by name."""
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self.names: dict[Callable[..., Any], str] = {}
        """What each operation's factory is called in the file."""
        self.taken: dict[str, Any] = dict.fromkeys(reserved, self) | dict(imports)

    def include_all(self, part: Part) -> None:
        for factory in custom_factories(part):
            self.names[factory] = getattr(factory, "__name__", "")
            self._include(self.names[factory], factory)

    def _include(self, name: str, thing: Any) -> None:
        line = self._import_line(name, thing)
        if name in self.taken:
            if self.taken[name] is not thing and (line is None or self.taken[name] != line):
                raise NetworkError(f"the exported file would have two things named {name!r}; expected one renamed")
        else:
            self.taken[name] = line or thing
            if line is None:
                self._define(name, thing)
        if line:
            self.imports.add(line)

    def _import_line(self, name: str, thing: Any) -> str | None:
        if isinstance(thing, ModuleType):
            package, _, last = thing.__name__.rpartition(".")
            if not _is_at_hand(thing.__name__):
                raise NetworkError(f"an operation uses {thing.__name__}; expected only torch and the standard library")
            if last == name:
                return f"from {package} import {name}" if package else f"import {name}"
            return f"import {thing.__name__} as {name}"
        # The public module first, since torch defines much of what it offers in private ones.
        homes = ("torch", "torch.nn", "torch.nn.functional", "pathlib", getattr(thing, "__module__", None))
        for module in filter(_is_at_hand, homes):
            for own in (name, getattr(thing, "__name__", name)):
                if callable(thing) and getattr(sys.modules.get(module or ""), own, None) is thing:
                    return f"from {module} import {own}" + f" as {name}" * (own != name)
        return None

    def _define(self, name: str, thing: Any) -> None:
        try:
            if not callable(thing):
                ast.literal_eval(repr(thing))
                self.definitions.append(f"{name} = {thing!r}")
                return
            if not thing.__name__.isidentifier():
                raise TypeError
            source = _without_registration(_source(thing))
            table, known = symtable.symtable(source, name, "exec"), _surroundings(thing)
        except (OSError, TypeError, ValueError, SyntaxError, AttributeError):
            raise NetworkError(
                f"the source of {shown(thing)} cannot be copied; expected operations to be written with class or def "
                "in a file or a notebook, and to refer only to such, to torch and to plain constants"
            ) from None
        if name != thing.__name__:
            self._include(thing.__name__, thing)
            self.definitions.append(f"{name} = {thing.__name__}")
            return
        for outer in dict.fromkeys(_outer_names(table)):
            if outer in known:
                self._include(outer, known[outer])
            elif outer not in self.taken and not hasattr(builtins, outer):
                raise NetworkError(f"{name} refers to {outer!r}, which cannot be found; expected it in the same file")
            elif outer in ("torch", "nn", "Path"):
                self.imports.add(self.taken[outer])
        self.definitions.append(source)
