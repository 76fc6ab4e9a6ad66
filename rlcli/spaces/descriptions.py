"""A space as plain JSON, which checkpoints store. `rlcli.envs.describe` writes it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlcli.errors import InputError

Description = dict[str, Any]
Keys = tuple[Any, ...]  # the path to an array within Dicts and Tuples

UNBOUNDED = 1e30  # environments often declare float32's largest value in place of infinity


class OutsideSpace(InputError):
    """An observation or an action mask does not belong to its space."""


def assembled(space: Description, values: Mapping[Keys, Any], path: Keys = ()) -> Any:
    """The `values` of a space's arrays, by their paths, in its Dicts and Tuples. A missing one is None."""
    if "parts" not in space:
        return values.get(path)
    built = {key: assembled(part, values, (*path, key)) for key, part in space["parts"]}
    return built if space["type"] == "Dict" else tuple(built.values())


def bounds(space: Description) -> tuple[np.ndarray, np.ndarray]:
    """Flat lower and upper bounds. A description writes an infinite bound as null."""
    low, high = (
        np.broadcast_to(np.array(space[side], float), math.prod(space["shape"])) for side in ("low", "high")
    )
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
