"""`rlcli sweep` and `rlcli tune`."""

from pathlib import Path
from typing import Annotated

import typer

import rlcli
from rlcli.cli.options import ConfigArgument, Jobs, Out, Ray, sharing
from rlcli.cli.output import Json, Trust


def sweep(
    config: ConfigArgument,
    grid: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=A,B...", help="Each setting's values, as in agent.lr=1e-3,3e-4. One value fixes it."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Seeds for each combination.")] = 5,
    out: Out = None,
    jobs: Jobs = None,
    ray: Ray = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Train every combination of some settings, and compare them."""
    from rlcli.cli.summary import run_and_report

    run_and_report(
        lambda watcher: rlcli.sweep(
            config, grid or [], seeds=seeds, out=out, jobs=jobs, ray=ray, trust=trust, watcher=watcher
        ),
        as_json,
        many=True,
        again=sharing(jobs, ray),
    )


def tune(
    config: ConfigArgument,
    settings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=LOW..HIGH | KEY=A,B | KEY=VALUE]...",
            help="What to search, in place of the agent's default space. One value fixes a key.",
        ),
    ] = None,
    space: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A YAML file of keys and their ranges or choices.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Settings to try.")] = 30,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Seeds for each trial.")] = 3,
    fresh_seeds: Annotated[
        int, typer.Option(min=1, metavar="N", help="New seeds on which the winner is scored again.")
    ] = 10,
    prune: Annotated[bool, typer.Option(help="Drop a trial whose first seeds are below the median.")] = True,
    out: Out = None,
    jobs: Jobs = None,
    ray: Ray = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Search for the best settings, and write them as a config."""
    from rlcli.cli.summary import run_and_report

    run_and_report(
        lambda watcher: rlcli.tune(
            config, settings or [], space=space, trials=trials, seeds=seeds, fresh_seeds=fresh_seeds,
            prune=prune, out=out, jobs=jobs, ray=ray, trust=trust, watcher=watcher,
        ),
        as_json,
        many=True,
        again=sharing(jobs, ray),
    )  # fmt: skip
