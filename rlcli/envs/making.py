"""An environment's settings into a real Gymnasium environment."""

import copy
import dataclasses
import inspect
import re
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

from rlcli.config import references
from rlcli.config.schema import EnvSettings, WrapperSettings
from rlcli.envs import families
from rlcli.errors import InputError, suggest

Factory = Callable[..., gym.Env]

FROM_PYTHON = "<factory>"  # the id stored for an environment that came as a Python function
_NEEDS_A_FACTORY = (
    "Training and evaluation each need their own copy of the environment, so pass a function that makes a "
    "new one at each call, as in env=lambda: MyEnv()."
)
_WORDS_FOR_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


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


def _types_of(parameter: inspect.Parameter | None) -> set[str]:
    """The names of the types that a parameter's annotation and default show."""
    if parameter is None:
        return set()
    hint = "" if parameter.annotation is parameter.empty else inspect.formatannotation(parameter.annotation)
    default = "" if parameter.default is parameter.empty else type(parameter.default).__name__
    return set(re.findall(r"\w+", f"{hint} {default}")) - {"None", "NoneType", "Optional", "Union", "Any"}


def _as_meant(value: Any, types: set[str], key: str) -> Any:
    """`no` is false unless the parameter takes text, and `1e3` is whole if it takes an int."""
    if isinstance(value, str):
        word = value.lower()
        if word in _WORDS_FOR_TRUTH and ("bool" in types or (not types and word not in ("on", "off"))):
            return _WORDS_FOR_TRUTH[word]
        if types == {"bool"}:
            raise InputError(f"{key} is '{value}': should be true or false.")
    return int(value) if "int" in types and isinstance(value, float) and value.is_integer() else value


def _typed(kwargs: dict[str, Any], function: Any, key: str, skip: int = 0) -> dict[str, Any]:
    """`kwargs`, checked against a signature and read as its types call for."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # a compiled class need not have a signature
        parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    unknown = [name for name in kwargs if name not in named]
    if unknown and not any(p.kind == p.VAR_KEYWORD for p in parameters):
        advice = suggest(unknown[0], named) if named else "It takes none."
        raise InputError(f"{key}: unknown key '{unknown[0]}'. {advice}")
    if missing := [name for name, p in named.items() if p.default is p.empty and name not in kwargs]:
        raise InputError(f"{key} needs {', '.join(missing)}.")
    return {
        name: _as_meant(value, _types_of(named.get(name)), f"{key}.{name}") for name, value in kwargs.items()
    }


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

    def __init__(self, settings: EnvSettings, factory: Factory | None = None) -> None:
        source, name = (
            references.split(settings.id) if references.is_reference(settings.id) else ("", settings.id)
        )
        self.factory, self.is_users = factory, bool(source or factory)
        self._last_made: gym.Env | None = None
        if factory is not None and not callable(factory):
            by_name = f"env= takes a function. Name an environment in the config, or as 'env={factory}'."
            raise InputError(by_name if isinstance(factory, str) else _NEEDS_A_FACTORY)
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
        self._kwargs = _typed(defaults | settings.kwargs, self._creator, "env.kwargs")

    @contextmanager
    def _explaining_missing_packages(self) -> Iterator[None]:
        try:
            yield
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            if self.is_users:
                raise
            raise InputError(f"{self.spec.id} cannot be made here: {error}") from None

    def make(self, render_mode: str | None = None) -> gym.Env:
        """One copy. It is built without Gymnasium's checking wrappers, which would slow every step."""
        kwargs = self._kwargs
        if render_mode:
            try:
                kwargs = _typed(kwargs | {"render_mode": render_mode}, self._creator, "env.kwargs")
            except InputError:
                raise InputError("To be drawn, the environment must take render_mode in __init__.") from None
        try:
            with self._explaining_missing_packages():
                env = self._creator(**copy.deepcopy(kwargs))
        except Exception as error:
            if self.is_users or isinstance(error, InputError) or not self.settings.kwargs:
                raise
            raise InputError(
                f"{self.settings.id} refused env.kwargs {self.settings.kwargs}: {error!r}"
            ) from None
        if not isinstance(env, gym.Env):
            raise InputError(
                f"{self.settings.id} is a {type(env).__name__}, not a gymnasium.Env. Subclass gymnasium.Env; "
                "one from the old `gym` package needs porting."
            )
        if env.unwrapped is self._last_made:
            raise InputError(_NEEDS_A_FACTORY)
        self._last_made = env.unwrapped
        if env.unwrapped.spec is None and self.spec.id in gym.registry:
            env.unwrapped.spec = dataclasses.replace(self.spec, kwargs=kwargs, max_episode_steps=None)
        for extra in self.spec.additional_wrappers:
            env = load_env_creator(extra.entry_point)(env=env, **extra.kwargs or {})
        if self._atari:
            env = families.preprocess_atari(env, skips_frames=kwargs["frameskip"] != 1)
        elif families.family_of(self.spec.id) == "minigrid" and not self.settings.wrappers:
            env = families.preprocess_minigrid(env)
        if self.settings.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, self.settings.max_episode_steps)
        for wrapper in self.settings.wrappers:
            env = _wrap(env, wrapper)
        return env


def _wrap(env: gym.Env, settings: WrapperSettings) -> gym.Env:
    wrapper = _wrapper_class(settings.name)
    kwargs = _typed(settings.kwargs, wrapper, f"The kwargs of {settings.name}", skip=1)
    try:
        wrapped: gym.Env = wrapper(env, **kwargs)
    except Exception as error:
        if references.is_reference(settings.name):
            raise
        raise InputError(f"The wrapper {settings.name} cannot wrap this environment: {error!r}") from None
    return wrapped
