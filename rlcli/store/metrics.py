"""A run's metrics as they are written: to metrics.jsonl, and the same values to TensorBoard."""

import json
import math
import os
import struct
import time
from pathlib import Path

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from rlcli.store.files import write_text
from rlcli.store.folder import RunFolder

Row = dict[str, float]


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _record(event: Event) -> bytes:
    """TFRecord framing. TensorBoard's own writer would add 0.2 s of imports to every run."""
    data = event.SerializeToString()
    length = struct.pack("<Q", len(data))
    return bytes(length + _masked_crc(length) + data + _masked_crc(data))


def _event(row: Row, wall_time: float) -> bytes:
    event = Event(wall_time=wall_time, step=int(row["step"]))
    for tag, value in row.items():
        if tag != "step":
            event.summary.value.add(tag=tag, simple_value=value)
    return _record(event)


def _next_event_file(folder: Path) -> Path:
    """A name that sorts after the earlier files. They are emptied, since deleting one stalls its reader."""
    folder.mkdir(exist_ok=True)
    name = f"events.out.tfevents.{time.time():.6f}.rlcli"
    for earlier in folder.glob("events.out.tfevents.*"):
        os.truncate(earlier, 0)
        name = max(name, f"{earlier.name}+")  # another machine's clock may have been ahead
    return folder / name


class MetricsLog:
    def __init__(self, folder: RunFolder, rows: list[Row]) -> None:
        """Start both files over from `rows`, so that after a resume each holds one value per step."""
        write_text(folder.metrics_file, "".join(json.dumps(row) + "\n" for row in rows))
        self._lines = folder.metrics_file.open("ab", buffering=0)
        self._events = _next_event_file(folder.tensorboard).open("xb", buffering=0)
        began = time.time() - (rows[-1].get("time/time_elapsed", 0) if rows else 0)
        # A restart makes an open TensorBoard forget what it has read. It ignores the first that it meets.
        restart = Event(wall_time=began, step=0, session_log=SessionLog(status=SessionLog.START))
        self._events.write(
            _record(Event(wall_time=began, file_version="brain.Event:2"))
            + 2 * _record(restart)
            + b"".join(_event(row, began + row.get("time/time_elapsed", 0)) for row in rows)
        )

    def append(self, row: Row) -> Row:
        """Write the row's finite values, and return them."""
        row = {tag: value for tag, value in row.items() if math.isfinite(value)}
        line = json.dumps(row).encode() + b"\n"
        while line:  # a full disk takes part of a line, and refuses the rest
            line = line[self._lines.write(line) :]
        self._events.write(_event(row, time.time()))
        return row

    def sync(self) -> None:
        os.fsync(self._lines.fileno())

    def close(self) -> None:
        self._lines.close()
        self._events.close()
