"""Observations and actions as rows of float32, from plain descriptions of their spaces."""

import numpy as np

from rlcli.spaces.actions import Actions, Part
from rlcli.spaces.calibration import calibrated, declared
from rlcli.spaces.descriptions import UNBOUNDED, Description, OutsideSpace, assembled
from rlcli.spaces.observations import Leaf, Observations

__all__ = [
    "UNBOUNDED", "Actions", "Description", "Leaf", "Observations", "OutsideSpace", "Part", "Spaces",
    "Transition", "assembled", "calibrated", "declared",
]  # fmt: skip


class Spaces:
    """What an agent knows of its environment. `description` goes into every checkpoint."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.observations = Observations(description["observation"], description["stacked_frames"])
        self.actions = Actions(description["action"], description["masked"])
        # The key of a Dict observation that holds the action mask, if that is where it comes from.
        self.mask_key: str | None = description.get("mask_key")
        self.mask_leaves = [leaf for leaf in self.observations.leaves if leaf.path[:1] == (self.mask_key,)]

    def mask_places(self, leaves: list[Leaf]) -> np.ndarray:
        """Where each choice's flag lies in a flat mask, or among the numbers of `mask_leaves` in this order.

        It is -1 for a choice that they say nothing of.
        """
        first = start = 2  # since `arranged` gives such a choice 1
        places = {}
        for leaf in leaves:
            places[leaf.path] = np.arange(start, start := start + leaf.size)
        observed = assembled(self.description["observation"], places)
        mask = observed[self.mask_key] if leaves else first + np.arange(self.actions.count)
        return self.actions.arranged(mask).astype(int) - first


class Transition:
    """One step of every copy of the environment. The arrays are reused: copy what you keep."""

    def __init__(self, spaces: Spaces, copies: int) -> None:
        self.observations = np.zeros((copies, spaces.observations.width), np.float32)
        self.masks = np.ones((copies, spaces.actions.mask_width), bool)  # no columns without action masks
        self.actions = np.zeros((copies, spaces.actions.width), np.float32)
        self.rewards = np.zeros(copies)
        self.next_observations = self.observations.copy()  # the true ones, never a new episode's first
        self.next_masks = self.masks.copy()
        self.terminated = np.zeros(copies, bool)
        self.truncated = np.zeros(copies, bool)  # cut short, so the future still has value
        self.ended: list[int] = []  # the copies for which either flag is set
