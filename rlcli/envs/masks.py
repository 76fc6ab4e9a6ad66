"""The three ways of giving an action mask: in `info`, in the observation, and by `action_masks()`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rlcli.envs.layers import layers

KEY = "action_mask"
FOUND = "rlcli/action_mask"  # where `info` carries a mask that was given in another way


def mask_in(info: dict[str, Any]) -> Any:
    mask = info.get(KEY)
    return info.get(FOUND) if mask is None else mask


def observes_mask(env: gym.Env) -> bool:
    space = getattr(env, "observation_space", None)
    return isinstance(space, gym.spaces.Dict) and KEY in space.spaces


class MaskInInfo(gym.Wrapper):
    def __init__(self, env: gym.Env, read: Callable[[Any], Any]) -> None:
        super().__init__(env)
        self._read = read

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        return observation, {**info, FOUND: self._read(observation)}

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        mask = None if terminated else self._read(observation)
        return observation, reward, terminated, truncated, {**info, FOUND: mask}


def with_observed_mask(env: gym.Env) -> gym.Env:
    """RLlib's and PettingZoo's way. It is looked for at each layer, since the next may flatten it away."""
    for layer in layers(env):
        if isinstance(layer, MaskInInfo):
            break
        if observes_mask(layer):  # it may lie within the wrappers of a user's factory
            return _observed_at(layer, env)
    return env


def _observed_at(layer: gym.Env, env: gym.Env) -> gym.Env:
    reading = MaskInInfo(layer, lambda observation: observation[KEY])
    for outer in layers(env):
        if getattr(outer, "env", None) is layer:
            outer.env = reading  # type: ignore[attr-defined]
            return env
    return reading


def with_method_mask(env: gym.Env) -> gym.Env:
    """sb3-contrib's way."""
    if not env.has_wrapper_attr("action_masks"):
        return env
    method = env.get_wrapper_attr("action_masks")
    return MaskInInfo(env, lambda _: method()) if callable(method) else env
