"""Actions and their masks as rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlcli.spaces.descriptions import UNBOUNDED, Description, OutsideSpace, bounds


class Actions:
    """An action's row holds an index for each choice, or for a Box numbers whose bounds are -1 and 1."""

    def __init__(self, space: Description, masked: bool = False) -> None:
        self.kind: str = space["type"]
        self.shape = tuple(space["shape"])
        self.dtype = np.dtype(space["dtype"])
        self.low, self.high = bounds(space)
        self.width = len(self.low)
        self.continuous = self.kind == "Box" and self.dtype.kind == "f"
        self.choices = (
            np.zeros(0, np.int64) if self.continuous else (self.high - self.low + 1).astype(np.int64)
        )
        self.count = int(self.choices.sum())
        self.mask_width = self.count if masked else 0
        has_low, has_high = abs(self.low) < UNBOUNDED, abs(self.high) < UNBOUNDED
        low = np.where(has_low, self.low, np.where(has_high, np.minimum(self.high - 2, -1), -1))
        high = np.where(has_high, self.high, np.maximum(low + 2, 1))
        self.centre, self.radius = (high + low) / 2, (high - low) / 2

    def decoder(self) -> Callable[[list[float]], Any]:
        """A function from an action's row to the action that the environment takes."""
        shape, dtype, low, first = self.shape, self.dtype, self.low, self.low[0].item()
        limits = np.column_stack([self.centre, self.radius, self.low, self.high]).tolist()

        def within_bounds(row: list[float]) -> np.ndarray:  # on a few numbers, Python is faster than NumPy
            numbers = [
                least if (x := centre + radius * unit) < least else most if x > most else x
                for unit, (centre, radius, least, most) in zip(row, limits)  # noqa: B905
            ]
            return np.array(numbers, dtype) if len(shape) == 1 else np.array(numbers, dtype).reshape(shape)

        if self.kind == "Discrete":
            return lambda row: int(row[0] + first)
        return within_bounds if self.continuous else lambda row: (low + row).astype(dtype).reshape(shape)

    def random(self, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A uniformly random action for each row of `masks`, among those that it allows."""
        if self.continuous:
            return rng.uniform(-1, 1, (len(masks), self.width)).astype(np.float32)
        draws = rng.random((len(masks), self.count))
        if masks.size:
            draws += masks
        actions, start = np.empty((len(masks), self.width), np.float32), 0
        for component, choices in enumerate(self.choices.tolist()):
            actions[:, component] = draws[:, start : (start := start + choices)].argmax(axis=1)
        return actions

    def allows(self, mask: np.ndarray, row: list[float]) -> bool:
        return bool(mask[np.cumsum(self.choices) - self.choices + np.array(row, int)].all())

    def encode_mask(self, mask: Any) -> np.ndarray:
        """One flag for each choice of each component, from `info["action_mask"]`."""
        flags = np.hstack(mask) if isinstance(mask, tuple) else np.asarray(mask).ravel()
        if len(flags) != self.count:
            raise OutsideSpace(f"action_mask has {len(flags)} entries, but there are {self.count} choices")
        return flags != 0
