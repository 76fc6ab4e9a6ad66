"""Restating runs' settings so that they differ only where the runs' problems or methods do."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rlcli.analysis.groups import partition
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.settings import (
    CAP,
    DIGEST_LETTERS,
    FILES,
    START,
    Settings,
    agent_settings,
    file_named,
    fingerprint,
    task_settings,
)

Files = dict[str, str]  # a digest of each file, by its name

_PATH = re.compile(r"(?:.*[/\\])?([^/\\]+?)(:[^/\\]+)?")  # folders, then the name and any :Class


def _renamed(value: Any, names: dict[str, str]) -> Any:
    """`value` with each path or module of a known file replaced by the name that the file goes by."""
    if isinstance(value, dict):
        return {key: _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    if isinstance(value, str) and (path := _PATH.fullmatch(value)):
        name, member = path.groups("")
        if name in names:
            return names[name] + member
        if member and (module := f"{name.rpartition('.')[2]}.py") in names:
            return names[module] + member
    return value


def _by_contents(
    runs: list[StoredRun], section: str, recorded: list[Files], scope: Callable[[Settings], Settings]
) -> list[StoredRun]:
    """The files of `section`, env or agent, stand for their contents: not for their folders or names.

    A run that recorded no files goes by its paths. It is taken to have had the contents that other runs
    found there, unless they disagree.
    """
    places = [fingerprint([scope(run.settings) | {CAP: None}, run.settings["python_path"]]) for run in runs]
    found_at: dict[str, dict[str, Files]] = defaultdict(dict)
    for place, files in zip(places, recorded, strict=True):
        if files:
            found_at[place][fingerprint(files)] = files

    first_seen: dict[str, Files] = {}  # so that renamed files keep the names that they first had
    restated = []
    for run, place, files in zip(runs, places, recorded, strict=True):
        if not files and len(found_at[place]) == 1:
            [files] = found_at[place].values()
        if files:
            first = first_seen.setdefault(fingerprint(sorted(files.values())), files)
            name_of = {digest: name for name, digest in first.items()}
            names = {name: name_of[digest] for name, digest in files.items()}
            own = {
                key: value
                for key, value in run.settings.items()
                if key.removeprefix("eval.").startswith(f"{section}.")
            }
            versions = {f"{section}.{FILES}.{name}": first[name][:DIGEST_LETTERS] for name in first}
            run = replace(run, settings=run.settings | _renamed(own, names) | versions)
        restated.append(run)
    return restated


def cap_matters(runs: list[StoredRun]) -> bool:
    caps = {run.record.cap for run in runs if run.score is not None}
    return len(caps) > 1 and any(run.record.capped for run in runs)


def _found_by_path(run: StoredRun) -> bool:
    """Whether only `python_path` says which modules the run used."""
    return run.settings.get("python_path") is not None and not any(map(file_named, run.settings))


def _by_source(runs: list[StoredRun]) -> list[StoredRun]:
    """Seeds that each started from their own seed of one group have that group as their common source."""

    def source(run: StoredRun) -> tuple[object, str]:
        return run.path.absolute().parent, str(run.settings.get(START))

    # One policy for all the seeds of a group is the namesake of one of them by chance.
    for_all = {source(same[0]) for same in partition(runs, source) if len({run.seed for run in same}) > 1}

    def restated(run: StoredRun) -> StoredRun:
        if not isinstance(path := run.settings.get(START), str) or source(run) in for_all:
            return run
        pattern = re.sub(rf"(?<=[/\\]seed-){run.seed}(?=(?:[/\\]checkpoints[/\\][^/\\]+)?$)", "{seed}", path)
        return replace(run, settings=run.settings | {START: pattern})

    return list(map(restated, runs))


def restate(runs: list[StoredRun]) -> list[StoredRun]:
    """Files count by their contents, and evaluation's cap only where it cut an episode short."""
    runs = _by_contents(_by_source(runs), "env", [run.record.task_files for run in runs], task_settings)
    runs = _by_contents(runs, "agent", [run.record.agent_files for run in runs], agent_settings)
    uncapped = partition(runs, lambda run: fingerprint(task_settings(run.settings) | {CAP: None}))
    capped = {run for same_task in uncapped if cap_matters(same_task) for run in same_task}

    def relevant(run: StoredRun) -> Settings:
        applies = {CAP: run in capped, "python_path": _found_by_path(run)}
        return {key: value for key, value in run.settings.items() if applies.get(key, True)}

    return [replace(run, settings=relevant(run)) for run in runs]
