"""A policy's observations as flat points, and the range over which each of their numbers varies."""

from typing import Any

import numpy as np

from rlcli.agents.linear_vfa import LinearVFA
from rlcli.agents.shared.neural import NeuralAgent
from rlcli.engines.inputs import MEAN
from rlcli.evaluation.policy import Policy
from rlcli.spaces import Leaf, assembled

_UNBOUNDED = 1e6  # a wider bound says nothing of where the observations lie
_NEARLY = 0.2  # of the range seen: an extreme this close to a bound is taken to reach it


def _measured(policy: Policy) -> dict[tuple[Any, ...], np.ndarray]:
    """For each leaf that the agent measured in training, its numbers' least, typical and greatest values."""
    agent = getattr(policy.agent, "own", policy.agent)
    if isinstance(agent, LinearVFA):
        leaves, (least, most) = agent.function.columns.leaves, agent.function.bounds
        typical = (least + most) / 2
    elif isinstance(agent, NeuralAgent) and np.less_equal(*agent.inputs.extremes).all():
        leaves, (least, most) = agent.inputs.measured, agent.inputs.extremes
        typical = agent.inputs.moments[MEAN] if agent.inputs.normalize else (least + most) / 2
    else:
        return {}
    parts = np.split([least, typical, most], np.cumsum([leaf.size for leaf in leaves], dtype=int), axis=1)
    return {leaf.path: part + leaf.origin for leaf, part in zip(leaves, parts, strict=False)}


def _spans(leaf: Leaf, measured: np.ndarray | None) -> np.ndarray:
    """Low, typical and high: as measured where a number was seen to vary, else by its bounds."""
    if leaf.section == "category":
        return np.array([leaf.low, leaf.low, leaf.high])
    least, typical, most = [leaf.origin.clip(leaf.low, leaf.high)] * 3 if measured is None else measured
    bounds = np.array([leaf.low, leaf.high])
    near = abs(bounds - leaf.origin) < _UNBOUNDED
    seen = np.where(abs(bounds - [least, most]) < _NEARLY * (most - least), bounds, [least, most])
    low, high = np.where(most > least, seen, np.where(near, bounds, [least - 1, most + 1]))
    if leaf.whole:
        return np.array([np.floor(low), np.floor(least), np.ceil(high)])
    return np.array([low, typical, high])


class Points:
    """A point lists an observation's numbers: a Tuple's parts in order, a Dict's by sorted key."""

    def __init__(self, policy: Policy) -> None:
        spaces, measured = policy.spaces, _measured(policy)
        self._space = spaces.description["observation"]
        self.leaves = sorted(
            spaces.observations.leaves,
            key=lambda leaf: [f"{key:09}" if type(key) is int else str(key) for key in leaf.path],
        )
        sizes = [leaf.size for leaf in self.leaves]
        self.low, self.typical, self.high = np.hstack(
            [_spans(leaf, measured.get(leaf.path)) for leaf in self.leaves]
        )
        self.whole = np.repeat([leaf.whole for leaf in self.leaves], sizes)
        self.is_mask = np.repeat([leaf in spaces.mask_leaves for leaf in self.leaves], sizes)
        self.low[self.is_mask], self.typical[self.is_mask], self.high[self.is_mask] = 0, 1, 1
        self.whole |= self.is_mask
        low, high = np.hstack([(leaf.low, leaf.high) for leaf in self.leaves])
        self.bounds = np.array([np.minimum(low, self.low), np.maximum(high, self.high)])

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
        """What a policy takes."""
        values = {}
        for leaf in self.leaves:
            values[leaf.path] = point[: leaf.size].astype(leaf.raw_dtype).reshape(leaf.shape)
            point = point[leaf.size :]
        return assembled(self._space, values)
