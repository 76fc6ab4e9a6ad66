"""`rlcli.compare`: runs, groups and sweeps side by side, with a verdict."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rlcli import text
from rlcli.analysis.aggregate import MethodScore, aggregate
from rlcli.analysis.curves import CurveChoice
from rlcli.analysis.groups import Group, pool_runs
from rlcli.analysis.notes import task_notes
from rlcli.analysis.runs import read_runs
from rlcli.analysis.settings import differing
from rlcli.analysis.tasks import Task, split_by_task
from rlcli.errors import InputError, suggest
from rlcli.reports import comparison_figure, page, records, tables
from rlcli.reports.style import figure_format, save_figure
from rlcli.store.outputs import PathLike, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Comparison:
    groups: list[Group]  # in the order given
    tasks: list[Task]  # the same groups, by environment
    differing_settings: list[str]
    aggregate: list[MethodScore]
    notes: list[str]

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

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return records.to_dict(self)

    def figure(self) -> "Figure":
        """The learning curves and each seed's final score, as a Matplotlib figure."""
        return comparison_figure.draw(self.tasks)

    def save_plot(self, file: PathLike) -> Path:
        return save_figure(self.figure(), file)

    def save_csv(self, file: PathLike) -> Path:
        return write_output(file, records.to_csv(self).encode())

    def save_html(self, file: PathLike) -> Path:
        return write_output(file, page.document(self).encode())

    def __repr__(self) -> str:
        parts = [f"{task.name}\n{tables.summary(task).as_text()}" for task in self.tasks]
        return "\n\n".join([*parts, *self.notes, self.verdict])

    def _repr_html_(self) -> str:
        return page.fragment(self)


def compare(
    *paths: PathLike | Iterable[PathLike],
    curve: CurveChoice = "auto",
    plot: PathLike | None = None,
    csv: PathLike | None = None,
    html: PathLike | None = None,
) -> Comparison:
    """Compare the runs at or below `paths`, pooling those that differ only in seed.

    `curve` picks the learning curve: "eval", "train", or "auto" for evaluations if there are enough.
    `plot`, `csv` and `html` name files to write.
    """
    folders = [
        Path(path).expanduser()
        for given in paths
        for path in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    if not folders:
        raise InputError("Name at least one run, group or sweep folder to compare.")
    if curve not in get_args(CurveChoice):
        raise InputError(f"There is no curve '{curve}'. {suggest(curve, get_args(CurveChoice))}")
    if plot is not None:
        figure_format(plot)

    runs, notes = read_runs(folders)
    groups = pool_runs(runs)
    tasks = split_by_task(groups, curve)
    notes += [note for task in tasks for note in task_notes(task)]
    settings = differing([group.settings for group in groups])
    comparison = Comparison(groups, tasks, settings, aggregate(tasks), list(map(text.printable, notes)))

    if csv is not None:
        comparison.save_csv(csv)
    if plot is not None:
        comparison.save_plot(plot)
    if html is not None:
        comparison.save_html(html)
    return comparison
