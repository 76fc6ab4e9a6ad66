"""The critic on its own: a neural network learns the values of a fixed policy.

    L = E[ (G - V(s))^2 ],  or E[ (G - Q(s, a))^2 ]

G is the lambda-return: the TD(0) target at `gae_lambda: 0`, and nearly the Monte Carlo return at 1.
"""

from typing import Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import lr_setting
from rlcli.agents.shared.on_policy import OnPolicyAgent, RolloutSettings, gae_setting, squared_error
from rlcli.agents.shared.prediction import FixedPolicy, policy_setting, stochastic_setting
from rlcli.config.base import Fraction, Schedule, setting
from rlcli.experience.rollout import explained_variance


class CriticSettings(RolloutSettings):
    policy: str = policy_setting("random")
    stochastic: bool = stochastic_setting()
    lr: Schedule = lr_setting(3e-3, 3e-5)
    gae_lambda: Fraction = gae_setting(0.8)
    critic: Literal["v", "q"] = setting("v", "What to learn: V(s), or Q(s, a) of Discrete actions.")


class Critic(OnPolicyAgent):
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
        self.rollout = self.rollout_of(settings)
        self.policy_parts += ("critic.weights",)
        self.learning_parts += ("critic.optimizer", "rollout")

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        self.rollout.begin(self.inputs(observations, True))
        return self.fixed.sample(observations, masks, self.rng)

    def learn(self) -> None:
        inputs, _, actions = self.rollout.columns()
        outputs = self.critic.forward(inputs)
        values = outputs[:, 0]
        returns = values + self.advantages(values)
        errors = outputs - returns[:, None]
        if self.settings.critic == "q":  # only the action taken has a return to fit
            errors[:, 1:] *= actions == np.arange(outputs.shape[1] - 1)
        self.metrics["value_loss"], gradient = squared_error(errors, 1.0)
        self.critic.step(gradient, self.lr())
        self.updates += 1
        self.metrics["explained_variance"] = explained_variance(values, returns)

    def state_values(self, inputs: np.ndarray) -> np.ndarray:
        return self.critic.predict(inputs)[:, 0]

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self.fixed.sample(observations, masks, rng)

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.settings.critic != "q":
            raise self.no_answer("action values", "they need `critic: q`")
        return self.critic.predict(self.inputs(observations))[:, 1:].astype(float) * self.scale.unit
