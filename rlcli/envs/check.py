"""A short trial of an environment, which says in plain words where it breaks the Gymnasium API."""

import copy
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlcli.envs import masks
from rlcli.envs.describe import describe
from rlcli.envs.inventory import Inventory
from rlcli.envs.layers import stacked_frames
from rlcli.envs.seeding import global_generators
from rlcli.envs.snapshots import digest_of
from rlcli.errors import InputError
from rlcli.spaces import Actions, Description, Observations, OutsideSpace, Spaces, calibrated

_TRIAL_STEPS = 5
_TOLERANCE = 1e-5  # of a bound, for rounding to float32


def _broken(problem: str) -> InputError:
    return InputError(f"The environment breaks the Gymnasium API: {problem}.")


def _check_count(result: Any) -> None:
    if not isinstance(result, tuple | list) or len(result) != 5:
        found = f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
        raise _broken(
            f"step returned {found}. It must return five: "
            "(observation, reward, terminated, truncated, info). "
            "The old `done` is now `terminated` (the task ended) or `truncated` (time ran out)"
        )


def _only(value: Any) -> Any:
    """One number is one number, in an array or not."""
    return (
        np.asarray(value).item()
        if isinstance(value, list | tuple | np.ndarray) and np.size(value) == 1
        else value
    )


def checked_step(result: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """What `step` returned, with a plain reward and flags."""
    _check_count(result)
    observation, *middle, info = result
    reward, terminated, truncated = map(_only, middle)
    if not (hasattr(reward, "__float__") and math.prod(np.shape(reward)) == 1):
        advice = ". Combine them in a wrapper" if isinstance(reward, list | tuple | np.ndarray) else ""
        raise _broken(f"the reward must be one number, but step returned {reward!r}{advice}")
    if any(np.ndim(flag) or flag not in (True, False) for flag in (terminated, truncated)):
        raise _broken(f"terminated and truncated must be True or False, not {terminated!r} and {truncated!r}")
    if not isinstance(info, dict):
        raise _broken(f"info must be a dict, but step returned {info!r}")
    return observation, float(reward), bool(terminated), bool(truncated), info


def _checked_reset(env: gym.Env, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        inspect.signature(env.reset).bind(seed=seed)
    except TypeError:
        raise _broken("reset must be declared as reset(self, *, seed=None, options=None)") from None
    result: Any = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise _broken(
            "reset must return (observation, info), where info is a dict, not the observation alone"
        )
    return result


@contextmanager
def _blaming_what_is_wrapped(env: gym.Env) -> Iterator[None]:
    """A wrapper that trips over the old API hides the cause, so the innermost environment is then tried."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if (inner := env.unwrapped) is not env and not isinstance(error, InputError):
            try:
                _checked_reset(inner, 0)
                _check_count(inner.step(inner.action_space.sample()))
            except InputError as cause:
                raise cause from None
            except Exception:
                raise error from None
        raise


def _beyond_bounds(layout: Observations, observation: Any) -> str | None:
    for leaf in layout.leaves:
        values = np.ravel(leaf.pick(observation)).astype(float)
        slack = _TOLERANCE * np.abs(values)
        for at in np.flatnonzero((values + slack < leaf.low) | (values - slack > leaf.high)):
            return (
                f"{leaf.name}[{at}] is {values[at]:g}, beyond its declared bounds of {leaf.low[at]:g} to "
                f"{leaf.high[at]:g}. It is used as it is."
            )
    return None


class Trial:
    """A reset and a few random steps of an environment, which show its spaces."""

    def __init__(self, env: gym.Env, after_reset: Callable[[], None] = lambda: None) -> None:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise _broken(f"it must set self.{name} to a space from gymnasium.spaces")
        observed, acted = describe(env.observation_space, "observation"), describe(env.action_space, "action")
        self._layout, self._actions, self._masked = Observations(observed), Actions(acted), False
        self.notice: str | None = None
        with _blaming_what_is_wrapped(env):
            steps = [next(playing := self._play(env))]
            after_reset()
            steps += playing
        self._outcome = self._outcome_of(steps)
        description: Description = {
            "observation": calibrated(observed, [observation for observation, _ in steps]),
            "action": acted,
            "stacked_frames": stacked_frames(env),
            "masked": self._masked,
        }
        if self._masked and masks.observes_mask(env):
            description["mask_key"] = masks.KEY
        self.spaces = Spaces(description)

    def restlessly(self, env: Any) -> Iterator[object]:
        """Other episodes than the trial's, one reset or step at a time, without end."""
        for seed in itertools.count(1):
            yield from self._play(env, seed)

    def is_disturbed(self, env: gym.Env, other: Iterator[object]) -> bool:
        """Whether `env` behaves differently when `other` advances between its steps."""

        def interleaved() -> Iterator[tuple[Any, float]]:
            for step in self._play(env):
                yield step
                next(other), next(other)

        with suppress(Exception):  # a copy that is disturbed may well fail
            if self._outcome_of(interleaved()) == self._outcome:
                return False
        if self._outcome_of(self._play(env)) == self._outcome:
            return True
        before = digest_of(Inventory(env).items)  # it does not repeat itself even alone, so look inside
        next(other, None), next(other, None)
        return digest_of(Inventory(env).items) != before

    def _play(self, env: Any, seed: int = 0) -> Iterator[tuple[Any, float]]:
        """Each observation and the reward that came with it, checked. A seed fixes the actions."""
        actions, rng = self._actions, np.random.default_rng(seed)
        with global_generators(seed), np.errstate(all="ignore"):
            observation, info = _checked_reset(env, seed)
        yield self._checked(observation, "reset"), 0.0
        for number in range(_TRIAL_STEPS):
            mask = None if actions.continuous else masks.mask_in(info)
            self._masked |= mask is not None
            allowed = np.ones(actions.count, bool) if mask is None else actions.encode_mask(mask)
            action = actions.decoder()(actions.random(allowed[None], rng)[0].tolist())
            with global_generators(seed + number), np.errstate(all="ignore"):
                observation, reward, terminated, truncated, info = checked_step(env.step(action))
            yield self._checked(observation, "step"), reward
            if terminated or truncated:
                break

    def _outcome_of(self, steps: Iterable[tuple[Any, float]]) -> str:
        """Equal for two plays that went the same way."""
        leaves = self._layout.leaves
        return repr(
            [([np.array(leaf.pick(seen)).tobytes() for leaf in leaves], reward) for seen, reward in steps]
        )

    def _checked(self, observation: Any, source: str) -> Any:
        try:
            self._layout.check(observation)
        except OutsideSpace as error:
            raise _broken(
                f"{source} returned an observation outside observation_space: {error}. Correct one of them"
            ) from None
        self.notice = self.notice or _beyond_bounds(self._layout, observation)
        return copy.deepcopy(observation)
