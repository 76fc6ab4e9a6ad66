"""Wrappers that Gymnasium lacks. A config names one as `rlcli.wrappers:HideObservation`."""

import gymnasium as gym
import numpy as np

from rlcli.errors import InputError


class HideObservation(gym.wrappers.TransformObservation):
    """Leaves the numbers at `indices` out of a flat Box observation."""

    def __init__(self, env: gym.Env, indices: list[int]) -> None:
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"HideObservation needs a Box observation with one axis, not {space}.")
        if not set(indices) < set(every := range(space.shape[0])):
            raise InputError(
                f"HideObservation's indices are {indices}. Name some, but not all, of 0 to {every[-1]}."
            )
        shown = np.setdiff1d(every, indices)
        narrower = gym.spaces.Box(space.low[shown], space.high[shown], dtype=space.dtype.type)
        super().__init__(env, lambda observation: np.take(observation, shown), narrower)
