"""Training one run in its folder, from the start or from where it stopped."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rlcli.agents.registry import BUILT_IN
from rlcli.compiling import CompileClock, timing_compilation
from rlcli.config import reader, secrets
from rlcli.config.sources import Draft, Overrides, Source, draft_from
from rlcli.envs.making import Factory
from rlcli.errors import InputError, JobError, full_disk_behind
from rlcli.evaluation.policy import PathLike, reading, unfamiliar_code
from rlcli.store import trust as trusting
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.files import write_text
from rlcli.store.folder import RunFolder, RunRecord, Status, claim_folder
from rlcli.store.locks import locked
from rlcli.store.metrics import MetricsLog
from rlcli.store.retention import CheckpointKeeper, by_step
from rlcli.training import resuming
from rlcli.training.loop import Callback, Loop
from rlcli.training.provenance import new_record
from rlcli.training.results import Result, RunFailed, Stopped
from rlcli.training.run import Run
from rlcli.training.watcher import StopRequest, Watcher, stop_on_signals

_NORMALIZING_WRAPPERS = {
    "NormalizeObservation": "normalize_observations",
    "NormalizeReward": "normalize_rewards",
}


def label_for(draft: Draft, run: Run) -> str:
    """The config file's name, or failing that the agent's and the environment's."""
    config = run.config
    return draft.label or f"{config.agent.name.rpartition(':')[2]}-{config.env.id.rpartition(':')[2]}"


def write_pending(folder: RunFolder, config: dict[str, Any], record: RunRecord) -> None:
    """Make a folder a run that `resume_run` can start."""
    write_text(folder.config_file, reader.dump(config))
    folder.write_record(record)


def _without_compiling(clock: CompileClock) -> Callable[[], float]:
    return lambda: time.perf_counter() - clock.seconds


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
        Run(draft, env, trust, clock=_without_compiling(clock)) as run,
        stop_on_signals() as stop,
    ):
        record, loop = new_record(run), Loop(run, watcher, callback)
        _warn_before_training(run, watcher)
        folder = RunFolder(claim_folder(None if out is None else Path(out), label_for(draft, run)))
        run.remember_as_trusted()
        with locked(folder.path):
            return _carry_on(loop, CheckpointKeeper(folder), record, None, stop, clock)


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
    if not os.path.exists(folder.record_file):
        raise InputError(f"{path} is not a run's folder: it has no run.json. `rlcli list` shows the runs.")
    trusting.require(trust, folder.path, trusting.links_in(folder.path))
    with locked(folder.path), timing_compilation(watcher.notice) as clock:
        record = resuming.record_if_whole(folder, watcher)
        draft = Draft(folder.config(), origin=str(folder.config_file))
        trusting.require(trust, folder.path, trusting.unfamiliar(draft.values))
        resuming.require_changeable(changed := draft.override(overrides))
        if record and not changed and resuming.has_finished(folder, record, draft.values.get("steps")):
            watcher.notice(f"{folder.path} has already finished. {resuming.how_to_extend(record)}")
            return Result.read(folder)
        if record:
            resuming.require_room(record, changed, draft.values.get("steps"))
        keeper = CheckpointKeeper(folder)
        if stored := keeper.latest_whole_state(watcher.warn):
            with reading(stored.path):
                trusting.require(trust, folder.path, unfamiliar_code(stored.header))
        else:
            resuming.require_nothing_to_lose(folder, record)
        with (
            Run(draft, env, trust, stored, _without_compiling(clock), resuming=True) as run,
            stop_on_signals() as stop,
        ):
            if stored:
                resuming.require_same_config(run, stored, folder)
            record, loop = record or new_record(run), Loop(run, watcher, callback)
            if stored:
                resuming.warn_of_differences(run, record, stored.header, watcher)
                loop.restore(stored, folder.best_checkpoint)
            else:
                _warn_before_training(run, watcher)
            return _carry_on(loop, keeper, record, stored, stop, clock)


def _warn_before_training(run: Run, watcher: Watcher) -> None:
    for notice in run.envs.notices:
        watcher.notice(notice)
    if run.agent.caution:
        watcher.warn(run.agent.caution)
    for wrapper in run.config.env.wrappers:
        if key := _NORMALIZING_WRAPPERS.get(wrapper.name.removeprefix("gymnasium.wrappers.")):
            watcher.warn(
                f"{wrapper.name} keeps statistics that neither evaluation nor a loaded policy shares, "
                f"so scores will mislead. Remove it: agents with a network have agent.{key}."
            )


def _note_what_never_happened(loop: Loop, folder: RunFolder) -> None:
    if not loop.agent.updates and loop.config.agent.name in BUILT_IN:
        loop.watcher.notice("The run ended before its first update, so it has learned nothing. Raise steps.")
    if loop.config.agent.prediction and (loop.progress.scores or {}).get("value_error") is None:
        loop.watcher.notice(
            "There is no value error: every episode was cut off too soon for its returns to be known. "
            "Lower agent.gamma, or raise env.max_episode_steps."
        )
    if keys := loop.config.log.info:
        tags = {tag for row in folder.metrics() for tag in row}
        if unseen := [key for key in keys if f"info/{key}" not in tags]:
            loop.watcher.notice(f"log.info: no step's info held a number under {', '.join(unseen)}.")


def _carry_on(
    loop: Loop,
    keeper: CheckpointKeeper,
    record: RunRecord,
    stored: Checkpoint | None,
    stop: StopRequest,
    clock: CompileClock,
) -> Result:
    folder, agent, backend = keeper.folder, loop.agent, loop.run.backend
    compiled_before = record.compile_seconds
    record.engine, record.device, record.threads = backend.engine, backend.device, backend.threads

    def note(status: Status = "running", error: str | None = None) -> None:
        final = loop.progress.scores or {} if status == "finished" else {}
        record.status, record.error = status, error and secrets.scrubbed(error)
        record.steps, record.updates, record.seconds = agent.steps, agent.updates, loop.progress.seconds
        record.compile_seconds = compiled_before + clock.seconds
        record.mean_return, record.value_error = final.get("mean_return"), final.get("value_error")
        record.returns = final.get("returns", [])
        record.best_return, record.best_step = ((loop.best or {}).get(key) for key in ("mean_return", "step"))
        record.actions, record.cap, record.capped = (
            final.get("actions", "greedy"),
            final.get("cap"),
            final.get("capped", 0),
        )
        record.stopped_by, record.pace = loop.stopping.reason if final else None, loop.stopping.pace
        if start := loop.run.start:
            record.started_from = {
                "checkpoint": str(start.checkpoint.path),
                "agent": start.config.agent.name,
                "steps": start.steps,
            }
        record.task_files, record.agent_files = loop.run.task_files, loop.run.agent_files
        folder.write_record(record.model_copy(update=asdict(loop.diagnosis)))

    rows = [row for row in folder.metrics() if row["step"] <= loop.progress.served]
    if loop.progress.scores and not rows:
        loop.watcher.warn(f"{folder.metrics_file} is empty or gone, so the curves start again here.")
    try:
        write_text(folder.config_file, reader.dump(loop.config.to_dict()))
        note()
        keeper.rewind(agent.steps, stored)
        loop.watcher.started(folder.path, loop.config, backend, agent.steps)
        with closing(MetricsLog(folder, rows)) as log:
            note("finished" if loop.train(keeper, log, stop, note) else "interrupted")
    except BaseException as error:  # nothing is saved now, since the live state cannot be trusted
        cause = _cause_in_words(error)
        with suppress(OSError):
            note("interrupted" if isinstance(error, KeyboardInterrupt) else "failed", cause or repr(error))
        if cause is None:
            raise
        raise _failure(folder, agent.steps, cause) from None
    if stop.signal:
        raise Stopped(Result.read(folder), stop.signal)
    if record.status == "finished":
        _note_what_never_happened(loop, folder)
    return Result.read(folder)


def _cause_in_words(error: BaseException) -> str | None:
    """None for a fault in somebody's code, which keeps its traceback."""
    if isinstance(error, OSError) and (full := full_disk_behind(error)):
        return f"cannot write to the disk ({full}). Make room, then use `rlcli resume`"
    if isinstance(error, SystemExit):
        return f"the environment or a plug-in called exit({error.code!r})"
    return str(error).rstrip(".") if isinstance(error, JobError | InputError) else None


def _failure(folder: RunFolder, steps: int, cause: str) -> RunFailed:
    saved = max(by_step(folder.resume_states), default=None)
    kept = "It had no checkpoint yet" if saved is None else f"Its checkpoint from step {saved:,} is kept"
    if folder.best_checkpoint.exists():
        best = f"best policy so far is kept, in {folder.best_checkpoint}"
        kept = f"Its {best}" if saved is None else f"{kept}. The {best}"
    cause = secrets.scrubbed(cause)
    failure = RunFailed(f"{folder.path} stopped at step {steps:,}: {cause}. {kept}.")
    with suppress(InputError):  # on a full disk, run.json may be stale or absent
        failure.result = replace(Result.read(folder), status="failed", error=cause)
    return failure
