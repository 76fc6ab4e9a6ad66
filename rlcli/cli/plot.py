"""`rlcli plot`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rlcli.cli.output import Json, Trust, job, notice, print_json, say
from rlcli.errors import InputError


def plot(
    run: Annotated[Path, typer.Argument(help="A run's or a group's folder, or a checkpoint file.")],
    out: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf file. Default: plot.png in the run's folder.")
    ] = None,
    only: Annotated[Literal["curves", "map"] | None, typer.Option(help="Draw just this part.")] = None,
    dims: Annotated[
        str | None,
        typer.Option(metavar="X,Y[,PANELS]", help="The observation's dimensions to map, counted from 0."),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="DIM=VALUE", help="Hold a dimension here, or show it over DIM=LOW:HIGH."),
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="ROWS,COLUMNS", help="Lay a Discrete space out as this grid.")
    ] = None,
    best: Annotated[bool, typer.Option("--best", help="The run's best policy, not its final one.")] = False,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Draw a run's learning curves, and its values and policy as a map."""
    from rlcli.reports import plotting

    with job():
        result = plotting.plot(
            run, out, only=only, dims=_numbers("--dims", dims), at=dict(map(_place, at or [])),
            grid=_numbers("--grid", grid), best=best, trust=trust,
        )  # fmt: skip
    for note in result.notes:
        notice(note, "yellow")
    if as_json:
        print_json(result.to_dict())
    else:
        say(f"Wrote {result.file}")


def _numbers(option: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(word) for word in text.replace("x", ",").split(",")]
    except ValueError:
        raise InputError(f"{option} is '{text}'. Give whole numbers, as in {option} 2,3.") from None


def _place(text: str) -> tuple[int, float | tuple[float, float]]:
    dimension, _, value = text.partition("=")
    low, colon, high = value.partition(":")
    try:
        return int(dimension), (float(low), float(high)) if colon else float(value)
    except ValueError:
        raise InputError(f"--at is '{text}'. Write it as --at 2=0.5, or as --at 2=-1:1.") from None
