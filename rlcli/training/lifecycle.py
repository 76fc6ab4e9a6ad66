"""Training one run in its folder, from the start or from where it stopped."""

import errno
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from rlcli.compiling import CompileClock, timing_compilation
from rlcli.config import reader
from rlcli.config.base import Schedule
from rlcli.config.sources import Draft, Overrides, Source, draft_from
from rlcli.envs.making import Factory
from rlcli.errors import DamagedFile, InputError, JobError
from rlcli.store import checkpoints
from rlcli.store import trust as trusting
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.files import write_text
from rlcli.store.folder import RunFolder, RunRecord, Status, claim_folder, locked
from rlcli.store.metrics import MetricsLog
from rlcli.store.shelf import Shelf, by_step
from rlcli.training.loop import Callback, Loop
from rlcli.training.policy import PathLike, code_named_by, reading
from rlcli.training.provenance import new_record, versions
from rlcli.training.results import Result, RunFailed, Stopped
from rlcli.training.run import Run
from rlcli.training.watching import StopRequest, Watcher, stop_on_signals

# What a resumed run may change: nothing here alters what has been learned.
CHANGEABLE = (
    "steps",
    "device",
    "engine",
    "threads",
    "eval",
    "checkpoint",
    "log",
    "python_path",
    "env.id",
    "env.subprocess",
)
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


def label_for(draft: Draft, run: Run) -> str:
    """The config file's name, or failing that the agent's and the environment's."""
    config = run.config
    return draft.label or f"{config.agent.name.rpartition(':')[2]}-{config.env.id.rpartition(':')[2]}"


def write_pending(folder: RunFolder, config: dict[str, Any], record: RunRecord) -> None:
    """Make a folder a run that `resume_run` can start."""
    write_text(folder.config_file, reader.dump(config))
    folder.write_record(record)


def train_run(
    config: Source,
    overrides: Overrides = (),
    *,
    out: PathLike | None = None,
    env: Factory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> Result:
    watcher, draft = watcher or Watcher(), draft_from(config, overrides)
    with (
        timing_compilation(watcher.notice) as clock,
        Run(draft, env, trust) as run,
        stop_on_signals() as stop,
    ):
        record = new_record(run)
        folder = RunFolder(claim_folder(None if out is None else Path(out), label_for(draft, run)))
        with locked(folder.path):
            loop = Loop(run, folder, Shelf(folder), watcher, callback)
            return _carry_on(loop, record, None, stop, clock)


def resume_run(
    path: PathLike,
    overrides: Overrides = (),
    *,
    env: Factory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> Result:
    watcher, folder = watcher or Watcher(), RunFolder(Path(path))
    if not folder.record_file.exists():
        raise InputError(f"{path} is not a run's folder: it has no run.json. `rlcli list` shows the runs.")
    trusting.require(trust, folder.path, trusting.links_in(folder.path))
    record = folder.record()
    with locked(folder.path), timing_compilation(watcher.notice) as clock:
        draft = Draft(folder.config(), origin=str(folder.config_file))
        trusting.require(trust, folder.path, trusting.named_by(draft.values, with_env=True))
        for key in (changed := draft.override(overrides)):
            if not _is_changeable(key):
                raise InputError(
                    f"'{key}' cannot change in a run that has begun. These can: {', '.join(CHANGEABLE)}."
                )
        reached = isinstance(steps := draft.values.get("steps"), int) and steps <= record.steps
        if record.status == "finished" and reached and not changed and _is_whole(folder.final_checkpoint):
            watcher.notice(f"{folder.path} has already finished. Add steps=N to train it further.")
            return Result.read(folder)
        shelf = Shelf(folder)
        if stored := shelf.latest_whole_state(watcher.warn):
            with reading(stored.path):
                trusting.require(trust, folder.path, code_named_by(stored.header))
        with Run(draft, env, trust, stored) as run, stop_on_signals() as stop:
            if stored:
                _require_same_config(run, stored, folder)
            _warn_of_differences(run, record, stored, watcher)
            loop = Loop(run, folder, shelf, watcher, callback)
            if stored:
                loop.restore(stored)
            return _carry_on(loop, record, stored, stop, clock)


def _is_whole(checkpoint: Path) -> bool:
    with suppress(InputError):
        return bool(checkpoints.load(checkpoint))
    return False


def _is_changeable(key: str) -> bool:
    return any(f"{key}.".startswith(f"{allowed}.") for allowed in CHANGEABLE)


def _differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict) and not key.endswith("kwargs."):
        for name in before.keys() & now.keys():
            yield from _differences(before[name], now[name], f"{key}{name}.")
    elif before != now and not _is_changeable(key[:-1]):
        yield f"{key[:-1]} is {now!r} but was {before!r}"


def _require_same_config(run: Run, stored: Checkpoint, folder: RunFolder) -> None:
    if changes := sorted(_differences(stored.header["config"], run.config.to_dict())):
        raise DamagedFile(
            f"{folder.config_file} no longer matches the run's checkpoint: {'; '.join(changes)}."
        )
    if run.config.steps + run.config.env.num_envs <= (done := stored.header["steps"]):
        raise InputError(
            f"steps is {run.config.steps:,}, but the run has already taken {done:,}. Give the new total."
        )


def _warn_of_differences(run: Run, record: RunRecord, stored: Checkpoint | None, watcher: Watcher) -> None:
    backend = run.backend
    now = versions(backend.engine) | {
        "engine": backend.engine,
        "device": backend.device,
        "threads": backend.threads,
    }
    before = record.versions | {"engine": record.engine, "device": record.device, "threads": record.threads}
    if stored and (changes := sorted(_differences({"with": before}, {"with": now}))):
        listed = "; ".join(change.removeprefix("with.") for change in changes)
        watcher.notice(f"Since the run began, {listed}. Its last bits may differ from an unbroken run's.")
    lr = getattr(run.config.agent, "lr", None)
    if (
        stored
        and isinstance(lr, Schedule)
        and not lr.at(steps := stored.header["steps"])
        and steps < run.config.steps
    ):
        watcher.warn("agent.lr has fallen to 0 and stays there, so further steps will learn nothing.")
    record.engine, record.device, record.threads = backend.engine, backend.device, backend.threads


def _carry_on(
    loop: Loop, record: RunRecord, stored: Checkpoint | None, stop: StopRequest, clock: CompileClock
) -> Result:
    folder, agent, compiled_before = loop.folder, loop.agent, record.compile_seconds

    def note(status: Status = "running", error: str | None = None) -> None:
        final = loop.progress.scores or {} if status == "finished" else {}
        record.status, record.error = status, error
        record.steps, record.updates, record.seconds = agent.steps, agent.updates, loop.progress.seconds
        record.compile_seconds = compiled_before + clock.seconds
        record.mean_return, record.value_error = final.get("mean_return"), final.get("value_error")
        record.returns = final.get("returns", [])
        record.best_return, record.best_step = ((loop.best or {}).get(key) for key in ("mean_return", "step"))
        folder.write_record(record)

    with _recording_failure(loop, note):
        rows = [row for row in folder.metrics() if row["step"] <= loop.progress.served]
        write_text(folder.config_file, reader.dump(loop.config.to_dict()))
        note()
        loop.shelf.rewind(agent.steps, stored)
        loop.watcher.started(folder.path, loop.config, loop.run.backend, agent.steps)
        with closing(MetricsLog(folder, rows)) as log:
            note("finished" if loop.train(log, stop, note) else "interrupted")
    if stop.signal:
        raise Stopped(Result.read(folder), stop.signal)
    return Result.read(folder)


@contextmanager
def _recording_failure(loop: Loop, note: Callable[[Status, str], None]) -> Iterator[None]:
    """Mark the run as failed. The last checkpoint stays as it is, since the live state cannot be trusted."""
    try:
        yield
    except DamagedFile:
        raise
    except BaseException as error:
        ours = isinstance(error, JobError | InputError) or (
            isinstance(error, OSError) and error.errno in _DISK_ERRORS
        )
        cause = f"{error}".rstrip(".") if ours else repr(error)
        with suppress(OSError):
            note("interrupted" if isinstance(error, KeyboardInterrupt) else "failed", cause)
        if not ours:
            raise
        saved = list(by_step(loop.folder.resume_states))
        kept = (
            f"Its last good checkpoint, from step {saved[-1]:,}, is kept"
            if saved
            else "It had no checkpoint yet"
        )
        failure = RunFailed(f"{loop.folder.path} stopped at step {loop.agent.steps:,}: {cause}. {kept}.")
        with suppress(InputError):
            failure.result = Result.read(loop.folder)
        raise failure from None
