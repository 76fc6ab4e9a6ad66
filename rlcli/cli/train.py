"""`rlcli train` and `rlcli resume`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlcli.cli.output import Json, Trust, command, job, notice, plain, print_json, say

if TYPE_CHECKING:
    from rlcli.training.results import Result
    from rlcli.training.watching import Watcher


def _complete_config(typed: str) -> list[str]:
    from rlcli.config.sources import presets

    files = (
        str(path) for path in Path().glob(f"{typed}*") if path.is_dir() or path.suffix in (".yaml", ".yml")
    )
    return [name for name in presets() if name.startswith(typed)] + (
        [] if Path(typed).is_absolute() else list(files)
    )


ConfigArgument = Annotated[
    str,
    typer.Argument(help="A YAML file, or a preset such as dqn_cartpole.", autocompletion=_complete_config),
]
OverrideArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Dotted overrides, as in agent.lr=3e-4.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder to create. Default: a new one in runs/.")
]


def train(
    config: ConfigArgument,
    overrides: OverrideArguments = None,
    out: Out = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it all and print the resolved config.")
    ] = False,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Train an agent."""
    import rlcli

    if dry_run:
        _dry_run(config, overrides or [], trust, as_json)
    else:
        _run(
            lambda watcher: rlcli.train(config, overrides or [], out=out, trust=trust, watcher=watcher),
            as_json,
        )


def resume(
    run: Annotated[Path, typer.Argument(help="A run's folder.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[steps=N]", help="A new total of steps.")
    ] = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Continue a run exactly where it stopped."""
    import rlcli

    _run(lambda watcher: rlcli.resume(run, overrides or [], trust=trust, watcher=watcher), as_json)


def _dry_run(config: str, overrides: list[str], trust: bool, as_json: bool) -> None:
    from rlcli.config import reader
    from rlcli.config.sources import draft_from
    from rlcli.training.run import Run

    with job(), Run(draft_from(config, overrides), trust=trust) as run:
        resolved, backend = run.config.to_dict(), run.backend
    notice(
        f"The config and environment are sound. Engine: {backend.engine} on {backend.device} ({backend.reason}).",
        "dim",
    )
    if as_json:
        print_json(resolved)
    else:
        print(plain(reader.dump(resolved)), end="")


def _run(work: "Callable[[Watcher], Any]", as_json: bool) -> None:
    from rlcli.cli.display import display
    from rlcli.training.results import RunFailed, Stopped

    status, result = 0, None
    try:
        with job(), display() as watcher:
            try:
                result = work(watcher)
            except Stopped as stop:
                result, status = stop.result, 128 + stop.signal
            except RunFailed as failure:
                result = failure.result
                raise
    finally:
        if as_json and result:
            print_json(result.to_dict())
    _summarise(result, notice if as_json or status else say)
    raise typer.Exit(status)


def trust_flag(run: Path) -> list[str]:
    """The flag that later commands on this run will need, if any."""
    from rlcli.store.folder import RunFolder
    from rlcli.store.trust import named_by

    return ["--trust"] if named_by(RunFolder(run).config(), with_env=True) else []


def _summarise(result: "Result", write: Callable[..., None]) -> None:
    from rlcli.cli.display import duration, number

    flag = trust_flag(result.run)
    if result.mean_return is None:
        write(f"Stopped and saved at step {result.steps:,}. To continue:", "yellow")
        write(f"  {command('resume', result.run, *flag)}")
        return
    reached = ""
    if result.threshold is not None:
        reached = f", {'reaching' if result.mean_return >= result.threshold else 'short of'} the threshold of {result.threshold:g}"
    score = f"Final return {number(result.mean_return)}{reached}"
    if result.value_error is not None:
        score = f"Value error {number(result.value_error)} (RMS against held-out Monte Carlo returns)"
    compiling = f", {duration(result.compile_seconds)} of it compiling" if result.compile_seconds else ""
    write(f"{score}.", "bold green" if "short" not in reached else "bold")
    write(
        f"{result.steps:,} steps and {result.updates:,} updates in {duration(result.seconds)}{compiling}. Saved in {result.run}"
    )
    write("Next:")
    write(f"  {command('eval', result.run, *flag)}")
    write(f"  {command('compare', result.run)} OTHER_RUN")
    write(f"  {shlex.join(['tensorboard', '--logdir', str(result.run.parent)])}")
