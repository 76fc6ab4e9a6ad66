"""The fixed policy whose values a prediction run learns: uniformly random, or a checkpoint's."""

from typing import Any

import numpy as np

from rlcli.agents.base import Context
from rlcli.config.base import setting
from rlcli.errors import InputError


def policy_setting(default: str | None) -> Any:
    return setting(default, "Learn the values of this fixed policy: random, or a checkpoint or run.")


def stochastic_setting() -> Any:
    return setting(False, "Follow that checkpoint's sampled actions, not its greedy ones.")


class FixedPolicy:
    def __init__(self, context: Context, stochastic: bool) -> None:
        self._agent, self._actions, self._stochastic = context.followed, context.spaces.actions, stochastic
        self._own_rng = context.generator("fixed policy")  # for a caller that brings none
        if self._agent and self._agent.start_state(1).size:
            raise InputError(
                "agent.policy has memory, so its return depends on the episode so far, and no function of "
                "one observation is its value. Load it and ask policy.value, which its own critic answers."
            )

    def sample(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        rng = rng or self._own_rng
        if self._agent:
            return self._agent.choose(observations, masks, rng if self._stochastic else None)
        return self._actions.random(masks, rng)

    def probabilities(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """The chance of each action of a Discrete space."""
        count = self._actions.count
        if self._agent and self._stochastic:
            return self._agent.sampling_chances(observations, masks)
        if self._agent:
            return np.asarray(self._agent.choose(observations, masks, None) == np.arange(count), float)
        allowed = masks if masks.size else np.ones((len(observations), count))
        return np.asarray(allowed / allowed.sum(axis=1, keepdims=True))
