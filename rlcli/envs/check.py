"""A short trial of an environment, which says in plain words where it breaks the Gymnasium API."""

import copy
import inspect
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from rlcli.envs.describe import describe, stacked_frames
from rlcli.errors import InputError
from rlcli.spaces import Actions, Description, Observations, OutsideSpace, Spaces, calibrated

_TRIAL_STEPS = 5
_TOLERANCE = 1e-5  # of a bound, for rounding to float32


def _broken(problem: str) -> InputError:
    return InputError(f"The environment breaks the Gymnasium API: {problem}.")


def check_step(result: Any) -> None:
    if not isinstance(result, tuple | list) or len(result) != 5:
        found = f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
        raise _broken(
            f"step returned {found}. It must return five: "
            "(observation, reward, terminated, truncated, info). "
            "The old `done` is now `terminated` (the task ended) or `truncated` (time ran out)"
        )
    _, reward, terminated, truncated, info = result
    if not isinstance(reward, numbers.Real) and not (hasattr(reward, "__float__") and np.ndim(reward) == 0):
        raise _broken(f"the reward must be one number, but step returned {reward!r}")
    if any(np.ndim(flag) or flag not in (True, False) for flag in (terminated, truncated)):
        raise _broken(f"terminated and truncated must be True or False, not {terminated!r} and {truncated!r}")
    if not isinstance(info, dict):
        raise _broken(f"info must be a dict, but step returned {info!r}")


class _Checked:
    """An environment's `reset` and `step`, with what they return checked."""

    def __init__(self, env: gym.Env) -> None:
        self._reset, self._step = env.reset, env.step

    def reset(self, **kwargs: Any) -> Any:
        try:
            inspect.signature(self._reset).bind(**kwargs)
        except TypeError:
            raise _broken("reset must be declared as reset(self, *, seed=None, options=None)") from None
        result: Any = self._reset(**kwargs)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise _broken(
                "reset must return (observation, info), where info is a dict, not the observation alone"
            )
        return result

    def step(self, action: Any) -> Any:
        result: Any = self._step(action)
        check_step(result)
        return result


@contextmanager
def _checking(inner: Any) -> Iterator[None]:
    """Check the innermost environment too, before a wrapper can trip over what it returns."""
    own = {name: vars(inner)[name] for name in ("reset", "step") if name in vars(inner)}
    checked = _Checked(inner)
    inner.reset, inner.step = checked.reset, checked.step
    try:
        yield
    finally:
        del inner.reset, inner.step
        vars(inner).update(own)


def _check_observation(layout: Observations, observation: Any, source: str) -> None:
    try:
        layout.encode(observation)
        for leaf in layout.leaves:
            values = np.ravel(leaf.pick(observation)).astype(float)
            slack = _TOLERANCE * np.abs(values)
            if len(outside := np.flatnonzero((values + slack < leaf.low) | (values - slack > leaf.high))):
                at = outside[0]
                raise OutsideSpace(
                    f"{leaf.name}[{at}] is {values[at]:g}, "
                    f"but its bounds are {leaf.low[at]:g} to {leaf.high[at]:g}"
                )
    except OutsideSpace as error:
        raise _broken(
            f"{source} returned an observation outside observation_space: {error}. Correct one of them"
        ) from None


def check(env: gym.Env) -> Spaces:
    """Reset `env`, take a few random steps, and return its spaces."""
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise _broken(f"it must set self.{name} to a space from gymnasium.spaces")
    description: Description = {
        "observation": describe(env.observation_space, "observation"),
        "action": describe(env.action_space, "action"),
        "stacked_frames": stacked_frames(env),
        "masked": False,
    }
    layout, actions = Observations(description["observation"]), Actions(description["action"])
    rng, decode, outer = np.random.default_rng(0), actions.decoder(), _Checked(env)
    with _checking(env.unwrapped), np.errstate(all="ignore"):
        observation, info = outer.reset(seed=0)
        _check_observation(layout, observation, "reset")
        seen = [copy.deepcopy(observation)]
        for _ in range(_TRIAL_STEPS):
            mask = None if actions.continuous else info.get("action_mask")
            description["masked"] = description["masked"] or mask is not None
            masks = np.ones((1, actions.count), bool) if mask is None else actions.encode_mask(mask)[None]
            action = decode(actions.random(masks, rng)[0].tolist())
            observation, _, terminated, truncated, info = outer.step(action)
            _check_observation(layout, observation, "step")
            seen.append(copy.deepcopy(observation))
            if terminated or truncated:
                break
    description["observation"] = calibrated(description["observation"], seen)
    return Spaces(description)
