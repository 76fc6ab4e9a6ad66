"""Checkpoints of format 1, changed in memory into what the present format would hold."""

from typing import Any

from rlcli.state import State
from rlcli.store.format_1 import inputs, linear, neural, run


def migrate(header: dict[str, Any], state: State) -> None:
    for part in (run, inputs, neural, linear):
        part.migrate(header, state)
    if header["followed"]:
        migrate(header["followed"], state["followed"])
