"""`rlcli.plot`: one figure of a run's learning curves and of what its policy has learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rlcli import text
from rlcli.analysis.findings import Findings
from rlcli.errors import InputError, NeedsTrust
from rlcli.evaluation.maps import Map, Places, survey
from rlcli.evaluation.policy import PathLike, load
from rlcli.reports import curve_figure, map_figure
from rlcli.reports.style import figure_format, new_figure, paper_style, render
from rlcli.store.folder import find_runs
from rlcli.store.outputs import destination, write_output

_WIDTH = 8.0  # inches


@dataclass(frozen=True)
class Plot:
    file: Path
    curves: list[str]  # the titles of those drawn
    map: Map | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        axes = self.map and [axis.name for axis in self.map.axes]
        return {"file": str(self.file), "curves": self.curves, "map": axes, "notes": self.notes}

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        return self.file.read_bytes() if figure_format(self.file) == "png" else None


def plot(
    path: PathLike,
    out: PathLike | None = None,
    *,
    only: Literal["curves", "map"] | None = None,
    dims: Sequence[int] | None = None,
    at: Places | None = None,
    grid: Sequence[int] | None = None,
    best: bool = False,
    trust: bool = False,
) -> Plot:
    """Draw a run's curves and map, a group's curves, or a checkpoint's map.

    `dims` are the dimensions along x, y and the panels. `at` gives a dimension's value, or its range if it
    is shown. `grid` gives the rows and columns of a Discrete space.
    """
    path, file = Path(path), destination(out, path, "plot.png")
    kind, runs, name = figure_format(file), find_runs(path), text.shorten(text.printable(path), 60)
    if only not in (None, "curves", "map"):
        raise InputError(f"only is {only!r}. Choose from: curves, map.")
    if len(runs) > 1 and len(Findings.of([run.path for run in runs]).groups) > 1:
        raise InputError(
            f"{path} holds runs with different settings. Name one run or group, or draw them side by side "
            "with `rlcli compare --plot FILE`."
        )
    curves = {} if only == "map" else curve_figure.panels([run.metrics() for run in runs])
    if only == "curves" and not curves:
        raise InputError(f"{path} has no logged metrics. Name the folder of a run that has trained.")
    parts, notes, found = [], [], None
    if curves:
        title = f"{name}, {len(runs)} runs" if len(runs) > 1 else name
        parts.append((curve_figure.height(curves), partial(curve_figure.draw, found=curves, title=title)))

    if only != "curves":
        try:
            if runs and runs[0].path != path:
                raise InputError(f"A map is of one run, such as {runs[0].path}.")
            policy = load(path, best=best, trust=trust)
            with policy.backend.limited_threads():
                found = survey(policy, dims, at or {}, grid, trust)
        except InputError as error:
            if dims or at or grid or best or not curves:
                raise
            cause = "It needs --trust, since the run names code." if isinstance(error, NeedsTrust) else error
            notes.append(f"The map is left out. {cause}")
    if found:
        title = f"{'' if curves else f'{name}: '}{'best ' * best}policy after {policy.steps:,} steps"
        title = title.capitalize() if curves else title
        parts.append((map_figure.height(found), partial(map_figure.draw, found=found, title=title)))
        notes += found.notes

    heights = [height for height, _ in parts]
    with paper_style():
        figure = new_figure(_WIDTH, sum(heights))
        subfigures = figure.subfigures(len(parts), squeeze=False, height_ratios=heights)
        for subfigure, (_, draw) in zip(subfigures.flat, parts, strict=True):
            draw(subfigure)
    write_output(file, render(figure, kind))
    return Plot(file, list(curves), found, notes)
