"""Gymnasium's spaces as plain descriptions, which checkpoints store and agents read."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlcli.errors import InputError
from rlcli.spaces import Description, Spaces, declared

_MOST_CATEGORIES = 2**24  # float32 holds whole numbers exactly up to here


def _bound(values: np.ndarray) -> float | list[float | None] | None:
    """One value if all are equal. Infinity, which JSON lacks, is null."""
    flat = np.ravel(values).astype(float)
    shown = [
        value if np.isfinite(value) else None
        for value in (flat[:1] if (flat == flat[0]).all() else flat).tolist()
    ]
    return shown[0] if len(shown) == 1 else shown


def describe(space: gym.Space, role: str) -> Description:
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space.spaces):
        parts = space.spaces
        pairs = list(parts.items() if isinstance(parts, dict) else enumerate(parts))
        if role == "observation" and isinstance(parts, dict):  # a flat action mask follows the declared order
            pairs.sort(key=lambda pair: str(pair[0]))
        kind = "Dict" if isinstance(space, spaces.Dict) else "Tuple"
        return {"type": kind, "parts": [[key, describe(part, role)] for key, part in pairs]}
    if isinstance(space, spaces.Box) and space.low.size:
        kind, low, high = "Box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", np.array(space.start), np.array(int(space.start) + int(space.n) - 1)
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start.astype(np.int64) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", np.array(0), np.array(1)
    else:
        raise InputError(
            f"rlcli cannot use {space!r} in an {role} space. It takes Box, Discrete, MultiDiscrete and "
            "MultiBinary, or a Tuple or Dict of them. Convert it with a wrapper under env.wrappers."
        )
    dtype = np.dtype(space.dtype)
    is_categorical = kind != "Box" or (role == "action" and dtype.kind != "f")
    if is_categorical and (high.astype(float) - low).max() >= _MOST_CATEGORIES:
        raise InputError(
            f"The {role} space {space} has more than {_MOST_CATEGORIES:,} values in one dimension."
        )
    shape = [int(side) for side in space.shape or ()]
    return {"type": kind, "shape": shape, "dtype": dtype.name, "low": _bound(low), "high": _bound(high)}


def summary(space: Description) -> str:
    if "parts" in space:
        return f"{space['type']}({', '.join(f'{key}: {summary(part)}' for key, part in space['parts'])})"
    if space["type"] == "Discrete":
        start = f", start={space['low']:g}" if space["low"] else ""
        return f"Discrete({space['high'] - space['low'] + 1:.0f}{start})"

    def shown(bound: Any, infinity: str) -> str:
        numbers = [infinity if value is None else f"{value:g}" for value in np.ravel(bound)]
        numbers[8:] = ["..."] if numbers[8:] else []
        return numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers)}]"

    bounds = f"from {shown(space['low'], '-inf')} to {shown(space['high'], 'inf')}"
    return f"{space['type']}{tuple(space['shape'])} of {space['dtype']} {bounds}"


def _comparable(space: Description) -> Description:
    """Without what a trial found, or the order of a Dict's keys."""
    if "parts" not in space:
        return declared(space)
    return space | {"parts": {key: _comparable(part) for key, part in space["parts"]}}


def require_same_spaces(trained: Spaces, found: Spaces, what: str, where: str = "The environment") -> None:
    for role in ("observation", "action"):
        if _comparable(before := trained.description[role]) != _comparable(now := found.description[role]):
            raise InputError(
                f"{where}'s {role} space is {summary(now)}, but {what} was trained on {summary(before)}. "
                "Give both the same spaces, with env.kwargs or a wrapper."
            )
    if trained.actions.mask_width and (trained.mask_places([]) != found.mask_places([])).any():
        raise InputError(
            f"{where} declares the keys of its action space in another order than {what} was trained on, "
            "which changes the meaning of a flat action mask. Give both the same order."
        )
