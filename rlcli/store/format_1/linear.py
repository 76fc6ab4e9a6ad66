"""Format 1 of `linear-vfa`, whose features followed from the config alone."""

from typing import Any

import numpy as np

from rlcli.spaces import Spaces
from rlcli.state import State


def migrate(header: dict[str, Any], state: State) -> None:
    """A policy checkpoint has no `learning`."""
    agent = header["config"]["agent"]
    if agent["name"] != "linear-vfa":
        return
    state["policy"]["function"] |= _design(agent, header)
    learning = state.get("learning", {})
    if "system" in learning:
        learning |= learning.pop("system") | {"recent": {"count": 0, "columns": []}}
        learning["z"] = np.asarray(learning["z"]) / (
            agent["gamma"] * agent["trace_lambda"] or 1
        )  # had decayed
    if learning and agent["method"] == "lspi":
        learning["solved_at"] = header["steps"] - header["steps"] % agent["solve_every"]


def _design(agent: dict[str, Any], header: dict[str, Any]) -> State:
    """What `auto` and a null `tiles` meant. Gaussians were wider, and raw features were not scaled."""
    features, few = agent["features"], agent["method"] in ("lstd", "lspi")
    layout = Spaces(header["spaces"]).observations
    kind, order, dimensions = features["name"], features["order"], len(layout.low)
    if kind == "auto":
        if layout.whole.all() and np.log(layout.high - layout.low + 1).sum() < np.log(
            1000.5 if few else 100_000.5
        ):
            kind = "one-hot"
        elif dimensions <= (4 if few else 8):
            kind = "fourier" if few else "tiles"
        else:
            kind, order = "polynomial", 2 if dimensions <= 32 else 1
    tiles = (
        (6 if dimensions <= 2 else 3)
        if kind == "rbf"
        else 8
        if dimensions <= 2
        else 6
        if dimensions <= 4
        else 3
    )
    scaling = np.tile([[0.0], [1.0]], dimensions)
    return {
        "kind": kind,
        "tiles": features["tiles"] or tiles,
        "order": order,
        "width": 1.0,
        "scaling": scaling,
    }
