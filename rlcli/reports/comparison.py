"""`rlcli.compare`: runs, groups and sweeps side by side, with a verdict."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rlcli.analysis.curves import CurveChoice
from rlcli.analysis.findings import Findings
from rlcli.errors import InputError, suggest
from rlcli.reports import comparison_figure, page, records, tables
from rlcli.reports.style import figure_format, save_figure
from rlcli.store.outputs import PathLike, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Findings):
    """The findings, with the ways to show and save them."""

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
        return "\n\n".join([self.verdict, *self.notes, *parts])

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

    comparison = Comparison.of(folders, curve)
    if csv is not None:
        comparison.save_csv(csv)
    if plot is not None:
        comparison.save_plot(plot)
    if html is not None:
        comparison.save_html(html)
    return comparison
