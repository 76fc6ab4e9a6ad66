"""The comparison's figure: for each environment, the learning curves beside every seed's final score."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from rlcli import text
from rlcli.analysis import curves
from rlcli.analysis.groups import Group
from rlcli.analysis.tasks import Task
from rlcli.reports import tables
from rlcli.reports.style import COLORS, new_figure, paper_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

MAX_GROUPS = len(COLORS)
_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 2)))  # for greyscale
_MARKERS = "os^DvPX"
_GREY = "#777777"
_WIDTH = 7.0  # inches: the text width of a two-column paper
_LEGEND_LETTERS = 100  # that fit across it


def _draw_curve(axes: "Axes", curve: curves.Curve, index: int, opacity: float) -> None:
    color, marker = COLORS[index], _MARKERS[index] if curve.steps.size <= 12 else None
    axes.fill_between(curve.steps, curve.low, curve.high, color=color, alpha=opacity, linewidth=0)
    axes.plot(curve.steps, curve.mean, color=color, linestyle=_DASHES[index], marker=marker, markersize=3.5)


def _draw_seeds(axes: "Axes", group: Group, index: int) -> None:
    color = COLORS[index]
    spread = np.linspace(-0.32, 0.08, group.seeds + 2)[1:-1]  # side by side, so that equal scores all show
    axes.scatter(index + spread, group.scores, s=14, marker=_MARKERS[index], color=color, alpha=0.7, lw=0)
    if group.score is not None and group.score_interval:
        margin = max(group.score_interval[1] - group.score, 0)
        axes.errorbar(
            index + 0.22, group.score, margin, color=color, marker="_", markersize=8, elinewidth=1.2
        )


def _legend(task: Task, shown: list[Group]) -> tuple[list[str], int]:
    """The legend's labels, and how many fit on a line."""
    labels = [text.shorten(tables.curve_label(group), 80) for group in shown]
    labels = [f"{label} (n={g.seeds})" if g.seeds else label for label, g in zip(labels, shown, strict=True)]
    labels += [f"{text.shorten(text.printable(each.name), 70)} (baseline)" for each in task.baselines]
    if task.threshold is not None:
        labels.append(f"threshold ({text.number(task.threshold)})")
    return labels, max(1, min(len(labels), _LEGEND_LETTERS // (max(map(len, labels)) + 8)))


def _shown(task: Task) -> list[Group]:
    return [group for group in task.groups if group in task.ranked[:MAX_GROUPS]]


def _draw_task(panel: "SubFigure", task: Task) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter

    shown, found = _shown(task), task.curves(MAX_GROUPS)
    left, right = panel.subplots(1, 2, width_ratios=[5, 1.2 + 0.25 * len(shown)])
    handles = []
    for index, group in enumerate(shown):
        if group in found:
            _draw_curve(left, found[group], index, opacity=min(0.15, 0.45 / len(found)))
        _draw_seeds(right, group, index)
        handles.append(Line2D([], [], color=COLORS[index], ls=_DASHES[index], marker=_MARKERS[index], ms=4))
    for baseline, dashes in zip(task.baselines, cycle(_DASHES[1:])):  # the curves may be of other episodes
        handles.append(right.axhline(baseline.mean_return, color="black", linewidth=1, linestyle=dashes))
    if task.threshold is not None:
        left.axhline(task.threshold, color=_GREY, linewidth=0.8, zorder=1)
        handles.append(right.axhline(task.threshold, color=_GREY, linewidth=0.8, zorder=0.9))

    if found:
        drawn = list(found.values())
        left.set_ylim(curves.value_limits(drawn, curves.threshold_in_view(drawn, task.threshold)))
        left.set_xlim(left=0)
    else:
        left.text(0.5, 0.5, "no curve was logged", ha="center", color=_GREY, transform=left.transAxes)
    best_of = f" (best {len(shown)} of {len(task.groups)})" if len(shown) < len(task.groups) else ""
    left.set(title=text.shorten(task.name, 56) + best_of, xlabel="Environment steps")
    left.set_ylabel(curves.LABELS[task.metric].capitalize())
    left.xaxis.set_major_formatter(EngFormatter(sep=""))
    right.set(
        xlabel="Each seed",
        ylabel=tables.score_name(task).capitalize(),
        xticks=[],
        xlim=(-0.6, len(shown) - 0.4),
    )
    for axes in (left, right):
        axes.grid(axis="y")
    labels, columns = _legend(task, shown)
    panel.legend(handles, labels, loc="outside lower center", ncols=columns, handlelength=3, fontsize=8)


def _height(task: Task) -> float:
    labels, columns = _legend(task, _shown(task))
    return 2.8 + 0.18 * -(-len(labels) // columns)


def draw(tasks: list[Task]) -> "Figure":
    heights = [_height(task) for task in tasks]
    with paper_style():
        figure = new_figure(_WIDTH, sum(heights))
        panels = figure.subfigures(len(tasks), squeeze=False, height_ratios=heights)
        for panel, task in zip(panels.flat, tasks, strict=True):
            _draw_task(panel, task)
    return figure
