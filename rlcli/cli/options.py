"""The arguments and options that the training commands share."""

import glob
from pathlib import Path
from typing import Annotated

import typer


def _complete_config(typed: str) -> list[str]:
    from rlcli.config.sources import presets

    paths = glob.glob(f"{glob.escape(typed)}*")
    files = [path for path in paths if Path(path).is_dir() or path.endswith((".yaml", ".yml"))]
    return [name for name in presets() if name.startswith(typed)] + files


ConfigArgument = Annotated[
    str,
    typer.Argument(
        help="A YAML file or a preset such as dqn_cartpole. With neither, give env=ID agent=NAME.",
        autocompletion=_complete_config,
    ),
]
OverrideArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Dotted overrides, as in agent.lr=3e-4.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder to create. Default: a new one in runs/.")
]
Jobs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Runs at a time. Default: as many as the cores allow.")
]
Stochastic = Annotated[
    bool | None,
    typer.Option(
        "--stochastic/--greedy", help="Sample actions, or take the best. Default: as the run chose."
    ),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, and bring the runs back.")
]


def sharing(jobs: int | None, ray: str | None) -> list[str]:
    """The words that share out the work in the same way again."""
    return [*(["--jobs", str(jobs)] if jobs else []), *(["--ray", ray] if ray else [])]
