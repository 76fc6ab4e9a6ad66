"""Gradient Monte Carlo: once an episode ends, every visit takes a step towards its return.

G = r + gamma G'        dw = alpha (G - v) x

A time limit is no end, so there the estimate v(S') stands in for the rest of the return.
"""

import numpy as np

from rlcli.agents.linear_vfa import GradientMethod, descend
from rlcli.compiling import rule
from rlcli.engines.linear.function import value_of
from rlcli.experience.episodes import Episodes
from rlcli.spaces import Transition


@rule
def returns_of(rewards: np.ndarray, gamma: float, rest: float) -> np.ndarray:
    """G at each step, where `rest` is the value of what follows the last."""
    returns, g = np.empty(len(rewards)), rest
    for t in range(len(rewards) - 1, -1, -1):
        returns[t] = g = rewards[t] + gamma * g
    return returns


class MonteCarlo(GradientMethod):
    learning_parts = (*GradientMethod.learning_parts, "episodes")

    def prepare(self) -> None:
        super().prepare()
        self.episodes = Episodes(self.context.num_envs, self.context.spaces.observations.width)

    def learn(self, step: Transition) -> None:
        self.episodes.add(step)
        for copy in step.ended:
            next_v = value_of(self.there.outputs, self.next_actions)[copy]
            self._learn_episode(copy, 0.0 if step.terminated[copy] else next_v)

    def _learn_episode(self, copy: int, rest: float) -> None:
        function, alpha = self.function, self.step_size()
        observations, actions, rewards = self.episodes.pop(copy)
        active, x = function.taken(function.encode(observations), actions)
        returns = returns_of(rewards, self.settings.gamma, rest)
        errors = descend(function.weights, active, x, returns, alpha)
        self.record(errors, returns, alpha)

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        super().abandon_episodes(copies, observations)
        for copy in filter(self.episodes.has_steps, copies):
            self._learn_episode(
                copy, value_of(self.function.encode(observations).outputs, self.actions)[copy]
            )
