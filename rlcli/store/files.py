"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial"
_WAITS_FOR_A_READER = [0.01 * 2**attempt for attempt in range(10)]  # seconds, ten in all


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new empty file to fill. It becomes `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    partial.unlink(missing_ok=True)
    try:
        partial.touch(exist_ok=False)
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # some writers leave 0600
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while a reader, such as `rlcli list` or a virus scanner, has either file open."""
    for seconds in _WAITS_FOR_A_READER if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    return os.replace(source, target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
