"""Format 1 of the neural agents, and of the replay memory that `linear-vfa` shares with them."""

from dataclasses import replace
from typing import Any

from rlcli.state import Blocks, State


def migrate(header: dict[str, Any], state: State) -> None:
    """A policy checkpoint has no `learning`."""
    replay = state.get("learning", {}).get("replay")
    if isinstance(replay, dict) and "rings" in replay:  # its actions were single indices, not rows
        actions = replay["actions"]
        replay["actions"] = (
            replace(actions, shape=(*actions.shape, 1)) if isinstance(actions, Blocks) else actions[:, None]
        )
