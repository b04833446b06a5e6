"""Copying the source of users' operations, and of what they refer to, into an exported file."""

import ast
import builtins
import inspect
import linecache
import symtable
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from archscout.errors import NetworkError, shown

Statements = dict[str, str]
"""By the name that it binds, an import or a definition. Each comes after those that it needs."""
_NEVER_RUN = (symtable.SymbolTableType.ANNOTATION, symtable.SymbolTableType.TYPE_VARIABLE)


def _is_at_hand(module: str | None) -> bool:
    """Whether it can be imported wherever torch can."""
    package = (module or "").partition(".")[0]
    return package != "__main__" and (package == "torch" or package in sys.stdlib_module_names)


def _functions_of(thing: Any) -> list[Any]:
    members = vars(thing).values() if inspect.isclass(thing) else [thing]
    functions = (inspect.unwrap(getattr(member, "__func__", member)) for member in members if callable(member))
    return [function for function in functions if inspect.isfunction(function)]


def _source(thing: Any) -> str:
    """`inspect` finds a class through its module, which a notebook lacks, so go by one of its methods."""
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


def _outer_names(table: symtable.SymbolTable, with_annotations: bool) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        if with_annotations or child.get_type() not in _NEVER_RUN:
            yield from _outer_names(child, with_annotations)


def _surroundings(thing: Any) -> dict[str, Any]:
    """What the names in its source stand for."""
    known = {base.__name__: base for base in getattr(thing, "__bases__", ())}
    known |= getattr(sys.modules.get(thing.__module__), "__dict__", {})
    for function in _functions_of(thing):
        if function.__module__ == thing.__module__:
            known |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    return known


def is_import(statement: str) -> bool:
    return statement.startswith(("import ", "from "))


def bind(statements: Statements, name: str, statement: str) -> None:
    if statements.setdefault(name, statement) != statement:
        raise NetworkError(f"the exported file would have two things named {name!r}; expected one of them renamed")


def statements_for(factory: Any) -> Statements:
    """What defines a class or function without its module. Its own definition is the last."""
    statements: Statements = {}
    _include(getattr(factory, "__name__", ""), factory, statements, set())
    return statements


def _include(name: str, thing: Any, statements: Statements, begun: set[tuple[str, int]]) -> None:
    if (name, id(thing)) in begun:
        return
    begun.add((name, id(thing)))
    statement = _import_line(name, thing)
    if statement is None:
        statement, needs, in_annotations = _definition(name, thing)
        for outer, needed in needs.items():
            _include(outer, needed, statements, begun)
        for outer, mentioned in in_annotations.items():
            with suppress(NetworkError):  # Python does not evaluate annotations, so the file runs without it.
                _include(outer, mentioned, statements, set(begun))
    bind(statements, name, statement)


def _import_line(name: str, thing: Any) -> str | None:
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


def _definition(name: str, thing: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The statement; and by name, what its code refers to and what only its annotations do."""
    try:
        if not callable(thing):
            ast.literal_eval(repr(thing))
            return f"{name} = {thing!r}", {}, {}
        if not thing.__name__.isidentifier() or inspect.ismethod(thing):
            raise TypeError
        if name != thing.__name__:
            return f"{name} = {thing.__name__}", {thing.__name__: thing}, {}
        source = _without_registration(_source(thing))
        table, known = symtable.symtable(source, name, "exec"), _surroundings(thing)
    except OSError, TypeError, ValueError, SyntaxError, AttributeError:
        raise NetworkError(
            f"the source of {shown(thing)} cannot be copied; expected operations to be written with class or def "
            "in a file or a notebook, and to refer only to such, to torch and to plain constants"
        ) from None
    outer = dict.fromkeys(_outer_names(table, with_annotations=False))
    if lost := [each for each in outer if each not in known and not hasattr(builtins, each)]:
        raise NetworkError(f"{name} refers to {lost[0]!r}, which cannot be found; expected it at the top of its file")
    found = {each: known[each] for each in _outer_names(table, with_annotations=True) if each in known}
    needs = {each: found.pop(each) for each in outer if each in found}
    return source, needs, found
