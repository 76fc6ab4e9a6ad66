"""Format 1: run."""

from typing import Any

from rlcli.state import State


def migrate(header: dict[str, Any], state: State) -> None:
    """A policy checkpoint has no `learning`."""
