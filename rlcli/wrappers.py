"""Wrappers that Gymnasium lacks. A config names one as `rlcli.wrappers:HideObservation`."""

import gymnasium as gym
import numpy as np


class HideObservation(gym.wrappers.TransformObservation):
    """Leaves the numbers at `indices` out of a flat Box observation."""

    def __init__(self, env: gym.Env, indices: list[int]) -> None:
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise ValueError(
                f"HideObservation needs a Box observation with one axis, but this one is {space}"
            )
        shown = np.delete(np.arange(space.shape[0]), indices)
        narrower = gym.spaces.Box(space.low[shown], space.high[shown], dtype=space.dtype.type)
        super().__init__(env, lambda observation: np.take(observation, shown), narrower)
