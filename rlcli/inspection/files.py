"""Writing the file that a command was asked for, whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlcli.analysis.output import PathLike
from rlcli.errors import InputError
from rlcli.store.files import replacing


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
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            yield partial
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Name another file.") from None
