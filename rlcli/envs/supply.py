"""Copies of an environment, made as it allows: side by side, in processes of their own, or one at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import gymnasium as gym

from rlcli.config import references
from rlcli.config.schema import EnvSettings
from rlcli.envs.check import Trial
from rlcli.envs.inventory import Inventory
from rlcli.envs.layers import has_time_limit, threshold_of
from rlcli.envs.making import Factory, Recipe
from rlcli.envs.resumable import ResumableEnvironments
from rlcli.envs.seeding import global_generators
from rlcli.envs.snapshots import digest_of
from rlcli.errors import InputError
from rlcli.spaces import Spaces
from rlcli.state import generator


def _make_elsewhere(
    settings: dict[str, Any], python_path: str | None, factory: Factory | None, seed: int, **copy: Any
) -> gym.Env:
    if python_path:
        references.search_in(references.located(python_path))
    return Recipe(EnvSettings.model_validate(settings), factory, seed).make(**copy)


class ScoringCopy:
    """The copy that evaluations play. Each finds it as it was when new, whatever outlives a reset."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self.recipe, self._use = recipe, f"evaluation/{seed}"
        self.env: gym.Env | None = recipe.make(self._use)
        try:
            self.trial = Trial(self.env, self._note_when_new)
        except BaseException:
            self.close()
            raise
        self.spaces, self.threshold = self.trial.spaces, threshold_of(self.env)
        self.has_time_limit = has_time_limit(self.env)

    def _note_when_new(self) -> None:
        self._when_new = digest_of(Inventory(self.env).items)

    def comes_back_as_new(self) -> bool:
        """Whether a reset undoes all that playing has done to it."""
        if self.env is None:
            return False
        with global_generators(0):
            self.env.reset(seed=0)
        return digest_of(Inventory(self.env).items) == self._when_new

    def as_new(self) -> gym.Env:
        if not self.comes_back_as_new():
            self.close()
            self.env = self.recipe.make(self._use)
            with global_generators(0):
                self.env.reset(seed=0)
        assert self.env is not None
        return self.env

    def close(self) -> None:
        env, self.env = self.env, None
        if env is not None:
            env.close()


class Supply:
    """Finds out before training whether two copies can be open at once without disturbing each other."""

    def __init__(self, scoring: ScoringCopy, python_path: str | None) -> None:
        self._scoring, self._recipe, self._python_path = scoring, scoring.recipe, python_path
        settings = self._recipe.settings
        self._open, self._spare = ExitStack(), ExitStack()
        self.separate, self.single = settings.subprocess, False
        self.notice: str | None = None
        self.has_conflict = bool(conflict := self._conflict(lambda: self._recipe.make("trial")))
        if not conflict:
            return
        if settings.num_envs == 1:
            self.separate, self.single = False, True
            self.notice = f"{conflict}, so the one copy is also evaluated, between its training episodes."
        elif self._conflict(lambda: self._remote(0)):
            raise InputError(f"{conflict}, even in another process. Set env.num_envs=1.")
        elif not self.separate:
            self.separate, self.notice = True, f"{conflict}, so each runs in a process of its own."

    def _conflict(self, make: Callable[[], Any]) -> str | None:
        scoring, trial = self._scoring, self._scoring.trial
        first = scoring.env or scoring.as_new()
        with ExitStack() as opened:
            try:
                second = make()
                if getattr(second, "unwrapped", None) is first.unwrapped:
                    return "The environment's factory returns the same one each time"
                opened.enter_context(closing(second))
                other = trial.restlessly(second)
                next(other)
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                cause = str(error).strip().rpartition("\n")[2]
                return f"A second copy of the environment cannot be opened ({cause or repr(error)})"
            if not trial.is_disturbed(first, other):
                self._spare = opened.pop_all()  # closing it might close what all the copies use
                return None
        scoring.close()  # closing the second may have closed what they share
        return "Copies of the environment disturb each other"

    def _copy(self, index: int) -> dict[str, Any]:
        first_seed = self._recipe.seed * self._recipe.settings.num_envs + index
        return {"use": f"training/{index}", "first_seed": first_seed}

    def _local(self, index: int) -> gym.Env:
        with suppress(Exception):
            return self._recipe.make(**self._copy(index))
        self._spare.close()  # it may hold the last licence
        return self._recipe.make(**self._copy(index))

    def _remote(self, index: int) -> Any:
        from rlcli.envs.remote import RemoteEnv

        recipe = self._recipe
        settings, seed = recipe.settings.model_dump(), recipe.seed
        make = partial(
            _make_elsewhere, settings, self._python_path, recipe.factory, seed, **self._copy(index)
        )
        return RemoteEnv(make, int(generator(seed, f"global/{index}").integers(2**32)))

    def open(self, spaces: Spaces, info_keys: Sequence[str]) -> ResumableEnvironments:
        """The copies to train on, which stay open until `close`."""
        recipe = self._recipe
        kind: Any = ResumableEnvironments
        if self.separate:
            self._spare.close()
            from rlcli.envs.remote import RemoteEnvironments

            kind = RemoteEnvironments
        if self.single:  # it is used as it is, since a simulator that was closed may not open again
            env, self._scoring.env = self._scoring.env or self._scoring.as_new(), None
            made: Iterator[Any] = iter([env])
        else:
            make = self._remote if self.separate else self._local
            made = map(make, range(recipe.settings.num_envs))
        copies = [self._open.enter_context(closing(env)) for env in made]
        source: ResumableEnvironments = kind(copies, spaces, generator(recipe.seed, "episodes"), info_keys)
        return source

    def close(self) -> None:
        self._open.close()
        self._spare.close()
