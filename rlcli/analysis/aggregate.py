"""One figure for each method that was run on all of several environments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlcli.analysis.groups import Group, partition
from rlcli.analysis.settings import agent_settings, fingerprint, tell_apart
from rlcli.analysis.statistics import Interval, stratified_iqm
from rlcli.analysis.tasks import Task
from rlcli.text import printable


@dataclass(frozen=True)
class MethodScore:
    name: str
    groups: list[str]  # one for each environment
    iqm: float
    interval: Interval | None


def _match(tasks: list[Task], key: Callable[[Group], str]) -> list[list[Group]]:
    """For each key that picks out exactly one scored group in every task, those groups."""
    scored = [(task, group) for task in tasks for group in task.groups if group.seeds]
    parts = partition(scored, lambda pair: key(pair[1]))
    return [[group for _, group in part] for part in parts if [task for task, _ in part] == tasks]


def _scale(groups: tuple[Group, ...]) -> list[np.ndarray]:
    """One environment's returns, from 0 for its worst seed to 1 for its best."""
    everything = np.concatenate([group.scores for group in groups])
    low, spread = everything.min(), np.ptp(everything)
    return [(np.array(group.scores) - low) / spread if spread else np.ones(group.seeds) for group in groups]


def aggregate(tasks: list[Task]) -> list[MethodScore]:
    """Best first. Empty unless two or more methods each cover all of two or more environments."""
    tasks = [task for task in tasks if not task.predicts]
    if len(tasks) < 2:
        return []
    # A method is an agent with its settings or, where those were tuned for each environment, an agent.
    methods = max(
        _match(tasks, lambda group: fingerprint(agent_settings(group.settings))),
        _match(tasks, lambda group: str(group.settings.get("agent.name"))),
        key=len,
    )
    if len(methods) < 2:
        return []
    by_task = [_scale(groups) for groups in zip(*methods, strict=True)]
    agents = [agent_settings(groups[0].settings) for groups in methods]
    scores = []
    for groups, agent, strata in zip(methods, agents, zip(*by_task, strict=True), strict=True):
        kind = agent.get("agent.name")
        name = tell_apart(printable(kind), agent, [each for each in agents if each.get("agent.name") == kind])
        scores.append(MethodScore(name, [group.name for group in groups], *stratified_iqm(strata)))
    return sorted(scores, key=lambda score: -score.iqm)
