"""Format 1 scaled every image by its declared bounds, and kept no extremes of the observations."""

from typing import Any

import numpy as np

from rlcli.spaces.observations import leaves_of
from rlcli.state import State

_MINIGRID_HIGH = 10  # what format 1 declared in place of MiniGrid's own 255


def migrate(header: dict[str, Any], state: State) -> None:
    is_minigrid = header["config"]["env"]["id"].startswith(("MiniGrid-", "BabyAI-"))
    for leaf in leaves_of(header["spaces"]["observation"]):
        if leaf.section == "image":
            largest = max(-leaf.low.min(), leaf.high.max())
            leaf.space["pixel_scale"] = float(1 / largest) if 0 < largest < np.inf else 1.0
        if is_minigrid and leaf.section != "category":
            high = leaf.space["high"]
            leaf.space["high"] = np.where(np.equal(high, _MINIGRID_HIGH), 255.0, high).tolist()

    inputs = state["policy"].get("inputs")
    if isinstance(inputs, dict) and inputs.keys() == {"moments"}:
        count, mean, squares, _ = np.asarray(inputs["moments"])
        # The range of a uniform distribution with this mean and spread stands in.
        reach = np.where(count > 0, np.sqrt(3 * squares / np.maximum(count, 1)), -np.finfo(float).max)
        inputs["extremes"] = np.array([mean - reach, mean + reach])
