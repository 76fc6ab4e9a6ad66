"""A policy's observations as flat points, and the range over which each of their numbers varies."""

from typing import Any

import numpy as np

from rlcli.agents.linear_vfa import LinearVFA
from rlcli.agents.shared.neural import NeuralAgent
from rlcli.engines.inputs import COUNT, MEAN, SCALE
from rlcli.evaluation.policy import Policy

_UNBOUNDED = 1e6  # a wider bound says nothing of where the observations lie
_SPREADS = 3


def _measured(policy: Policy) -> np.ndarray:
    """The low and high of each of the layout's columns as training saw them, or else -1 and 1."""
    agent, layout = policy.agent, policy.spaces.observations
    if isinstance(agent, LinearVFA):
        return agent.function.bounds
    spans = np.outer([-1.0, 1.0], np.ones(len(layout.low)))
    if isinstance(agent, NeuralAgent) and (moments := agent.inputs.moments)[COUNT].any():
        spans[:, : moments.shape[1]] = moments[MEAN] + np.outer([-_SPREADS, _SPREADS], 1 / moments[SCALE])
    return spans


class Points:
    """A point lists an observation's numbers: a Tuple's parts in order, a Dict's by sorted key."""

    def __init__(self, policy: Policy) -> None:
        layout = policy.spaces.observations
        self.leaves = sorted(
            layout.leaves,
            key=lambda leaf: [f"{key:09}" if type(key) is int else str(key) for key in leaf.path],
        )
        ends = np.cumsum([leaf.size for leaf in layout.column_leaves], dtype=int)
        parts = np.split(_measured(policy), ends, axis=1)
        seen = {leaf.path: part for leaf, part in zip(layout.column_leaves, parts, strict=False)}
        measured = np.hstack(
            [seen.get(leaf.path, np.outer([-1, 1], np.ones(leaf.size))) for leaf in self.leaves]
        )

        self.bounds = np.hstack([(leaf.low, leaf.high) for leaf in self.leaves])
        self.whole = np.concatenate([np.full(leaf.size, leaf.whole) for leaf in self.leaves])
        known = (abs(self.bounds) < _UNBOUNDED) | np.concatenate(
            [np.full(leaf.size, leaf.section == "category") for leaf in self.leaves]
        )
        low, high = np.where(known, self.bounds, measured.clip(*self.bounds))
        self.low = np.where(self.whole, np.floor(low), low)
        self.high = np.where(self.whole, np.ceil(high), high)
        self.typical = np.where(self.whole, self.low, measured.mean(axis=0).clip(self.low, self.high))

    def names(self) -> list[str]:
        return [
            leaf.name + (str(list(index)) if index else "")
            for leaf in self.leaves
            for index in np.ndindex(leaf.shape)
        ]

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.uniform(self.low, self.high + self.whole)
        return np.where(self.whole, np.floor(drawn), drawn)

    def observation(self, point: np.ndarray) -> Any:
        """What a policy takes. A dict by index stands in for a Tuple."""
        root: dict[Any, Any] = {}
        for leaf in self.leaves:
            holder, (*parents, last) = root, (None, *leaf.path)
            for key in parents:
                holder = holder.setdefault(key, {})
            holder[last] = point[: leaf.size].astype(leaf.space["dtype"]).reshape(leaf.shape)
            point = point[leaf.size :]
        return root[None]
