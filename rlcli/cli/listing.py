"""`rlcli list`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

import typer

import rlcli
from rlcli import text
from rlcli.cli.output import Json, console, job, notice, print_json

if TYPE_CHECKING:
    from rlcli.experiments.listing import Entry

_STATUS_STYLES = {"finished": "green", "running": "cyan", "failed": "red", "damaged": "red"}
_NUMERIC = {"steps", "return", "done"}


def list_things(
    what: Annotated[
        str, typer.Argument(metavar="[runs|presets|agents|FOLDER]", help="runs shows the folder runs/.")
    ] = "runs",
    as_json: Json = False,
) -> None:
    """Show the runs with their status, the presets or the agents."""
    show = {"presets": _list_presets, "agents": _list_agents}.get(what)
    if show:
        show(as_json)
    else:
        _list_runs(None if what == "runs" else what, as_json)


def _list_presets(as_json: bool) -> None:
    with job():
        presets = rlcli.list_presets()
    if as_json:
        print_json({"presets": presets})
    else:
        columns = ["name", "agent", "env", "steps"]
        _show(columns, [[_cell(preset[column]) for column in columns] for preset in presets])


def _list_agents(as_json: bool) -> None:
    with job():
        agents = rlcli.list_agents()
    if as_json:
        print_json({"agents": agents})
    else:
        _show(["name", "summary"], [[agent["name"], agent["summary"]] for agent in agents])


def _list_runs(folder: str | None, as_json: bool) -> None:
    with job():
        entries = rlcli.list_runs(folder)
    if as_json:
        print_json({"runs": list(map(asdict, entries))})
    elif entries:
        _show(["run", "status", "done", "agent", "env", "steps", "return"], list(map(_row, entries)))
    else:
        notice(
            f"There are no runs in {folder or 'runs/'}. `rlcli list FOLDER` looks elsewhere, and "
            "`rlcli list presets` shows what `rlcli train` can start with."
        )
    for entry in entries:
        if entry.status == "damaged":
            notice(entry.error, "yellow")


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)


def _row(entry: "Entry") -> list[str]:
    def names(listed: list[str]) -> str:
        short = [PurePath(name).name if ".py:" in name else name for name in listed]
        return text.listing(short, 2) if short else text.MISSING

    done = f"{entry.kind} {entry.finished}/{entry.runs}" if entry.runs and entry.kind != "run" else ""
    steps = _cell(entry.steps) if entry.runs else text.MISSING
    what = names(entry.agents), names(entry.envs)
    return [str(entry.run), entry.status, done, *what, steps, text.number(entry.mean_return)]


def _show(header: Sequence[str], rows: list[list[str]]) -> None:
    """Each row is one line, however narrow the terminal, so that a path can be copied and searched for."""
    from rich.text import Text

    lines = [[Text(text.printable(cell)) for cell in row] for row in (header, *rows)]
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    for index in kept:
        width = max(line[index].cell_len for line in lines)
        for line in lines:
            if header[index] == "status" and line is not lines[0]:
                line[index].stylize(_STATUS_STYLES.get(line[index].plain, "yellow"))
            line[index].align("right" if header[index] in _NUMERIC else "left", width)
    for line in lines:
        (joined := Text("  ").join(line[index] for index in kept)).rstrip()
        console().print(joined, style="dim" if line is lines[0] else None, soft_wrap=True)
