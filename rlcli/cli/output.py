"""What every command shares: its consoles, `--json`, and how failures become exit statuses."""

import atexit
import io
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlcli.config.secrets import scrubbed
from rlcli.errors import InputError, JobError, NeedsTrust
from rlcli.text import command_line, plain

if TYPE_CHECKING:
    from rich.console import Console

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Trust = Annotated[bool, typer.Option("--trust", help="Import the code that the stored run names.")]


@cache
def console(*, stderr: bool = False) -> "Console":
    """Results go to standard output, progress and notices to standard error. Markup is off in both."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: object = "", style: str | None = None) -> None:
    console().print(plain(text), style=style, soft_wrap=True)


def notice(text: object, style: str | None = None) -> None:
    console(stderr=True).print(plain(scrubbed(str(text))), style=style, soft_wrap=True)


def print_json(result: dict[str, Any]) -> None:
    """JSON has no NaN or infinity, so they become null."""
    print(json.dumps(json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)))


def command(*words: object) -> str:
    """An rlcli command that is safe to paste into a shell."""
    return command_line(["rlcli", *(scrubbed(str(word)) for word in words)])


class _Progress(io.RawIOBase):
    """Standard error. A closed pipe or terminal loses the text, never the run."""

    name = "<stderr>"

    def __init__(self) -> None:
        # Not a FileIO: a Windows console takes UTF-8 only through the class that `open` picks for it.
        self._raw = open(2, "wb", buffering=0, closefd=False)  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def isatty(self) -> bool:
        return self._raw.isatty()

    def write(self, data: Any) -> int:
        try:
            return self._raw.write(data)
        except OSError:
            return len(data)


def _reserve_stdout() -> None:
    """Keep standard output for results: what C code, child processes and exit hooks print goes elsewhere."""
    if sys.stdout is sys.__stdout__ and sys.stdout and sys.stderr:
        sys.stdout.flush()
        sys.stdout = os.fdopen(os.dup(1), "w", 1, sys.stdout.encoding, "backslashreplace")
        os.dup2(2, 1)
        progress = io.BufferedWriter(_Progress())
        sys.stderr = io.TextIOWrapper(progress, sys.stderr.encoding, "backslashreplace", line_buffering=True)


@contextmanager
def job() -> Iterator[None]:
    """Do a command's work: explain known failures, and send users' own prints to standard error."""
    _reserve_stdout()
    try:
        with redirect_stdout(sys.stderr):
            yield
    except NeedsTrust as error:
        notice(f"Error: {error}", "red")
        notice(f"  {command(*sys.argv[1:], '--trust')}")
        raise typer.Exit(2) from None
    except (InputError, JobError) as error:
        notice(f"Error: {error}", "red")
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except (typer.Exit, typer.Abort, typer.BadParameter):
        raise
    except Exception:  # a fault in code: its traceback, whose text may come from an environment
        notice(traceback.format_exc().rstrip())
        raise typer.Exit(1) from None
    finally:
        atexit.register(setattr, sys, "stdout", sys.__stdout__)  # runs before the hooks that the job added
