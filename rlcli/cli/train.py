"""`rlcli train` and `rlcli resume`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import rlcli
from rlcli.cli.options import ConfigArgument, Jobs, Out, OverrideArguments, Ray, sharing
from rlcli.cli.output import Json, Trust, job, notice, print_json
from rlcli.text import plain


def train(
    config: ConfigArgument,
    overrides: OverrideArguments = None,
    out: Out = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Train seeds seed..seed+N-1 as one group.")
    ] = None,
    start_from: Annotated[
        Path | None,
        typer.Option("--from", metavar="RUN", help="Begin with the policy of this run, group or checkpoint."),
    ] = None,
    jobs: Jobs = None,
    ray: Ray = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it all and print the resolved config.")
    ] = False,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Train an agent, on one seed or on many."""
    if start_from:
        overrides = [*(overrides or []), f"start_from={json.dumps(str(start_from.expanduser().absolute()))}"]
    if dry_run:
        _dry_run(config, overrides or [], trust, as_json)
        return
    from rlcli.cli.summary import run_and_report

    run_and_report(
        lambda watcher: rlcli.train(
            config, overrides or [], out=out, seeds=seeds, jobs=jobs, ray=ray, trust=trust, watcher=watcher
        ),
        as_json,
        many=seeds is not None,
        again=sharing(jobs, ray),
    )


def resume(
    run: Annotated[Path, typer.Argument(help="The folder of a run, a group, a sweep or a study.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[steps=N]", help="A new total of steps; for a study, trials=N."),
    ] = None,
    jobs: Jobs = None,
    ray: Ray = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Continue exactly where a run, or many, stopped."""
    from rlcli.cli.summary import run_and_report
    from rlcli.experiments.folders import is_experiment

    run_and_report(
        lambda watcher: rlcli.resume(run, overrides or [], jobs=jobs, ray=ray, trust=trust, watcher=watcher),
        as_json,
        many=is_experiment(run),
        again=[*(overrides or []), *sharing(jobs, ray)],
    )


def _dry_run(config: str, overrides: list[str], trust: bool, as_json: bool) -> None:
    from rlcli.config import reader
    from rlcli.config.sources import draft_from
    from rlcli.training.run import Run

    with job(), Run(draft_from(config, overrides), trust=trust) as run:
        resolved, backend = run.config.to_dict(), run.backend
    notice(
        f"The config and environment are sound. "
        f"Engine: {backend.engine} on {backend.device} ({backend.reason}).",
        "dim",
    )
    if as_json:
        print_json(resolved)
    else:
        print(plain(reader.dump(resolved)), end="")
