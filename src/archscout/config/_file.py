"""The text of a search.toml: parsing it, and saying where in it something is wrong."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from archscout.errors import ConfigError, shown

type Place = Sequence[str | int]
MAX_BYTES = 8 << 20
_ADVICE = {
    r"[“”‘’]": "use straight quotes",  # noqa: RUF001
    r'"[^"]*\\': "write a Windows path in single quotes, or with forward slashes",
    r"[=\[,]\s*(True|False)\b": "write true and false in lower case",
    r"=\s*None\b": "leave a key out to give it no value",
    r"=\s*\(": "write a list in square brackets",
    r"=\s*\d+,\d": "write a number without commas",
    r"^\s*\w+\s*:": "write key = value",
    r"=\s*\d*[A-Za-z./]": "put text in quotes",
}


class LocatedError(Exception):
    """What is wrong at a place in the settings. `SearchFile.error` adds the file and the line."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(problem)
        self.place = place

    @classmethod
    def unknown_key(cls, place: Place, known: Iterable[str], top_level: Iterable[str] = ()) -> LocatedError:
        key = str(place[-1])
        names = list(known)
        table = f" in [{key_path(place[:-1])}]" if len(place) > 1 else ""
        if key in top_level:
            return cls(place, f"{key!r} is{table}; expected it at the top of the file, above the first [table]")
        nearest = get_close_matches(key.lower(), names, 1)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        return cls(place, f"unknown key {shown(key)}{table}{hint}; expected one of {', '.join(names)}")


def key_path(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")


class SearchFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ConfigError(f"{path} is too large for a search.toml; expected at most {MAX_BYTES >> 20} MB")
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise ConfigError(f"{path} cannot be read ({error.strerror}); expected a search.toml") from None
        except UnicodeDecodeError as error:
            raise ConfigError(f"{path} is not UTF-8 (byte {error.start}); expected it to be saved as UTF-8") from None
        self._lines = text.split("\n")
        try:
            self.table: dict[str, Any] = tomllib.loads(text)
        except RecursionError:
            raise ConfigError(f"{path} is nested too deeply; expected a search.toml") from None
        except ValueError as error:
            advice = self._advice(error.lineno) if isinstance(error, tomllib.TOMLDecodeError) else ""
            raise ConfigError(f"{path} is not valid TOML: {error}{advice}") from None

    def _advice(self, number: int) -> str:
        """The line that was refused, and its likely slip."""
        if not (line := self._lines[number - 1].strip()[:300]):
            return ""
        advice = next((f"; {advice}" for pattern, advice in _ADVICE.items() if re.search(pattern, line)), "")
        return f" in {shown(line)}{advice}"

    def error(self, fault: LocatedError) -> ConfigError:
        line = self._line_of(fault.place)
        return ConfigError(f"{self.path}{f', line {line}' if line else ''}: {fault}")

    def _line_of(self, place: Place) -> int | None:
        """Each key of the place is looked for from the line of the one before, since tomllib keeps no positions."""
        line = None
        for key in (part for part in place if isinstance(part, str)):
            name = rf"""(?<![\w-])(["']?){re.escape(key)}\1\s*"""
            assignment = re.compile(rf"[^#]*?{name}(=|\.\w)")
            header = re.compile(rf"\s*\[[^#]*?{name}\]\s*(#|$)")
            later = enumerate(self._lines[(line or 1) - 1 :], line or 1)
            line = next((number for number, text in later if assignment.match(text) or header.match(text)), line)
        return line
