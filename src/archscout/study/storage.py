"""The study's one SQLite file.

It uses the rollback journal, since a write-ahead log is unsafe on network file systems, and holds JSON only.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archscout.errors import StudyError
from archscout.study.trial import Trial

FILE_NAME = "study.db"
FORMAT = 1
_APPLICATION = int.from_bytes(b"ASct", "big")
_LOCK_WAIT_SECONDS = 600

_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE trials (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL, repeat INTEGER NOT NULL, seed INTEGER NOT NULL, state TEXT NOT NULL,
        origin TEXT NOT NULL, stopped_at INTEGER, predicted REAL, started REAL, finished REAL,
        arch TEXT NOT NULL, metrics TEXT NOT NULL, reason TEXT NOT NULL, curve TEXT NOT NULL, owner TEXT NOT NULL,
        outside TEXT NOT NULL, epochs TEXT NOT NULL, revision INTEGER NOT NULL, UNIQUE (key, repeat, epochs))""",
    "CREATE INDEX trials_by_revision ON trials (revision)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_SCALARS = ("id", "key", "repeat", "seed", "state", "origin", "stopped_at", "predicted", "started", "finished")
_JSON = ("arch", "metrics", "reason", "curve", "owner", "outside", "epochs")
_WRITTEN = (*_SCALARS, *_JSON, "revision")
_WRITE = (
    f"INSERT INTO trials ({', '.join(_WRITTEN)}) VALUES ({', '.join('?' * len(_WRITTEN))}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _WRITTEN[1:])}"
)
# The JSON columns come as one array, which is several times faster to parse than each alone.
_JSON_ARRAY = "'[' || " + " || ',' || ".join(_JSON) + " || ']'"
_READ = f"SELECT {', '.join(_SCALARS)}, {_JSON_ARRAY}, revision FROM trials WHERE revision > ?"


class Storage:
    """Settings and trials in `folder`, or in memory where that is None."""

    def __init__(self, folder: Path | None, create: bool) -> None:
        self._file = folder / FILE_NAME if folder else None
        self.lock = threading.RLock()
        if folder and self._file and not self._file.is_file():
            if not create:
                raise StudyError(f"there is no study in {folder}; expected a folder that holds {FILE_NAME}")
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StudyError(f"{folder} cannot hold a study ({error.strerror}); expected a folder") from error
        with self._guard():
            self._db = sqlite3.connect(
                self._file or ":memory:", timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        if self.is_new() and not create:
            raise StudyError(f"{self._file} is empty; expected a study")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY_DBMOVED:
                    raise StudyError(f"{self._file} was moved or deleted; expected it to stay while open") from error
                raise StudyError(
                    f"{self._file or 'the study'} cannot be used: {error}; what it held before is unchanged"
                ) from error

    def is_new(self) -> bool:
        with self._guard():
            application, version, tables = self._db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        if tables and application != _APPLICATION:
            raise StudyError(f"{self._file} is another program's database; expected an archscout study")
        if version > FORMAT:
            raise StudyError(
                f"{self._file} has format {version}, from a newer archscout; expected {FORMAT} or less, so upgrade"
            )
        return not tables

    def create(self) -> None:
        for statement in _SCHEMA:
            self._db.execute(statement)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. All that is written inside is kept, or none of it."""
        with self._guard():
            try:
                self._db.execute("BEGIN IMMEDIATE")
                yield
                self._db.execute("COMMIT")
            except BaseException:
                self._db.rollback()
                raise

    def get(self, name: str) -> Any:
        with self._guard():
            row = self._db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, name: str, value: Any) -> None:
        self._db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def write(self, trials: Sequence[Trial]) -> None:
        """Insert or update, inside a transaction."""
        revision = self._db.execute("SELECT coalesce(max(revision), 0) + 1 FROM trials").fetchone()[0]
        self._db.executemany(
            _WRITE,
            (
                (*(getattr(t, name) for name in _SCALARS), *(json.dumps(getattr(t, name)) for name in _JSON), revision)
                for t in trials
            ),
        )

    def changed_since(self, revision: int) -> tuple[list[Trial], int]:
        """The trials written after a revision, by id, and the latest revision."""
        with self._guard():
            rows = sorted(self._db.execute(_READ, (revision,)))
        names = (*_SCALARS, *_JSON)
        trials = [Trial(**dict(zip(names, (*row[:-2], *json.loads(row[-2])), strict=True))) for row in rows]
        for trial in trials:
            trial.curve = [(epoch, metrics) for epoch, metrics in trial.curve]
        return trials, max((row[-1] for row in rows), default=revision)

    def close(self) -> None:
        self._db.close()
