"""A run's environments: the copies that it trains on, and those that evaluations play."""

from contextlib import ExitStack, closing
from time import time

import gymnasium as gym

from rlcli.config.schema import Config, EnvSettings
from rlcli.config.sources import Draft
from rlcli.config.validation import evaluation_env
from rlcli.envs import identity
from rlcli.envs.describe import require_same_spaces
from rlcli.envs.making import FROM_PYTHON, Factory, Recipe
from rlcli.envs.source import Restored, Source
from rlcli.envs.supply import ScoringCopy, Supply
from rlcli.errors import InputError
from rlcli.spaces import Spaces
from rlcli.state import State


class RunEnvironments:
    """With `eval.env`, `scoring` is a copy of that. Otherwise it is `like_training`."""

    source: Source

    def __init__(self, config: Config, draft: Draft, factory: Factory | None, opened: ExitStack) -> None:
        self._started, self._info_keys = time(), config.log.info
        self.lent: State | None = None  # the state of the only copy, while evaluations have it

        def scoring_copy(settings: EnvSettings, *key: str) -> ScoringCopy:
            try:
                recipe = Recipe(
                    settings, factory if settings.id == FROM_PYTHON else None, config.seed, ".".join(key)
                )
            except InputError as error:
                part = "kwargs" if "env.kwargs" in str(error) else "id"
                raise InputError(f"{draft.place((*key, part))}: {error}") from None
            return opened.enter_context(closing(ScoringCopy(recipe, config.seed)))

        self.scoring = self.like_training = scoring_copy(config.env, "env")
        self._from_python = identity.factory_digests(self.scoring.env) if factory and self.scoring.env else {}
        self.supply = opened.enter_context(closing(Supply(self.like_training, config.python_path)))
        self.spaces, self.settings = self.like_training.spaces, self.like_training.recipe.settings
        if config.eval.env:
            if self.supply.has_conflict:
                self.like_training.close()
            self.scoring = scoring_copy(evaluation_env(config.env, config.eval.env, draft), "eval", "env")
            require_same_spaces(self.spaces, self.scoring.spaces, "the policy", "eval.env")
        self.notices = list(filter(None, (self.like_training.trial.notice, self.supply.notice)))

    @property
    def validates(self) -> bool:
        return self.scoring is not self.like_training

    def resolved(self, config: Config) -> Config:
        """`config` with the exact id and time limit. Another id under `eval.env` has a limit of its own."""
        changes, limit = config.eval.env, self.scoring.recipe.settings.max_episode_steps
        if changes and limit != self.settings.max_episode_steps:
            changes = changes | {"max_episode_steps": limit}
        return config.model_copy(
            update={"env": self.settings, "eval": config.eval.model_copy(update={"env": changes})}
        )

    def digests(self, config: Config) -> identity.Digests:
        return identity.task_files(config.to_dict(), self._started) | self._from_python

    def open(self, spaces: Spaces) -> None:
        if self.supply.single and self.validates:
            self.scoring.close()
        self.spaces = spaces
        self.source = self._copies = self.supply.open(spaces, self._info_keys)

    def to_sample(self) -> gym.Env:
        """A copy like the training ones, before those are opened."""
        if self.validates and self.supply.has_conflict:
            self.scoring.close()
        return self.like_training.env or self.like_training.as_new()

    def can_evaluate(self) -> bool:
        """The only copy is not taken away in the middle of an episode."""
        return not (self.supply.single and self._copies.copies[0].length)

    def to_play(self, like_training: bool = False) -> gym.Env:
        """A copy for an evaluation. Call `take_back` before training goes on."""
        wanted, other = (self.like_training, self.scoring)[:: 1 if like_training else -1]
        if self.supply.single:
            self.lent = self.state()
            if not self.validates:
                env: gym.Env = self._copies.copies[0].env
                return env
            self.supply.close()
        if self.validates and self.supply.has_conflict:
            other.close()
        return wanted.as_new()

    def restore(self, state: State) -> Restored:
        restored = self.source.restore(state)
        if state["episodes"][0]["snapshot"] or self.like_training.comes_back_as_new():
            return restored
        return restored._replace(doubt="something outlives reset, and the checkpoint does not hold it")

    def take_back(self) -> Restored:
        lent, self.lent = self.state(), None
        if self.validates:
            self.open(self.spaces)
        return self.source.restore(lent)

    def state(self) -> State:
        return self.lent or self.source.state()
