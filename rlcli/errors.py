"""The failures that rlcli explains in plain words, without a traceback."""

import difflib
import errno
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The user's input is wrong. Exit status 2."""


class DamagedFile(InputError):
    """A stored file is truncated, altered or not rlcli's."""


class NeedsTrust(InputError):
    """A stored run names code to import or a path to write to, and the caller has not allowed it."""


class JobError(RuntimeError):
    """The input was accepted but the job failed. Exit status 1."""


class NotFinite(JobError):
    """A reward, observation or weight became NaN or infinite."""


def full_disk_behind(error: BaseException | None) -> str | None:
    """The system's words for it, if `error` came of a disk that takes no more."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
        return error.strerror or "it is full"
    return None if error is None else full_disk_behind(error.__context__)


def suggest(word: object, choices: Iterable[str]) -> str:
    """Name the choice nearest to a misspelt word, or list the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In the rlcli checkout, run: pip install '.[{extra}]'"
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(purpose, extra) from error
