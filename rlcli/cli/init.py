"""`rlcli init`."""

from pathlib import Path
from typing import Annotated

import typer

from rlcli.cli.output import Json, command, job, print_json, say


def init(
    file: Annotated[
        Path | None, typer.Argument(help="The config to write. Default: named for the agent and environment.")
    ] = None,
    env: Annotated[str, typer.Option(help="A Gymnasium id, module:Id-v0, or file.py:Class.")] = "CartPole-v1",
    agent: Annotated[str, typer.Option(help="A name from `rlcli list agents`, or file.py:Class.")] = "ppo",
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of configs, for an editor.")
    ] = False,
    reference: Annotated[bool, typer.Option("--reference", help="Print every setting, as Markdown.")] = False,
    as_json: Json = False,
) -> None:
    """Write a commented config to start from."""
    from rlcli.training import starter_config

    if schema or reference:
        with job():
            text = starter_config.editor_schema(agent) if schema else starter_config.settings_page()
        if as_json and not schema:
            print_json({"reference": text})
        else:
            print(text, end="")
        return
    with job():
        written = starter_config.init(file, env=env, agent=agent)
    if as_json:
        print_json({"config": str(written)})
    else:
        say(f"Wrote {written}. Train it with:")
        say(f"  {command('train', written)}", "bold")
