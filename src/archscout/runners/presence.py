"""How the runs that share a study tell whether one another are alive.

Each keeps a file locked, and touches it. The system drops the lock when the run dies, so its trials are redone at once.
A run that holds its lock but has stopped touching the file is paused or cut off, and loses its trials after its lease.
"""

import os
import socket
import sqlite3
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from archscout.errors import StudyError
from archscout.runners import tree
from archscout.runners.handover import FOLDER, TOKEN


class Presence:
    def __init__(self, home: Path | None, lease: float) -> None:
        self.token = f"{os.getpid()}-{uuid.uuid4().hex}"
        self.owner: dict[str, Any] = {"token": self.token, "host": socket.gethostname(), "lease": lease}
        self._folder = home / FOLDER if home else None

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._folder is None:
            yield
            return
        self._folder.mkdir(exist_ok=True)
        file, over, outer = self._folder / self.token, threading.Event(), os.environ.get(tree.RUN_MARK)
        with closing(_locked(file)):
            threading.Thread(target=self._beat, args=(file, over), daemon=True).start()
            os.environ[tree.RUN_MARK] = self.token
            try:
                yield
            finally:
                over.set()
                os.environ.pop(tree.RUN_MARK, None)
                os.environ.update({tree.RUN_MARK: outer} if outer else {})
                with suppress(OSError):
                    file.unlink()

    def _beat(self, file: Path, over: threading.Event) -> None:
        while not over.wait(self.owner["lease"] / 8):
            with suppress(OSError):
                os.utime(file)

    def state_of(self, owner: dict[str, Any]) -> Literal["alive", "silent", "dead"]:
        token = str(owner.get("token"))
        if token == self.token or self._folder is None or not TOKEN.fullmatch(token):
            return "alive"
        file = self._folder / token
        try:
            if not _is_locked(file):
                return "dead"
            # Both times come from the file server, so the machines' clocks need not agree.
            behind = (self._folder / self.token).stat().st_mtime - file.stat().st_mtime
        except FileNotFoundError:
            return "alive"  # It is just leaving, and puts its own trials back.
        return "silent" if behind > owner["lease"] else "alive"

    def clear_up_after(self, owner: dict[str, Any]) -> None:
        """Remove a dead run's file and, on its own machine, the processes that it left."""
        assert self._folder is not None
        token = owner["token"]
        # In a copy of a live study's folder nothing is locked, and the original's processes are not ours to end.
        if not tree.is_alive(int(token.partition("-")[0])):
            tree.end_marked(token)
        (self._folder / token).unlink(missing_ok=True)

    def tidy(self, with_trials: Collection[str]) -> None:
        """Remove the old files of dead runs, but for those that still have trials. A new file may not be locked yet."""
        if self._folder is None:
            return
        now = (self._folder / self.token).stat().st_mtime
        for file in self._folder.iterdir():
            token = file.name.partition(".")[0]
            with suppress(OSError):
                old = TOKEN.fullmatch(token) and token not in with_trials and now - file.stat().st_mtime > 60
                if old and not _is_locked(self._folder / token):
                    file.unlink()


def _locked(file: Path) -> sqlite3.Connection:
    """SQLite's locks work wherever the study does, tell threads apart, and are not inherited by forks."""
    try:
        connection = sqlite3.connect(file, isolation_level=None)
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        raise StudyError(f"{file} cannot be made and locked ({error}); expected a writable disk with room") from error
    return connection


def _is_locked(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.OperationalError:
        return file.exists()
    return False
