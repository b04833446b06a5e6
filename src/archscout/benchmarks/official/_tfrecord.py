"""NAS-Bench-101's tfrecord: checksummed records, each one training run as JSON around a protobuf message."""

import json
import struct
import sys
from array import array
from binascii import a2b_base64
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from google_crc32c import value as crc32c

from archscout.benchmarks.official._runs import Runs, column
from archscout.errors import DataError, shown

FULL_SCHEDULE = 108
SCHEDULES = (4, 12, 36, FULL_SCHEDULE)
MAX_RECORD_BYTES = 2**20
_HEADER = struct.Struct("<QI")


def checksum(data: bytes) -> int:
    """TensorFlow's masked CRC-32C."""
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_header(data: bytes) -> bool:
    """Whether a record starts here."""
    return len(data) >= _HEADER.size and _HEADER.unpack_from(data)[1] == checksum(data[:8])


def records(file: BinaryIO) -> Iterator[bytes]:
    """The payloads, once their checksums have passed."""
    lengths: dict[bytes, int] = {}  # Few lengths occur, so each is checked once.
    number = 0
    while header := file.read(_HEADER.size):
        number += 1
        if (length := lengths.get(header)) is None:
            if len(header) < _HEADER.size:
                raise _cut_off(number)
            if not is_header(header):
                raise _damaged(number)
            length = lengths[header] = _HEADER.unpack(header)[0]
            if length > MAX_RECORD_BYTES:
                raise DataError(f"has a record of {length:,} bytes; expected NAS-Bench-101, whose records are small")
        payload, trailer = file.read(length), file.read(4)
        if len(trailer) < 4:
            raise _cut_off(number)
        if checksum(payload) != int.from_bytes(trailer, "little"):
            raise _damaged(number)
        yield payload


def _cut_off(number: int) -> DataError:
    return DataError(f"is cut off in record {number:,}; expected the whole file, so download it again")


def _damaged(number: int) -> DataError:
    return DataError(f"is damaged: record {number:,} fails its checksum; expected an intact file, so download it again")


def metrics_message() -> Any:
    """The class of `ModelMetrics`, with only the fields that are read. Protobuf passes over the others."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="metrics.proto")
    evaluation, metrics = file.message_type.add(name="EvaluationData"), file.message_type.add(name="ModelMetrics")
    for name, number in (("training_time", 2), ("validation_accuracy", 4), ("test_accuracy", 5)):
        evaluation.field.add(name=name, number=number, type=field.TYPE_DOUBLE)
    metrics.field.add(name="evaluation_data", number=1, type_name=".EvaluationData", label=field.LABEL_REPEATED)
    metrics.field.add(name="trainable_parameters", number=2, type=field.TYPE_INT32)
    return message_factory.GetMessages([file])["ModelMetrics"]


def read(file: BinaryIO) -> pa.Table:
    """One row for each cell, in the order of the file. Only the numbers of the table are held, never the records."""
    parse, decode = metrics_message().FromString, json.JSONDecoder().decode
    slots = {epochs: slot for slot, epochs in enumerate(SCHEDULES)}
    rows: dict[str, int] = {}
    wirings, operations, params = [], [], array("q")
    first_runs, blank = array("d"), array("d", [np.nan] * len(SCHEDULES))
    full_runs = array("d")  # Five numbers a run: its row, validation, test, halfway validation and seconds.
    for number, payload in enumerate(records(file), 1):
        try:
            cell, epochs, adjacency, ops, encoded = decode(payload.decode())
            if (row := rows.get(cell)) is None:
                row = rows[sys.intern(cell)] = len(rows)
                wirings.append(sys.intern(adjacency))
                operations.append(sys.intern(ops))
                params.append(parse(a2b_base64(encoded)).trainable_parameters)
                first_runs.extend(blank)
            place = row * len(SCHEDULES) + slots[epochs]
            is_first = first_runs[place] != first_runs[place]
            if is_first or epochs == FULL_SCHEDULE:
                _, halfway, final = parse(a2b_base64(encoded)).evaluation_data
                valid = 100 * final.validation_accuracy
                if is_first:
                    first_runs[place] = valid
                if epochs == FULL_SCHEDULE:
                    test, early = 100 * final.test_accuracy, 100 * halfway.validation_accuracy
                    full_runs.extend((row, valid, test, early, final.training_time))
        except ValueError, TypeError, KeyError, DecodeError, RecursionError:
            raise DataError(
                f"is another kind of tfrecord: record {number:,} is {shown(payload)}; expected a training run of "
                "NAS-Bench-101"
            ) from None
    if not full_runs:
        raise DataError(f"has no run of {FULL_SCHEDULE} epochs; expected the whole of a NAS-Bench-101 file")
    owners, valids, tests, halfways, seconds = np.frombuffer(full_runs).reshape(-1, 5).T
    runs, firsts = Runs(owners.astype(int), len(rows)), np.frombuffer(first_runs).reshape(-1, len(SCHEDULES)).T
    columns = {
        "params": pa.array(np.frombuffer(params, np.int64)),
        "test": runs.mean(tests),
        "valid": runs.mean(valids),
        **runs.each("valid", valids),
        "valid_halfway": runs.mean(halfways, np.float32),
        "train_seconds": runs.mean(seconds, np.float32),
        **{f"valid_{epochs}_epochs": column(firsts[slot], np.float32) for epochs, slot in slots.items()},
    }
    texts = {"hash": list(rows), "adjacency": wirings, "ops": operations}
    return pa.table({name: pa.array(values, pa.large_string()) for name, values in texts.items()} | columns)
