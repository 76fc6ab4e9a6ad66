"""One process at a time in a folder, and telling from outside whether there is one."""

import errno
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rlcli.errors import InputError

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)  # as some mounts of Lustre and NFS answer
_RENEW_SECONDS = 10
_LEASE_SECONDS = 120  # NFS may show a file's time a minute late


def is_locked(folder: Path) -> bool:
    """Reading a run writes nothing, here or elsewhere, so it may be read-only or another account's."""
    lock = folder / ".lock"
    with suppress(OSError):
        if lock.is_file() and not lock.is_symlink() and _is_held(lock):
            return True
    return _is_leased(folder / ".lease")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` for this process. It is let go if the process dies."""
    lock, lease = folder / ".lock", folder / ".lease"
    with ExitStack() as held:
        try:
            if _is_leased(lease):
                raise FileExistsError
            # The wait outlasts a reader's `is_locked`.
            held.enter_context(FileLock(lock, timeout=0.3) if _can_lock(lock) else _leasing(lease))
        except (Timeout, FileExistsError):
            raise InputError(
                f"{folder} is in use by another rlcli process. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Work on a copy of it.") from None
        yield


def _is_held(lock: Path) -> bool:
    try:
        if sys.platform == "win32":
            FileLock(lock, timeout=0).acquire().lock.release()
        else:
            import fcntl

            with lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (Timeout, BlockingIOError):
        return True
    return False


def _can_lock(lock: Path) -> bool:
    with suppress(FileExistsError):
        lock.touch(exist_ok=False)
    try:
        _is_held(lock)
    except OSError as error:
        return error.errno not in _NO_LOCKS
    return True


def _is_leased(lease: Path) -> bool:
    """Whether the lease is fresh. A holder on this machine is known to be gone as soon as it is."""
    try:
        if not lease.is_file() or time.time() - lease.stat().st_mtime > _LEASE_SECONDS:
            return False
        host, _, pid = lease.read_text("utf-8", "replace").partition(" ")
    except OSError:
        return False
    import psutil

    return (
        host != socket.gethostname() or not (pid.isdecimal() and len(pid) < 10) or psutil.pid_exists(int(pid))
    )


@contextmanager
def _leasing(lease: Path) -> Iterator[None]:
    """Where files cannot be locked, a file names the holder, who keeps its time fresh."""
    if lease.exists() and not _is_leased(lease):
        lease.unlink(missing_ok=True)
    with lease.open("x", encoding="utf-8") as file:
        file.write(f"{socket.gethostname()} {os.getpid()}")
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_RENEW_SECONDS):
            with suppress(OSError):
                os.utime(lease)

    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        lease.unlink(missing_ok=True)
