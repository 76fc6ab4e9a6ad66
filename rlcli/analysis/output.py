"""Writing a file that the user asked for."""

import os
from pathlib import Path

from rlcli.errors import InputError

PathLike = str | os.PathLike[str]


def write_output(file: PathLike, content: bytes) -> Path:
    path = Path(file).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path
