"""What a policy is measured against: random actions, or a user's rule."""

import copy
import inspect
import os
import re
import reprlib
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rlcli.config import references
from rlcli.envs.describe import summary
from rlcli.envs.masks import mask_in
from rlcli.errors import InputError
from rlcli.evaluation.playing import Actor, RandomActor
from rlcli.spaces import Actions, Spaces
from rlcli.spaces.descriptions import assembled

RANDOM = "random"

Rule = Callable[..., Any]
Baseline = str | Rule | None  # None is random too
Baselines = Baseline | Iterable[Baseline] | Mapping[str, Baseline]

_REFERENCE = re.compile(r".+\.py(:\w*)?|[\w.]{2,}:\w+")
_ROUNDING = 1e-6  # of a bound, which float32 may have moved


def is_baseline(given: object) -> bool:
    """Whether this names a baseline, where a run could stand too."""
    if not isinstance(given, str | os.PathLike):
        return callable(given)
    name = str(given)
    return not os.path.isdir(name) and (name == RANDOM or bool(_REFERENCE.fullmatch(name)))


def _rule(given: Baseline) -> Rule | None:
    if given is None or callable(given):
        return given
    if (name := str(given)) == RANDOM:
        return None
    if not _REFERENCE.fullmatch(name):
        advice = "To set runs side by side, give them all to `rlcli compare`." * os.path.exists(name)
        raise InputError(f"A baseline is random or file.py:function, not '{name}'. {advice}".strip())
    if name.endswith((".py", ":")):
        raise InputError(f"'{name}' needs the name of a function in it, as in {name.rstrip(':')}:my_rule.")
    reference, home = references.anchor(name, [Path()])
    source, _ = references.split(reference)
    if source.endswith(".py") and not os.path.isfile(source):
        raise InputError(f"The baseline {name} needs the file {source}, which does not exist.")
    if home:
        references.search_in(home)
    try:
        rule: Rule = references.load(reference)
    except InputError as error:
        raise InputError(str(error).replace("no class", "no function")) from None
    return rule


def load_baselines(given: Baselines) -> dict[str, Rule | None]:
    """Each rule by its name. Random actions have no rule."""
    if isinstance(given, Mapping):
        return {str(name): _rule(each) for name, each in given.items()}
    loaded: dict[str, Rule | None] = {}
    for each in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        name = getattr(each, "__name__", type(each).__name__) if callable(each) else str(each)
        if (rule := _rule(each)) not in loaded.values():
            loaded[f"{name} {len(loaded) + 1}" if name in loaded else name] = rule
    return loaded


def acting(name: str, rule: Rule | None, env: Any, spaces: Spaces) -> tuple[Actor, Any]:
    """The actor and the environment with which `play` plays a baseline."""
    if rule is None:
        return RandomActor(spaces), env
    return (ruled := _Ruled(name, rule, env, spaces)), ruled


class _Ruled(Actor):
    """It stands in for the environment too, so that no row rounds what the rule sees or does."""

    def __init__(self, name: str, rule: Rule, env: Any, spaces: Spaces) -> None:
        self.spaces, self._name, self._rule, self._env = spaces, name, rule, env
        self._unused = np.zeros((1, spaces.actions.width), np.float32)

    def act(self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._unused

    def reset(self, *, seed: int) -> Any:
        self._observation, self._info = result = self._env.reset(seed=seed)
        self._seed, self._steps, self._wants_mask = seed, 0, False
        self._choose = self._call(self._rule) if isinstance(self._rule, type) else self._rule
        if callable(forget := getattr(self._choose, "reset", None)):
            self._call(forget)
        with suppress(ValueError, TypeError):  # a built-in function may have no signature
            self._wants_mask = "mask" in inspect.signature(self._choose).parameters
        return result

    def step(self, action: Any) -> Any:
        actions = self.spaces.actions
        given = None if actions.continuous else mask_in(self._info)
        mask = np.ones(actions.count, bool) if given is None else actions.encode_mask(given)
        extra = {}
        if self._wants_mask and mask.size:
            extra["mask"] = copy.deepcopy(given if actions.members and given is not None else mask)
        # A copy, since the observation may be the environment's own state.
        chosen = self._call(self._choose, copy.deepcopy(self._observation), **extra)
        result = self._env.step(self._checked(chosen, None if given is None else mask))
        self._observation, self._info, self._steps = result[0], result[4], self._steps + 1
        return result

    def _failure(self, what: str, fix: str) -> InputError:
        seen = " ".join(repr(self._observation).split())
        place = f"at step {self._steps} of the episode with seed {self._seed}"
        return InputError(f"The rule {self._name} {what}, {place}, given {seen[:200]}. {fix}")

    def _call(self, function: Rule, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            fix = "A rule takes one observation and returns an action. A class is made with no arguments."
            if frames := traceback.extract_tb(error.__traceback__)[1:]:
                own = [frame for frame in frames if frame.filename == frames[0].filename][-1]
                fix = f"See {own.filename}, line {own.lineno}."
            raise self._failure(f"raised {type(error).__name__} ({error})", fix) from error

    def _checked(self, chosen: Any, mask: np.ndarray | None) -> Any:
        """`chosen` in the types of the action space."""
        actions, space, values = self.spaces.actions, self.spaces.description["action"], {}
        for part in actions.parts:
            array = np.array(None)
            with suppress(LookupError, ValueError, TypeError, RuntimeError):
                array = np.asarray(part.pick(chosen))
            if problem := _problem(array, part.space):
                which = "whose " + "".join(f"[{key!r}]" for key in part.path) if part.path else "which"
                what = f"returned {reprlib.repr(chosen)}, {which} {problem}"
                raise self._failure(what, f"Return an action in {summary(space)}.")
            own = part.space
            typed = array.ravel().clip(own.low, own.high).astype(own.dtype).reshape(own.shape)
            values[part.path] = int(typed) if own.kind == "Discrete" else typed
        action = assembled(space, values)
        if mask is not None and not actions.allows(mask, (actions.numbers(action) - actions.low).tolist()):
            fix = "Declare it as rule(observation, mask), and choose an action whose flag in mask is true."
            raise self._failure(f"returned {reprlib.repr(chosen)}, which the action mask forbids", fix)
        return action


def _problem(array: np.ndarray, space: Actions) -> str | None:
    """Why `array` is not in a space that has no parts."""
    if array.dtype.kind not in "biuf":
        return "is not made of numbers"
    if not (array.shape == space.shape or array.size == space.width == 1):
        return f"has shape {array.shape}"
    if not np.isfinite(flat := array.ravel().astype(float)).all():
        return "is not finite"
    slack = _ROUNDING * (1 + abs(flat)) if space.continuous else 0
    if ((flat + slack < space.low) | (flat - slack > space.high)).any():
        return "is out of bounds"
    return "is not whole" if not space.continuous and (flat % 1).any() else None
