"""All that a comparison of stored runs finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rlcli import text
from rlcli.analysis.aggregate import MethodScore, aggregate
from rlcli.analysis.curves import CurveChoice
from rlcli.analysis.groups import Group, pool_runs
from rlcli.analysis.identity import restate
from rlcli.analysis.notes import edit_notes, task_notes
from rlcli.analysis.runs import read_runs
from rlcli.analysis.settings import differing
from rlcli.analysis.tasks import Task, split_by_task


@dataclass(frozen=True, eq=False)
class Findings:
    groups: list[Group]  # in the order given
    tasks: list[Task]  # the same groups, by environment
    differing_settings: list[str]
    aggregate: list[MethodScore]
    notes: list[str]

    @classmethod
    def of(cls, folders: Iterable[Path], curve: CurveChoice = "auto") -> Self:
        runs, notes = read_runs(folders)
        groups = pool_runs(restate(runs))
        tasks = split_by_task(groups, curve)
        notes += [note for task in tasks for note in task_notes(task)] + list(edit_notes(groups))
        settings = differing([group.settings for group in groups])
        return cls(groups, tasks, settings, aggregate(tasks), list(map(text.printable, notes)))

    @property
    def winner(self) -> str | None:
        """The group that beat every other. None if the data supports none, or environments differ."""
        return self.tasks[0].verdict.winner if len(self.tasks) == 1 else None

    @property
    def verdict(self) -> str:
        if len(self.tasks) == 1:
            return self.tasks[0].verdict.sentence
        opening = "Scores from different environments or tasks are never ranked against each other"
        if all(len(task.groups) == 1 for task in self.tasks):
            return f"{opening}, so there is no winner among {text.listing([t.name for t in self.tasks])}."
        wins = [f"{task.verdict.winner} wins on {task.name}" for task in self.tasks if task.verdict.winner]
        if undecided := [task.name for task in self.tasks if not task.verdict.winner]:
            wins.append(f"the data supports no winner on {text.listing(undecided)}")
        return f"{opening}: {'; '.join(wins)}."
