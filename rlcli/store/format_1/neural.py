"""Format 1 of the neural agents, and of the replay memory that `linear-vfa` shares with them."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlcli.state import Blocks, State


def migrate(header: dict[str, Any], state: State) -> None:
    """A policy checkpoint has no `learning`. Parts are known by their keys, since users subclass agents."""
    policy, learning = state["policy"], state.get("learning", {})
    if _holds(policy.get("scale"), "moments") and "inputs" in policy:
        _migrate_scale(policy["scale"])
    if _holds(learning.get("replay"), "rings"):
        _migrate_replay(learning["replay"])
    if _holds(learning.get("rollout"), "last_inputs") and "used" in learning:
        _migrate_whole_episodes(learning)


def _holds(part: Any, key: str) -> bool:
    return isinstance(part, dict) and key in part


def _migrate_scale(scale: State) -> None:
    """It kept only the largest reward. That counts as one that recurs, since the weights are in its unit."""
    count, mean_square, largest, unit = scale["moments"]
    scale["moments"], scale["peaks"] = np.array([count, mean_square, 0.0, unit]), np.full(3, largest)


def _migrate_replay(replay: State) -> None:
    """Its actions were single indices, not rows."""
    actions = replay["actions"]
    replay["actions"] = (
        replace(actions, shape=(*actions.shape, 1)) if isinstance(actions, Blocks) else actions[:, None]
    )


def _migrate_whole_episodes(learning: State) -> None:
    """REINFORCE counted its rollout's episodes itself."""
    rollout = learning["rollout"]
    ended = np.asarray(rollout["terminated"]) | np.asarray(rollout["truncated"])
    known = (np.arange(1, len(ended) + 1)[:, None] * ended).max(axis=0, initial=0)
    rollout.update(finished=learning.pop("finished"), used=learning.pop("used"), known=known)
