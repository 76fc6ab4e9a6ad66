"""`rlcli compare`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rlcli import text
from rlcli.cli.evaluate import Baselines
from rlcli.cli.options import Stochastic
from rlcli.cli.output import Json, Trust, console, job, notice, print_json, say

if TYPE_CHECKING:
    from rlcli.analysis.findings import Findings
    from rlcli.analysis.tasks import Task
    from rlcli.reports.tables import Table

MAX_CURVE_WIDTH = 100
MIN_NAME_WIDTH = 14


def compare(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN... [env.KEY=VALUE]...",
            help="Folders of runs, groups or sweeps, then changes to the environment to test them on.",
        ),
    ],
    baselines: Baselines = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Score afresh on this many episodes. Default: 100.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Score afresh on the episodes of this seed.")
    ] = None,
    stochastic: Stochastic = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Save a .png, .svg or .pdf.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Save a self-contained page.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save one row for each run.")] = None,
    curve: Annotated[
        Literal["auto", "eval", "train"],
        typer.Option(help="The returns to draw. auto: evaluations, if every run has five or more."),
    ] = "auto",
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Put runs side by side and say which is better.

    Runs that differ only in seed are pooled into a group. With a baseline or a change to the environment,
    the final policies are scored afresh, all on the same episodes.
    """
    from rlcli.reports import comparison

    # The groups of a sweep have names such as agent.lr=0.001.
    overrides = [word for word in words if re.match(r"[\w.]+=", word) and not os.path.exists(word)]
    with job():
        result = comparison.compare(
            [word for word in words if word not in overrides], curve=curve, plot=plot, csv=csv, html=html,
            overrides=overrides, baselines=baselines or (), episodes=episodes, seed=seed,
            stochastic=stochastic, trust=trust,
        )  # fmt: skip
    if as_json:
        print_json(result.to_dict())
    else:
        show_comparison(result)
    for file in filter(None, (plot, html, csv)):
        notice(f"Saved {file}")


def show_comparison(findings: "Findings") -> None:
    """Print the verdict and the notes on it, then the evidence, and last what would settle the question."""
    from rlcli.reports import tables

    say(findings.verdict, "bold")
    for note in findings.notes:
        say(f"Note: {note}", "yellow")
    say()
    if findings.aggregate:
        _show_table(tables.across_environments(findings.aggregate))
    for task in findings.tasks:
        if len(findings.tasks) > 1 and len(task.standings) > 1:
            say(task.verdict.sentence, "bold")
            say()
        for table in (tables.summary(task), *tables.details(task)):
            _show_table(table)
        _show_curves(task)
        if task.verdict.commands:
            say("To settle it:")
            for command in task.verdict.commands:
                say(f"  {text.printable(command)}", "cyan")
            say()


def _show_table(table: "Table") -> None:
    import rich.table
    from rich.cells import cell_len

    header = table.header or [""] * len(table.rows[0])
    grid = rich.table.Table(box=None, show_header=bool(table.header), header_style="dim", pad_edge=False)
    widths = [
        max(map(cell_len, [*cells, *title.split()]))
        for title, *cells in zip(header, *table.rows, strict=True)
    ]
    room_for_names = console().width - sum(width + 2 for width in widths[1:])
    if table.numeric and room_for_names < min(widths[0], MIN_NAME_WIDTH) and len(header) > 2:
        _show_in_halves(table)
        return
    grid.add_column(header[0], overflow="fold")
    for title, width in zip(header[1:], widths[1:], strict=True):
        if table.numeric:  # figures are never cut or wrapped: names and headings give way
            grid.add_column(title, justify="right", width=width)
        else:
            grid.add_column(title, overflow="fold")
    for row in table.rows:
        grid.add_row(*row)
    if table.title:
        say(table.title, "bold")
    console().print(grid)
    if table.caption:
        say(table.caption, "dim")
    say()


def _show_in_halves(table: "Table") -> None:
    """A table too wide for the terminal, as two with the same rows."""
    middle = len(table.header) // 2 + 1
    left, right = zip(
        *((line[:middle], [line[0], *line[middle:]]) for line in (table.header, *table.rows)), strict=True
    )
    _show_table(replace(table, header=left[0], rows=list(left[1:]), caption=""))
    _show_table(replace(table, header=right[0], rows=list(right[1:]), title=""))


def _show_curves(task: "Task") -> None:
    from rich.text import Text

    from rlcli.analysis.curves import threshold_in_view
    from rlcli.reports import tables, terminal

    curves = task.curves(len(terminal.COLORS))
    if not curves:
        return
    screen = console()
    color = screen.color_system is not None and not screen.no_color and not screen.options.ascii_only
    width = max(20, min(screen.width, MAX_CURVE_WIDTH))
    say(tables.curve_title(task, len(curves)), "bold")
    threshold = threshold_in_view(list(curves.values()), task.threshold)
    drawing = terminal.draw(list(curves.values()), threshold, width, color=color)
    screen.print(Text.from_ansi(drawing), soft_wrap=True)
    legend = [
        Text(f"{'▄▄' if color else marker} {tables.curve_label(group)}", f"color({ink})")
        for group, ink, marker in zip(curves, terminal.COLORS, terminal.MARKERS, strict=False)
    ]
    if threshold is not None:
        legend.append(Text(f"-- threshold ({text.number(threshold)})", "dim"))
    one_line = Text("   ").join(legend)
    screen.print(one_line if one_line.cell_len <= screen.width else Text("\n").join(legend), soft_wrap=True)
    say()
