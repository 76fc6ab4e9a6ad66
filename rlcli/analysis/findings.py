"""All that a comparison of stored runs finds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rlcli import text
from rlcli.analysis.aggregate import MethodScore, aggregate
from rlcli.analysis.curves import CurveChoice
from rlcli.analysis.groups import Group, pool_runs
from rlcli.analysis.identity import restate
from rlcli.analysis.notes import edit_notes, task_notes
from rlcli.analysis.runs import StoredRun, read_runs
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
    def of(
        cls,
        folders: Iterable[Path],
        curve: CurveChoice = "auto",
        rescore: Callable[[list[StoredRun]], list[StoredRun]] = list,
        options: Sequence[str] = (),
    ) -> Self:
        """`rescore` may score the runs afresh, as these `options` of the command would."""
        runs, notes = read_runs(folders)
        groups = pool_runs(rescore(restate(runs)))
        tasks = split_by_task(groups, curve, options)
        notes += [note for task in tasks for note in task_notes(task)]
        notes += edit_notes(groups, rescored=any(task.rescored for task in tasks))
        settings = differing([group.settings for group in groups])
        return cls(groups, tasks, settings, aggregate(tasks), list(map(text.printable, notes)))

    @property
    def winner(self) -> str | None:
        """The group or baseline that beat every other. None if there is none, or environments differ."""
        return self.tasks[0].verdict.winner if len(self.tasks) == 1 else None

    @property
    def verdict(self) -> str:
        if len(self.tasks) == 1:
            return self.tasks[0].verdict.sentence
        opening = "Scores from different environments or tasks are never ranked against each other"
        if all(len(task.standings) == 1 for task in self.tasks):
            return f"{opening}, so there is no winner among {text.listing([t.name for t in self.tasks])}."
        wins = [f"{task.verdict.winner} wins on {task.name}" for task in self.tasks if task.verdict.winner]
        if undecided := [task.name for task in self.tasks if not task.verdict.winner]:
            wins.append(f"the data supports no winner on {text.listing(undecided)}")
        return f"{opening}: {'; '.join(wins)}."
