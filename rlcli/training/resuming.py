"""What is checked before a stored run goes on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from rlcli.config.base import Schedule
from rlcli.config.sources import without_places
from rlcli.envs import identity
from rlcli.envs.making import FROM_PYTHON
from rlcli.errors import DamagedFile, InputError
from rlcli.store import checkpoints
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.folder import RunFolder, RunRecord
from rlcli.store.retention import by_step, how_to_restart
from rlcli.text import listing
from rlcli.training.provenance import versions
from rlcli.training.run import Run
from rlcli.training.watcher import Watcher

# What a resumed run may change: nothing here alters what has been learned.
CHANGEABLE = (
    "steps",
    "device",
    "engine",
    "threads",
    "eval",
    "stop",
    "checkpoint",
    "log",
    "python_path",
    "env.id",
    "env.subprocess",
)
_BACKEND = ("engine", "device", "threads")


def record_if_whole(folder: RunFolder, watcher: Watcher) -> RunRecord | None:
    try:
        return folder.record()
    except DamagedFile as error:
        watcher.warn(f"{str(error).rstrip('.')}. It will be written anew.")
        return None


def has_finished(folder: RunFolder, record: RunRecord, steps: object) -> bool:
    if (
        record.status == "finished"
        and isinstance(steps, int)
        and (steps <= record.steps or record.stopped_by not in (None, "steps"))
    ):
        with suppress(InputError):  # a damaged final policy is written again
            return bool(checkpoints.load(folder.final_checkpoint))
    return False


def how_to_extend(record: RunRecord) -> str:
    limit = record.stopped_by or "steps"
    return f"To train it further, {'add steps=N' if limit == 'steps' else f'change stop.{limit}'}."


def require_room(record: RunRecord, changed: list[str], steps: object) -> None:
    """Raising one limit does nothing while the run stands at the other."""
    more_steps = "steps" in changed and isinstance(steps, int | float) and steps > record.steps
    more_time = any(key in ("stop", "stop.seconds") for key in changed)
    out_of_steps = record.stopped_by == "steps" and more_time and not more_steps
    if out_of_steps or (record.stopped_by == "seconds" and more_steps and not more_time):
        raise InputError(f"The run has used up its {record.stopped_by}. {how_to_extend(record)}")


def require_nothing_to_lose(folder: RunFolder, record: RunRecord | None) -> None:
    """With no resume state a run starts again, which is right only if its first save never ended."""
    policies = len(by_step(folder.checkpoints)) + folder.final_checkpoint.exists()
    cut_short = record is not None and (record.status == "failed" or not record.steps)
    if policies > (1 if cut_short else 0):
        raise InputError(
            f"{folder.path} cannot go on: {folder.resume_states} is gone. {how_to_restart(folder)}"
        )


def _is_changeable(key: str) -> bool:
    return any(f"{key}.".startswith(f"{allowed}.") for allowed in CHANGEABLE)


def require_changeable(keys: Iterable[str]) -> None:
    for key in keys:
        if not (_is_changeable(key) or key.startswith(("env.kwargs", "env.wrappers"))):  # a secret, or a path
            raise InputError(
                f"'{key}' cannot change in a run that has begun. These can: {', '.join(CHANGEABLE)}."
            )


def _differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict) and not (key.endswith("kwargs.") or "start" in now):
        for name in before.keys() & now.keys():
            yield from _differences(before[name], now[name], f"{key}{name}.")
    elif before != now and not _is_changeable(key[:-1]):
        yield f"{key[:-1]} is {now!r} but was {before!r}"


def require_same_config(run: Run, stored: Checkpoint, folder: RunFolder) -> None:
    if changes := sorted(_differences(*map(without_places, (stored.header["config"], run.config.to_dict())))):
        raise InputError(
            f"The config of {folder.path} no longer matches the run's checkpoint: {'; '.join(changes)}. "
            f"To go on with other settings, train with --from {folder.path}."
        )
    before, now = stored.header["config"]["env"]["id"], run.config.env.id
    if FROM_PYTHON not in (before, now) and before.rpartition(":")[2] != now.rpartition(":")[2]:
        raise InputError(
            f"The run began on {before}, not {now}. env.id may change only to follow moved code."
        )
    if run.config.steps + run.config.env.num_envs <= (done := stored.header["steps"]):
        raise InputError(
            f"steps is {run.config.steps:,}, but the run has already taken {done:,}. Give the new total."
        )


def warn_of_differences(run: Run, record: RunRecord, header: dict[str, Any], watcher: Watcher) -> None:
    backend, steps = run.backend, header["steps"]
    edited = identity.changes(header["task_files"], run.task_files)
    if not run.has_task_of(header):
        what = listing(edited) if edited else "eval.env"
        watcher.warn(f"{what} changed since the run was saved. This is another task, so `best` starts again.")
    if edited := identity.changes(record.agent_files, run.agent_files):
        watcher.warn(f"{listing(edited)} changed since the run was saved, so it goes on with another agent.")
    now = versions(backend.engine) | {key: getattr(backend, key) for key in _BACKEND}
    before = record.versions | {key: getattr(record, key) for key in _BACKEND}
    if changes := [f"{k} is {now[k]} but was {was}" for k, was in before.items() if now.get(k, was) != was]:
        watcher.notice(f"Now {'; '.join(changes)}. The last bits may differ from an unbroken run's.")
    lr = getattr(run.config.agent, "lr", None)
    if isinstance(lr, Schedule) and lr.start and not lr.at(steps) and steps < run.config.steps:
        watcher.warn("agent.lr has fallen to 0 and stays there, so further steps will learn nothing.")
