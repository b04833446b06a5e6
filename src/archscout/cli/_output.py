"""What the commands print with: lines, tables and a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

ENDINGS = {
    "target": "The target is reached.",
    "patience": "The patience is spent: the latest trainings brought no improvement.",
    "stopped": "Stopped on request; the same command resumes it.",
}
"""Why a search has ended before its budget."""


def inert(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(*lines: str, error: bool = False) -> None:
    """Print each line safely, whatever the terminal's encoding. With none, an empty line."""
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    text = "\n".join(map(inert, lines))
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    say(*table_lines(header, rows))


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The last column is never cut or wrapped, so that an architecture can be copied from it."""
    lines = [[inert(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(["", *map(str.rjust, cells, widths[:-1], strict=True), last]) for *cells, last in lines]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of how much is done and how much there is. The bar is on stderr, and only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
