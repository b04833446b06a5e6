"""From an official file, on disk or on the web, to a table in the cache."""

import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from archscout._files import replacing, user_path
from archscout._imports import from_extra
from archscout.benchmarks import _parquet, cache, catalog
from archscout.benchmarks._progress import Progress, quiet
from archscout.benchmarks.official import _nats, _tfrecord
from archscout.errors import DataError, SpaceError


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str


_HOME = "https://storage.googleapis.com/nasbench"
ONLY_108 = Download(
    f"{_HOME}/nasbench_only108.tfrecord", "4c39c3936e36a85269881d659e44e61a245babcb72cb374eacacf75d0e5f4fd1"
)
FULL = Download(f"{_HOME}/nasbench_full.tfrecord", "3d64db8180fb1b0207212f9032205064312b6907a3bbc81eabea10db2f5c7e9c")
_TITLES = {"nb101": "NAS-Bench-101", "nb201": "NAS-Bench-201"}
_EXPECTED = "NAS-Bench-101's tfrecord, a NATS-Bench tss archive, folder or .pickle.pbz2, or NAS-Bench-201's .pth"


class _WatchedFile(io.FileIO):
    def __init__(self, path: Path, progress: Progress) -> None:
        super().__init__(path)
        self._progress, self._size = progress, path.stat().st_size

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        self._progress(self.tell(), self._size)
        return count


def read(path: str | PathLike[str], progress: Progress = quiet) -> tuple[str, pa.Table]:
    """Which benchmark a file or folder holds, going by its content, and the columns that it provides."""
    path = user_path(path)
    if not path.exists():
        raise DataError(f"{path} does not exist; expected {_EXPECTED}")
    try:
        if path.is_dir():
            family, table = "nb201", _nats.read_folder(path, progress)
        else:
            with io.BufferedReader(_WatchedFile(path, progress), 2**20) as file:
                family, reader = _recognise(file)
                table = reader(file)
        if family == "nb101":
            _parquet.nb101_codes(table)
    except DataError as error:
        raise DataError(f"{path} {error}") from None
    except SpaceError as error:
        raise DataError(f"{path} is not NAS-Bench-101: {error}") from None
    except (EOFError, OSError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and error.errno:  # The system's, and no decompressor's.
            raise
        raise DataError(f"{path} is cut off or damaged; expected the whole file, so download it again") from None
    return family, table.select([name for name in table.column_names if table[name].null_count < len(table)])


def _recognise(file: BinaryIO) -> tuple[str, Callable[[BinaryIO], pa.Table]]:
    head = file.read(512)
    file.seek(0)
    if _tfrecord.is_header(head):
        return "nb101", _tfrecord.read
    if head[257:262] == b"ustar":
        return "nb201", _nats.read_tar
    for magic, reader in _nats.READERS.items():
        if head.startswith(magic):
            return "nb201", reader
    if head.lstrip().startswith(b"<"):
        raise DataError("is a web page, such as a download gives when it is not confirmed; expected the file itself")
    if head.startswith(b"PAR1"):
        raise DataError("is a table already; expected an official file, so set ARCHSCOUT_DATA to its folder instead")
    raise DataError(f"is {'not a benchmark file' if head else 'empty'}; expected {_EXPECTED}")


def import_file(path: str | PathLike[str], *, force: bool = False, progress: Progress = quiet) -> Path:
    """Turn an official file of NAS-Bench-101 or NAS-Bench-201 into a table in the cache, whole or not at all.

    Args:
        path: The tfrecord, or a NATS-Bench archive, folder or single file, or the .pth.
        force: Whether to replace another table of that benchmark.
        progress: Called with how much is read, and how much there is.

    Returns:
        The table's path.
    """
    _writable_folder()
    family, table = read(path, progress)
    target = cache.path_of(family)
    if target.exists() and not force:
        if _holds(target, table):
            return target
        raise DataError(f"{target} holds another table, which is kept; pass --force to replace it")
    with replacing(target) as draft, draft.open("wb") as file:
        pq.write_table(table, file, compression="zstd", use_dictionary=["adjacency", "ops"])
        file.flush()
        os.fsync(file.fileno())
    return target


def summary(path: Path) -> list[str]:
    """What a table in the cache holds and lacks, in sentences."""
    family = path.stem
    cells, total = pq.read_metadata(path).num_rows, cache.CELLS[family]
    lines = [f"Imported {cells:,} of the {total:,} cells of {_TITLES[family]} into {path}"]
    if cells < total:
        lines.append("That is only a part. If the file should hold them all, it is cut off: download it again.")
    incomplete = cells - _parquet.count(_parquet.read(path, [], ["valid_run2"]), "valid_run2")
    if family == "nb101" and incomplete:
        lines.append(f"{incomplete:,} cells have fewer than three full runs, which each has in a whole official file.")
    for entry in map(catalog.describe, (name for name in catalog.names() if name.startswith(family))):
        if entry.source not in (path.name, None):
            lines.append(f"{entry.name} goes on using {entry.source}, which has every cell.")
    return lines


def _holds(path: Path, table: pa.Table) -> bool:
    try:
        with pq.ParquetFile(path) as file:
            return bool(file.read().equals(table))
    except pa.ArrowException, OSError:
        return False


def _writable_folder() -> Path:
    """Checked first, since reading can take minutes."""
    folder = cache.folder()
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise DataError(f"the cache {folder} cannot be written to; expected ARCHSCOUT_DATA to name a writable folder")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class _Bar:
    """What Pooch takes for a progress bar."""

    def __init__(self, progress: Progress) -> None:
        self.total, self._done, self._progress = 0, 0, progress

    def update(self, count: int) -> None:
        self._done += count
        self._progress(min(self._done, self.total), self.total)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        pass


def download(what: Download, progress: Progress = quiet) -> Path:
    """Fetch a file into the cache, unless it is there. It gets its name only once its checksum has passed."""
    with from_extra("bench"):
        import pooch
        import requests

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_Bar(progress), chunk_size=2**18)
    name, folder = f"nasbench-{what.sha256[:8]}.tfrecord", _writable_folder()
    try:
        return Path(pooch.retrieve(what.url, f"sha256:{what.sha256}", name, folder, downloader=downloader))
    except requests.RequestException as error:
        reason = {
            requests.ConnectionError: "the connection failed",
            requests.exceptions.ChunkedEncodingError: "the transfer was cut off",
        }.get(type(error), error)
        raise DataError(
            f"{what.url} could not be downloaded ({reason}); try again, or fetch it another way and run "
            "`archscout data import` on it"
        ) from None
    except ValueError:
        raise DataError(
            f"what came from {what.url} is cut off or is another file, and was discarded; expected the SHA-256 "
            f"checksum {what.sha256}"
        ) from None
