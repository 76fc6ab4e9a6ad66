"""Writing a file that the user asked for, whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlcli.errors import InputError
from rlcli.store.files import replacing
from rlcli.store.folder import RunFolder

PathLike = str | os.PathLike[str]


def destination(out: PathLike | None, source: PathLike, name: str) -> Path:
    """`out` if given; else `name` in a run's folder, or a file of its kind beside a checkpoint."""
    if out is not None:
        return Path(out).expanduser()
    source = Path(source)
    return source / name if source.is_dir() else source.parent / f"{source.stem}{Path(name).suffix}"


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield an empty file that becomes `path` if all goes well."""
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            kind = "a folder" if path.is_dir() else "a link or a device"
            raise InputError(f"Cannot write {path}: it is {kind}. Name a file.")
        run = RunFolder(path.parent)
        if path in (run.record_file, run.config_file, run.metrics_file) and run.record_file.exists():
            raise InputError(f"Cannot write {path}: it is part of a run. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            yield partial
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Name another file.") from None


def write_output(file: PathLike, content: bytes) -> Path:
    with writing(path := Path(file).expanduser()) as partial:
        partial.write_bytes(content)
    return path
