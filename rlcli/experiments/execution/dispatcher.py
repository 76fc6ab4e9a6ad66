"""The process in charge of many runs: it hands out jobs, hears how they go, and stops them on a signal."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlcli.envs.making import Factory
from rlcli.errors import InputError, JobError
from rlcli.experiments.execution.jobs import Event, Job, LiveCode, Outcome, Pool, full_disk_behind
from rlcli.experiments.execution.local_pool import LocalPool
from rlcli.experiments.group_watcher import GroupWatcher, as_group_watcher
from rlcli.experiments.results import RunsFailed
from rlcli.store.folder import RunFolder
from rlcli.training.loop import Callback
from rlcli.training.results import Result, Stopped
from rlcli.training.watcher import StopRequest, Watcher, stop_on_signals

_NO_ROOM = "Cannot write to the disk ({}). Make room, then use `rlcli resume`."


@dataclass(frozen=True)
class Options:
    """How an experiment is run. None of it is stored, and none changes a result."""

    jobs: int | None = None
    ray: str | None = None
    env: Factory | None = None
    callback: Callback | None = None
    trust: bool = False
    watcher: Watcher | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            require_count("jobs", self.jobs)
        if self.ray is not None and self.callback:
            raise InputError("A callback cannot reach runs on a Ray cluster. Use a watcher.")


def require_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise InputError(f"{name} is {value!r}: should be a whole number, at least 1.")


@dataclass
class Dispatcher:
    pool: Pool
    most_jobs: int | None
    watcher: GroupWatcher
    stop: StopRequest
    waiting: deque[Job] = field(default_factory=deque)
    running: dict[Path, Job] = field(default_factory=dict)
    failures: dict[Path, Outcome] = field(default_factory=dict)
    full_disk: str | None = None  # it stops everything, as a signal does
    _said: set[str] = field(default_factory=set)
    _stopping: bool = False

    def room_for(self, job: Job) -> int:
        return self.most_jobs or (1 if job.alone else self.pool.room_for(job))

    def run(self, jobs: Iterable[Job]) -> None:
        self.waiting += jobs
        while self.next_ended():
            pass

    def next_ended(self) -> list[Path]:
        """Work until some runs end, and return them; or none, once nothing is left or a signal has come."""
        ended: list[Path] = []
        while not ended:
            if self.stop.wanted:
                self.waiting.clear()
                if not self._stopping:
                    self._stopping = True
                    self.pool.stop()
            while self.waiting and self._fits(self.waiting[0]):
                job = self.waiting.popleft()
                self.running[job.folder] = job
                self.pool.submit(job)
            if not self.running:
                break
            for event in self.pool.events():
                self._hear(event)
                ended += [event.folder] if event.kind == "ended" else []
        return ended

    def _fits(self, job: Job) -> bool:
        return len(self.running) < min(map(self.room_for, [job, *self.running.values()]))

    def _hear(self, event: Event) -> None:
        folder, kind, value = event
        if kind == "started":
            self.watcher.run_started(folder, *value)
        elif kind == "advanced":
            self.watcher.run_advanced(folder, value)
        elif kind == "logged":
            self.watcher.run_logged(folder, value)
        elif kind == "printed":
            print(value, file=sys.stderr)
        elif kind == "ended":
            self._settle(folder, value)
        elif self._is_new(value):
            (self.watcher.warn if kind == "warn" else self.watcher.notice)(value)

    def _is_new(self, text: str) -> bool:
        """Every seed has the same things to say."""
        new = text not in self._said
        self._said.add(text)
        return new

    def _settle(self, path: Path, outcome: Outcome) -> None:
        del self.running[path]
        folder = RunFolder(path)
        record = folder.record()
        if outcome.full_disk:
            self.full_disk, self.stop.wanted = outcome.full_disk, True
        # A worker that a signal reaches while it is starting dies of it, with nothing to save.
        if outcome.error and not (self.stop.wanted and record.status != "failed"):
            self.failures[path] = outcome
            if record.status != "failed" and not outcome.refusal:
                record.status, record.error, record.mean_return = "failed", outcome.error, None
                with suppress(OSError):
                    folder.write_record(record)
        if outcome.traceback and self._is_new(outcome.traceback.rstrip().rpartition("\n")[0]):
            self.watcher.run_crashed(path, outcome.traceback)
        if not outcome.refusal:
            self.watcher.run_ended(Result.read(folder))

    def refusal_of_all(self, attempted: int) -> InputError | None:
        """The first refusal, if no run took the job."""
        refusals = [outcome.refusal for outcome in self.failures.values() if outcome.refusal]
        return refusals[0] if refusals and len(refusals) == attempted else None

    def conclude(self, result: Any, attempted: int) -> None:
        """Raise if a signal or a full disk stopped the work or any run failed."""
        if self.stop.signal:
            raise Stopped(result, self.stop.signal)
        if self.full_disk:
            raise RunsFailed(_NO_ROOM.format(self.full_disk), result)
        if refusal := self.refusal_of_all(attempted):
            raise refusal
        if self.failures:
            path, first = min(self.failures.items())
            cause = first.error if first.refusal else RunFolder(path).record().error or first.error
            which = "" if len(self.failures) == 1 else "The first was "
            raise RunsFailed(
                f"{len(self.failures)} of {len(result.runs)} runs failed. {which}{path}: {cause}", result
            )


@contextmanager
def dispatching(options: Options, env_ids: Iterable[object]) -> Iterator[Dispatcher]:
    """A dispatcher whose workers start as jobs need them, and end with the block."""
    code = LiveCode.of(options.env, env_ids)
    pool: Pool
    if options.ray is None:
        pool = LocalPool(code, options.callback)
    else:
        from rlcli.experiments.execution.ray_pool import RayPool

        pool = RayPool(options.ray, code)
    with closing(pool), stop_on_signals() as stop:
        try:
            yield Dispatcher(pool, options.jobs, as_group_watcher(options.watcher), stop)
        except OSError as error:
            if cause := full_disk_behind(error):
                raise JobError(_NO_ROOM.format(cause)) from None
            raise
