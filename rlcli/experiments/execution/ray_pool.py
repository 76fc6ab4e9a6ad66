"""Workers on a Ray cluster. A job is one task: the run's files go out with it, and are its result."""

import importlib
import logging
import os
import pickle
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import rlcli
from rlcli.config import references
from rlcli.config.sources import Draft
from rlcli.engines.backend import allotted
from rlcli.errors import InputError, JobError, import_extra
from rlcli.experiments.execution import shipping
from rlcli.experiments.execution.jobs import Event, Job, LiveCode, Outcome, Relay, perform
from rlcli.experiments.execution.ray_events import EventQueue
from rlcli.experiments.execution.shipping import Files
from rlcli.processes import SHORT_SPINS, default_variables, in_a_safe_folder
from rlcli.store.folder import RunFolder
from rlcli.store.locks import locked

_RETRIES = 3  # of a job whose worker or node is lost
_POST_SECONDS = 0.25

# Ray otherwise learns this machine's address by opening a socket towards a public DNS server. A
# client has no use for that address, and with this switch off Ray does not look for it.
_QUIET = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


class RayPool:
    def __init__(self, address: str, code: LiveCode) -> None:
        if address.strip() in ("", "local"):  # Ray would start a cluster of its own
            raise InputError("--ray needs a running cluster: HOST:PORT, ray://HOST:PORT or auto.")
        self._code, self.place = code.pickled(), f" on Ray at {address}"
        with ExitStack() as variables:
            variables.enter_context(default_variables(_QUIET))
            self._ray: Any = import_extra("ray", "ray", "--ray")
            self._connected_here = not self._ray.is_initialized()
            if self._connected_here:
                _connect(self._ray, address)
            self._variables = variables.pop_all()
        self._event_queue = self._ray.remote(num_cpus=0, max_restarts=-1)(EventQueue).remote()
        # A worker keeps the first GPU that it has used, so it must end with its task. Ray sees to that
        # only for a function that is declared with a GPU, not for one given a GPU through `options`.
        self._task_by_gpus = [
            self._ray.remote(max_retries=_RETRIES, num_gpus=gpus)(task)
            for gpus, task in enumerate((_perform_there, _perform_on_a_gpu))
        ]
        self._tasks: dict[Any, Job] = {}
        self._started: set[Path] = set()
        self._named: dict[Any, Any] = {}  # the user's files, sent once for all the jobs that name them
        self._stopping = False
        self._resources, self._counted_at = self._ray.cluster_resources(), time.monotonic()

    def room_for(self, job: Job) -> int:
        if time.monotonic() - self._counted_at > 5:  # nodes come and go
            self._resources, self._counted_at = self._ray.cluster_resources(), time.monotonic()
        needs = _needs(job)
        fits = (self._resources.get(name, 0) // needs[name] for name in needs if needs[name])
        return max(1, int(min(fits)))

    def submit(self, job: Job) -> None:
        draft = Draft(RunFolder(job.folder).config())
        draft.override(job.overrides)
        draft.anchor_paths()
        if (named := shipping.named_paths(draft.values)) not in self._named:
            self._named[named] = self._ray.put(shipping.pack_named(*named))
        needs = _needs(job := _as_overridden(job, draft.values))
        folder: Any = str(job.folder)  # a Path cannot be unpickled on another kind of system
        task = (
            self._task_by_gpus[needs["GPU"]]
            .options(num_cpus=needs["CPU"])
            .remote(
                replace(job, folder=folder),
                shipping.pack_run(job.folder),
                self._named[named],
                self._code,
                self._event_queue,
                rlcli.__version__,
            )
        )
        self._tasks[task] = job

    def events(self) -> list[Event]:
        done, _ = self._ray.wait(list(self._tasks), timeout=_POST_SECONDS)
        events = list(self._collect())
        for task in done:
            job = self._tasks.pop(task)
            self._started.discard(job.folder)
            events.append(Event(job.folder, "ended", self._bring_home(job, task)))
        for task, job in self._tasks.items():
            if self._stopping and job.folder not in self._started:  # it may be queued behind others' work
                self._ray.cancel(task)
        return events

    def _collect(self) -> Iterator[Event]:
        posted = []
        with suppress(self._ray.exceptions.RayError):  # progress is not worth failing for
            posted = self._ray.get(self._event_queue.collect.remote(self._stopping), timeout=5)
        live = {str(job.folder): job.folder for job in self._tasks.values()}
        for name, kind, value in (event for batch in posted for event in pickle.loads(batch)):
            if name not in live:
                continue
            event = Event(live[name], kind, value)
            if event.kind == "started":
                if event.folder in self._started:
                    yield Event(event.folder, "notice", f"{event.folder} lost its worker, and starts again.")
                self._started.add(event.folder)
            yield event

    def _bring_home(self, job: Job, task: Any) -> Outcome:
        try:
            outcome, files = self._ray.get(task)
        except self._ray.exceptions.TaskCancelledError:
            return Outcome()
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            return Outcome(f"the cluster could not run it: {type(cause).__name__}: {cause}")
        if not outcome.refusal:
            with locked(job.folder):
                shipping.update_run(job.folder, files)
        return outcome

    def stop(self) -> None:
        self._stopping = True

    def close(self) -> None:
        with self._variables:
            if self._connected_here:
                self._ray.shutdown()
                return
            for task in self._tasks:
                self._ray.cancel(task, force=True)
            self._ray.kill(self._event_queue)


def _connect(ray: Any, address: str) -> None:
    # Ray puts the working directory on its workers' path, and it may be someone else's run.
    is_on_our_path = os.getcwd() in map(os.path.abspath, sys.path)
    try:
        _knock(address)
        with nullcontext() if is_on_our_path else in_a_safe_folder():
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Ray cluster at {address}: {str(error).rstrip('.')}. "
            "Give HOST:PORT on one of its nodes, and ray://HOST:10001 anywhere else."
        ) from None


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    if address != "auto":
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError("it needs a host and a port")
        socket.create_connection((place.hostname, place.port), timeout=10).close()


def _as_overridden(job: Job, config: dict[str, Any]) -> Job:
    """`job` holds what its run last had, but a resume may ask for other hardware."""
    device, threads = config.get("device", "auto"), config.get("threads")
    return replace(
        job,
        device=job.device if device == "auto" else str(device),
        threads=threads if isinstance(threads, int) else job.threads,
    )


def _needs(job: Job) -> dict[str, int]:
    return {"CPU": max(1, job.threads), "GPU": int(job.device.startswith("cuda"))}


class _Post:
    """A task's line to the event_queue. Events go in batches, and the answer says whether to stop."""

    def __init__(self, event_queue: Any) -> None:
        self._event_queue, self._events, self._sent_at = event_queue, list[Event](), 0.0
        self.told_to_stop = False

    def send(self, event: Event) -> None:
        self._events.append(event)
        if event.kind == "started" or time.monotonic() - self._sent_at > _POST_SECONDS:
            self.flush()

    def flush(self) -> None:
        import ray

        batch, self._events = pickle.dumps(self._events), []
        with suppress(ray.exceptions.RayError, TimeoutError):
            # Not `ray.get`, which would lend this task's cores to another.
            self.told_to_stop = self._event_queue.post.remote(batch).future().result(timeout=5)
        self._sent_at = time.monotonic()


@cache
def _scratch_path() -> Path:
    """One for all of a worker's jobs, since the modules that it has imported remember where they were."""
    with tempfile.TemporaryDirectory(prefix="rlcli-") as name:
        return Path(name)


@contextmanager
def _scratch(named: Files) -> Iterator[Path]:
    (scratch := _scratch_path()).mkdir(0o700)
    try:
        shipping.unpack(named, scratch / "files")
        importlib.invalidate_caches()
        os.environ[references.SHIPPED] = str(scratch / "files")
        yield scratch
    finally:
        os.environ.pop(references.SHIPPED, None)
        shutil.rmtree(scratch, ignore_errors=True)


def _perform_there(
    job: Job, run: Files, named: Files, code: bytes, event_queue: Any, version: str
) -> tuple[Outcome, Files]:
    if version != rlcli.__version__:
        raise JobError(f"a node has rlcli {rlcli.__version__}, not {version}. Install the same on each.")
    post = _Post(event_queue)
    # A task sees every GPU and core of its node, whatever it was given.
    with _scratch(named) as scratch, allotted(job.device, _needs(job)["CPU"]), default_variables(SHORT_SPINS):
        shipping.unpack(run, folder := scratch / "run")
        relay = Relay(job.folder, post.send, lambda: post.told_to_stop)
        outcome = perform(job, folder, pickle.loads(code), relay)
        post.flush()
        if outcome.refusal:
            message = str(outcome.refusal).replace(str(folder), str(job.folder))
            outcome = replace(outcome, error=message, refusal=type(outcome.refusal)(message))
        return outcome, shipping.pack_run(folder)


def _perform_on_a_gpu(*arguments: Any) -> tuple[Outcome, Files]:
    """Ray keeps one set of worker rules for each function."""
    return _perform_there(*arguments)
