"""Format 1: inputs."""

from typing import Any

from rlcli.state import State


def migrate(header: dict[str, Any], state: State) -> None:
    """A policy checkpoint has no `learning`."""
