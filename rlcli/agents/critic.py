"""The critic on its own: a neural network learns the values of a fixed policy.

    L = E[ (G - V(s))^2 ],  or E[ (G - Q(s, a))^2 ]

G is the lambda-return: the TD(0) target at `gae_lambda: 0`, and nearly the Monte Carlo return at 1.
"""

from typing import Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import NeuralAgent, NeuralSettings, lr_setting
from rlcli.agents.shared.prediction import FixedPolicy, policy_setting, stochastic_setting
from rlcli.config.base import Count, Fraction, Schedule, setting
from rlcli.experience.rollout import Rollout, explained_variance
from rlcli.spaces import Transition


class CriticSettings(NeuralSettings):
    policy: str = policy_setting("random")
    stochastic: bool = stochastic_setting()
    lr: Schedule = lr_setting(3e-3, 3e-5)
    rollout_steps: Count = setting(32, "Steps of each environment between updates.")
    gae_lambda: Fraction = setting(0.8, "0 is one-step TD; 1 is the n-step return.")
    critic: Literal["v", "q"] = setting("v", "What to learn: V(s), or Q(s, a) of Discrete actions.")

    def rows_per_update(self, num_envs: int) -> int:
        return self.rollout_steps * num_envs


class Critic(NeuralAgent):
    """A neural network's estimate of a fixed policy's values."""

    Settings = CriticSettings
    settings: CriticSettings

    def __init__(self, settings: CriticSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.fixed = FixedPolicy(context, settings.stochastic)
        # The outputs are V(s), then each Q(s, a) if wanted. Both fit the same return.
        self.critic = self.network(
            "critic", 1 + (self.require_discrete_actions() if settings.critic == "q" else 0)
        )
        steps = settings.rollout_steps if context.training else 1
        self.rollout = Rollout(self.inputs, context.spaces.actions, context.num_envs, steps)
        self.policy_parts += ("critic.weights",)
        self.learning_parts += ("critic.optimizer", "rollout")

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        self.rollout.begin(self.inputs(observations, True))
        return self.fixed.sample(observations, masks, self.rng)

    def observe(self, step: Transition) -> None:
        self.rollout.add(step, self.scale.observe(step))
        if self.rollout.length == self.settings.rollout_steps:
            self.learn(step.next_observations)
            self.rollout.drop(self.rollout.length)

    def learn(self, next_observations: np.ndarray) -> None:
        settings, rollout, unit = self.settings, self.rollout, self.scale.unit
        outputs = self.critic.forward(rollout.flat(rollout.inputs))
        values = outputs[:, 0]
        returns = values + rollout.advantages(
            values, self._state_values, next_observations, unit, settings.gamma, settings.gae_lambda
        )
        errors = outputs - returns[:, None]
        if settings.critic == "q":
            errors[:, 1:] *= rollout.flat(rollout.actions) == np.arange(outputs.shape[1] - 1)
        self.critic.step(2 * errors / len(errors), self.lr())
        self.updates += 1
        self.metrics["value_loss"] = float(np.vdot(errors, errors)) / len(errors)
        self.metrics["explained_variance"] = explained_variance(values, returns)

    def _state_values(self, inputs: np.ndarray) -> np.ndarray:
        return self.critic.predict(inputs)[:, 0]

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.rollout.truncate(copies, observations)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self.fixed.sample(observations, masks, rng)

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._state_values(self.inputs(observations)).astype(float) * self.scale.unit

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.settings.critic != "q":
            raise self.no_answer("action values", "they need `critic: q`")
        return self.critic.predict(self.inputs(observations))[:, 1:].astype(float) * self.scale.unit
