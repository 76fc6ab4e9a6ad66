"""One run of an experiment as a worker does it, and what the worker tells the process in charge."""

import _thread
import io
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import gymnasium as gym

from rlcli.config.secrets import scrubbed
from rlcli.config.sources import Overrides
from rlcli.envs.families import family_of
from rlcli.envs.making import Factory
from rlcli.errors import InputError, JobError, full_disk_behind
from rlcli.training.lifecycle import resume_run
from rlcli.training.loop import Callback
from rlcli.training.watcher import Watcher


@dataclass(frozen=True)
class Job:
    """Carry the run in `folder` to its end."""

    folder: Path
    seed: int
    threads: int
    device: str
    trust: bool
    overrides: Overrides = ()
    alone: bool = False  # its environment allows one copy, perhaps on the whole machine


@dataclass(frozen=True)
class Outcome:
    """How a job ended. With no field set, the run's own record tells the whole story."""

    error: str | None = None
    traceback: str | None = None  # of an exception in the user's code
    refusal: InputError | None = None  # the run was left untouched
    full_disk: str | None = None  # why nothing can be written, which is no fault of this run's


class Event(NamedTuple):
    folder: Path
    kind: Literal["started", "advanced", "logged", "notice", "warn", "printed", "ended"]
    value: Any


class Pool(Protocol):
    """Workers, here or on a cluster."""

    place: str  # ends the line that announces the work

    def room_for(self, job: Job) -> int:
        """How many such jobs fit at once."""

    def submit(self, job: Job) -> None: ...

    def events(self) -> list[Event]:
        """What has happened, waiting a moment if nothing has. Each job's last event is `ended`."""

    def stop(self) -> None:
        """Ask every job to save and end."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class LiveCode:
    """What exists only in the caller's process: a factory, or environments that it registered."""

    factory: Factory | None
    specs: list[gym.envs.registration.EnvSpec]

    @classmethod
    def of(cls, factory: Factory | None, env_ids: Iterable[object]) -> "LiveCode":
        known = {name for name in map(str, env_ids) if name in gym.registry and not family_of(name)}
        return cls(factory, [gym.registry[name] for name in known])

    def pickled(self) -> bytes:
        from loky.backend.reduction import dumps

        try:
            return bytes(dumps(self))
        except Exception as error:
            raise InputError(
                f"The environment cannot be sent to another process: {error}. Create what it holds "
                "inside the factory, or name it as file.py:Class."
            ) from None


Send = Callable[[Event], None]


class Relay(Watcher):
    """Passes on what a run reports, and stops the run when told to."""

    def __init__(self, folder: Path, send: Send, told_to_stop: Callable[[], bool]) -> None:
        self.folder, self._send, self._told_to_stop = folder, send, told_to_stop
        self._stopping = False

    def tell(self, kind: Any, value: Any) -> None:
        self._send(Event(self.folder, kind, value))

    def started(self, folder: Path, config: Any, backend: Any, steps: int) -> None:
        self._horizon, self._total = config.horizon, config.horizon.steps
        self.tell("started", (steps, self._total))
        self._heed()

    def advanced(self, steps: int) -> None:
        if self._horizon.steps != self._total:  # a time budget has moved it
            self._total = self._horizon.steps
            self.tell("started", (steps, self._total))
        self.tell("advanced", steps)
        self._heed()

    def logged(self, row: dict[str, float]) -> None:
        self.tell("logged", row)

    def notice(self, text: str) -> None:
        self.tell("notice", text)

    def warn(self, text: str) -> None:
        self.tell("warn", text)

    def _heed(self) -> None:
        if not self._stopping and self._told_to_stop():
            self._stopping = True
            # The run's own handler saves it at the next step. A real signal is blocked in Ray's workers.
            _thread.interrupt_main()


class _Printed(io.TextIOBase):
    """Whole lines of the user's prints, which would otherwise tear the display."""

    def __init__(self, relay: Relay) -> None:
        self._relay, self._line = relay, ""

    def write(self, text: str) -> int:
        lines, newline, self._line = (self._line + text).rpartition("\n")
        if newline:
            self._relay.tell("printed", lines)
        return len(text)


def perform(
    job: Job, folder: Path, code: LiveCode, relay: Relay, callback: Callback | None = None
) -> Outcome:
    """Do `job` on the copy of its run in `folder`."""
    for spec in code.specs:
        gym.registry.setdefault(spec.id, spec)
    printed: Any = _Printed(relay)
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            resume_run(
                folder, job.overrides, env=code.factory, callback=callback, trust=job.trust, watcher=relay
            )
    except KeyboardInterrupt:
        pass
    except (Exception, SystemExit) as error:
        return _outcome_of(error)
    return Outcome()


def _outcome_of(error: BaseException) -> Outcome:
    if cause := full_disk_behind(error):
        return Outcome(full_disk=cause)
    if isinstance(error, InputError):
        return Outcome(str(error), refusal=error)
    if isinstance(error, JobError):
        return Outcome(str(error))
    return Outcome(scrubbed(repr(error)), traceback.format_exc())
