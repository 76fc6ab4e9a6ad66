"""The `rlcli` command and its subcommands."""

from typing import Annotated

import typer

import rlcli
from rlcli.cli import compare, evaluate, export, init, listing, plot, search, train

app = typer.Typer(
    help="Train, evaluate and compare reinforcement-learning agents.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train.train)
app.command()(train.resume)
app.command("eval")(evaluate.evaluate)
app.command()(compare.compare)
app.command()(search.sweep)
app.command()(search.tune)
app.command()(plot.plot)
app.command()(export.export)
app.command("list")(listing.list_things)
app.command()(init.init)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rlcli {rlcli.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
