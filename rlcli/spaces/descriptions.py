"""A space as plain JSON, which checkpoints store. `rlcli.envs.describe` writes it."""

import math
from typing import Any

import numpy as np

from rlcli.errors import InputError

Description = dict[str, Any]

UNBOUNDED = 1e30  # environments often declare float32's largest value in place of infinity


class OutsideSpace(InputError):
    """An observation or an action mask does not belong to its space."""


def bounds(space: Description) -> tuple[np.ndarray, np.ndarray]:
    """Flat lower and upper bounds. A description writes an infinite bound as null."""
    low, high = (
        np.broadcast_to(np.array(space[side], float), math.prod(space["shape"])) for side in ("low", "high")
    )
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
