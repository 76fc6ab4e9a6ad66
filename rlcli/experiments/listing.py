"""What there is: the runs in a folder, the presets and the agents. No code that a run names is imported."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from rlcli.agents.registry import BUILT_IN, available
from rlcli.config import reader
from rlcli.config.schema import DEFAULT_STEPS, AgentSettings, EnvSettings
from rlcli.config.sources import presets
from rlcli.errors import InputError
from rlcli.experiments.folders import is_experiment, is_live, kind_of, read_marker
from rlcli.experiments.results import Runs, overall_status
from rlcli.experiments.study import Study
from rlcli.experiments.study_result import StudyResult
from rlcli.store.folder import RUNS, RunFolder, find_runs


@dataclass(frozen=True)
class Entry:
    """A run, a group, a sweep or a study. It can be passed wherever its path can."""

    run: Path
    kind: str
    status: str  # a run's, or "damaged"
    agents: list[str] = field(default_factory=list)
    envs: list[str] = field(default_factory=list)
    runs: int = 0
    finished: int = 0
    steps: int = 0  # the most that any of its runs has taken
    mean_return: float | None = None  # a sweep has none; a study's is its winner's on fresh seeds
    created: str = ""
    error: str | None = None

    def __fspath__(self) -> str:
        return str(self.run)


def _entry(path: Path) -> Entry:
    kind = kind_of(path) if is_experiment(path) else "run"
    members = find_runs(path)
    runs = Runs.read(path).runs
    # The seeds of a group share their config, and parsing it is the dearest part.
    configs = [member.config() for member in {member.path.parent: member for member in members}.values()]
    returns = [run.mean_return for run in runs if run.mean_return is not None]
    entry = Entry(
        path,
        kind,
        runs[0].status if kind == "run" else overall_status(run.status for run in runs),
        agents=list(dict.fromkeys(str(config["agent"].get("name")) for config in configs)),
        envs=list(dict.fromkeys(str(config["env"].get("id")) for config in configs)),
        runs=len(runs),
        finished=sum(run.status == "finished" for run in runs),
        steps=max((run.steps for run in runs), default=0),
        mean_return=fmean(returns) if returns and kind != "sweep" else None,
        created=min((member.record().created for member in members), default=""),
        error=next((run.error for run in runs if run.error), None),
    )
    if kind == "study":
        study = StudyResult(path, read_marker(path, Study))
        entry = replace(entry, status=study.status, mean_return=study.mean_return)
    if kind != "run" and (is_live(path) or any(run.status == "running" for run in runs)):
        return replace(entry, status="running")
    return entry


def _found_in(folder: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(folder):
        path = Path(parent)
        if RunFolder(path).record_file.exists() or (path != folder and is_experiment(path)):
            folders.clear()
            yield path


def list_runs(folder: str | os.PathLike[str] | None = None) -> list[Entry]:
    """What `folder` holds (by default runs/), oldest first. A group, a sweep or a study is one entry."""
    path = RUNS if folder is None else Path(os.path.expanduser(folder))
    if folder is not None and not os.path.isdir(path):
        raise InputError(f"There is no folder {path}. `rlcli list` takes runs, presets, agents or a folder.")
    entries = []
    for found in _found_in(path):
        try:
            entries.append(_entry(found))
        except InputError as error:
            entries.append(Entry(found, "?" if is_experiment(found) else "run", "damaged", error=str(error)))
    return sorted(entries, key=lambda entry: (entry.created, len(entry.run.name), entry.run))


def list_presets() -> list[dict[str, Any]]:
    """Each preset's name, agent, environment, steps and file."""
    found = []
    for name, path in presets().items():
        values = reader.read(path)[0]
        agent, env = AgentSettings.as_mapping(values["agent"]), EnvSettings.as_mapping(values["env"])
        steps = int(values.get("steps", DEFAULT_STEPS))
        found.append(
            {"name": name, "agent": agent["name"], "env": env["id"], "steps": steps, "file": str(path)}
        )
    return found


def list_agents() -> list[dict[str, str]]:
    """Each agent's name, class and summary. Those of other packages are not imported."""

    def summary(name: str, reference: str) -> str:
        module = reference.partition(":")[0]
        if name not in BUILT_IN:
            return f"From the installed package {module.partition('.')[0]}."
        return (import_module(module).__doc__ or "").partition("\n")[0]

    return [
        {"name": name, "class": reference, "summary": summary(name, reference)}
        for name, reference in available().items()
    ]
