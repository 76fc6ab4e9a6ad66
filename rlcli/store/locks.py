"""One process at a time in a folder, and telling from outside whether there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rlcli.errors import InputError


def is_locked(folder: Path) -> bool:
    lock = folder / ".lock"
    if lock.is_symlink() or not lock.is_file():  # reading a run writes nothing, here or elsewhere
        return False
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only copy
        return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` for this process. The system lets go of it if the process dies."""
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0.3)  # outlasts a reader's `is_locked`
    except Timeout:
        raise InputError(f"{folder} is in use by another rlcli process. Wait for it, or stop it.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Work on a copy of it.") from None
    with held:
        yield
