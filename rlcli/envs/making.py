"""An environment's settings into a real Gymnasium environment."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)

from rlcli.config import references, secrets
from rlcli.config.schema import EnvSettings, WrapperSettings
from rlcli.envs import families, masks
from rlcli.envs.arguments import typed
from rlcli.envs.seeding import SeededOnce, construct
from rlcli.errors import InputError, suggest

Factory = Callable[..., gym.Env]

FROM_PYTHON = "<factory>"  # the id stored for an environment that came as a Python function


def _registered(env_id: str) -> EnvSpec:
    families.register(env_id)
    if env_id not in gym.registry:
        try:
            namespace, name, version = parse_env_id(env_id)
        except gym.error.Error:
            namespace, name, version = None, env_id, None
        newest = get_env_id(namespace, name, find_highest_version(namespace, name))
        if version is not None or newest not in gym.registry:
            advice = suggest(newest if newest in gym.registry else env_id, gym.registry)
            if not advice.endswith("?"):
                advice = "Give a Gymnasium id such as CartPole-v1, module:Id-v0, or file.py:Class."
            raise InputError(f"unknown environment '{env_id}'. {advice}")
        env_id = newest
    return gym.registry[env_id]


def _wrapper_class(name: str) -> Any:
    if references.is_reference(name):
        return references.load(name)
    short = name.removeprefix("gymnasium.wrappers.")
    known = [wrapper for wrapper in gym.wrappers.__all__ if wrapper[0].isupper()]
    if short not in known:
        raise InputError(f"unknown wrapper '{name}'. {suggest(short, known)} Your own goes as file.py:Class.")
    return getattr(gym.wrappers, short)


class Recipe:
    """Makes copies of one environment. `settings` then holds its exact id and time limit."""

    def __init__(self, settings: EnvSettings, factory: Factory | None, seed: int, key: str = "env") -> None:
        """`seed` is the run's, and `key` is where the settings stand in its config."""
        self.seed, self._key = seed, key
        source, name = (
            references.split(settings.id) if references.is_reference(settings.id) else ("", settings.id)
        )
        self.factory, self.is_users = factory, bool(source or factory)
        if factory is not None and not callable(factory):
            by_name = f"env= takes a function. Name an environment in the config, or as 'env={factory}'."
            by_hand = "env= takes a function that makes the environment, as in env=lambda: MyEnv()."
            raise InputError(by_name if isinstance(factory, str) else by_hand)
        if factory:
            self.spec = EnvSpec("Factory", lambda **kwargs: factory(**kwargs))
        elif name == FROM_PYTHON:
            raise InputError("this run's environment came from Python. Pass it again, as env=factory.")
        elif not source:
            self.spec = _registered(name)
        elif (
            name.isidentifier()
            and (hasattr(references.import_source(source), name) or find_highest_version(None, name) is None)
            and name not in gym.registry
        ):
            self.spec = EnvSpec("Custom", references.load(settings.id))
        else:
            references.import_source(source)
            self.spec = _registered(name)
        env_id = settings.id
        if self.spec.id in gym.registry:
            env_id = f"{source}:{self.spec.id}" if source else self.spec.id
        families.require_simulator(self.spec)

        self._atari = families.is_atari_screen(self.spec, settings.kwargs) and not any(
            "AtariPreprocessing" in wrapper.name for wrapper in settings.wrappers
        )
        own_limit = families.ATARI_STEP_LIMIT if self._atari else self.spec.max_episode_steps
        limit = settings.max_episode_steps or own_limit
        self.settings = settings.model_copy(update={"id": env_id, "max_episode_steps": limit})
        entry = self.spec.entry_point
        with self._explaining_missing_packages():
            self._creator: Any = factory or (load_env_creator(entry) if isinstance(entry, str) else entry)
        defaults = self.spec.kwargs | ({"frameskip": 1} if self._atari else {})
        given = secrets.revealed(settings.kwargs, f"{key}.kwargs")
        self._kwargs = typed(given, self._creator, f"{key}.kwargs", defaults)

    @contextmanager
    def _explaining_missing_packages(self) -> Iterator[None]:
        try:
            yield
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            if self.is_users:
                raise
            raise InputError(f"{self.spec.id} cannot be made here: {error}") from None

    def make(self, use: str = "", render_mode: str | None = None, first_seed: int = 0) -> gym.Env:
        """One copy, without Gymnasium's checking wrappers, which would slow every step.

        `use` names the copy, which gives it its own stream for any generator that it leaves unseeded.
        """
        env: gym.Env = construct(lambda: self._wrapped(self._bare(render_mode)), self.seed, use)
        return env if self.settings.seed_every_episode else SeededOnce(env, first_seed)

    def _bare(self, render_mode: str | None) -> gym.Env:
        kwargs = self._kwargs
        if render_mode:
            try:
                kwargs = typed({"render_mode": render_mode}, self._creator, "env.kwargs", kwargs)
            except InputError:
                raise InputError("To be drawn, the environment must take render_mode in __init__.") from None
        try:
            with self._explaining_missing_packages():
                env = self._creator(**copy.deepcopy(kwargs))
        except Exception as error:
            if self.is_users or isinstance(error, InputError) or not self.settings.kwargs:
                raise
            raise InputError(
                f"{self.settings.id} refused {self._key}.kwargs {self.settings.kwargs}: {error!r}"
            ) from None
        if not isinstance(env, gym.Env):
            raise InputError(
                f"{self.settings.id} is a {type(env).__name__}, not a gymnasium.Env. Subclass gymnasium.Env; "
                "one from the old `gym` package needs porting."
            )
        if env.unwrapped.spec is None and self.spec.id in gym.registry:
            env.unwrapped.spec = dataclasses.replace(self.spec, kwargs=kwargs, max_episode_steps=None)
        return env

    def _wrapped(self, env: gym.Env) -> gym.Env:
        """In the order of `gymnasium.make`: the time limit, then the wrappers that the id registers."""
        settings = self.settings
        env = masks.with_observed_mask(families.NewWorld(env) if families.reuses_world(env) else env)
        if self._atari:
            env = families.preprocess_atari(env, skips_frames=self._kwargs["frameskip"] != 1)
        elif families.family_of(self.spec.id) == "minigrid" and not settings.wrappers:
            env = families.preprocess_minigrid(env)
        if settings.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, settings.max_episode_steps)
        for extra in self.spec.additional_wrappers:
            wrap: Any = load_env_creator(extra.entry_point)
            env = masks.with_observed_mask(wrap(env=env, **extra.kwargs or {}))
        for wrapper in settings.wrappers:
            env = masks.with_observed_mask(_wrap(env, wrapper, self._key))
        return masks.with_method_mask(env)


def _wrap(env: gym.Env, settings: WrapperSettings, key: str) -> gym.Env:
    wrapper = _wrapper_class(settings.name)
    given = secrets.revealed(settings.kwargs, f"{key}.wrappers.{settings.name}")
    kwargs = typed(given, wrapper, f"The kwargs of {settings.name}", skip=1)
    try:
        wrapped: gym.Env = wrapper(env, **kwargs)
    except Exception as error:
        if references.is_reference(settings.name):
            raise
        raise InputError(f"The wrapper {settings.name} cannot wrap this environment: {error!r}") from None
    return wrapped
