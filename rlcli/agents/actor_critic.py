"""Advantage actor-critic: a critic learns values, and the actor follows the advantage.

    actor:   grad J = E[ A(s, a) grad log p(a | s) + entropy grad H ]
    critic:  L = E[ (G - V(s))^2 ],  or E[ (G - Q(s, a))^2 ]

G is the lambda-return. `gae_lambda: 0` is one-step TD, and 1 is the n-step return of A2C.
A V critic gives A = G - V(s). A Q critic has the compatible form of Sutton et al. (2000),
Q(s, a) = V(s) + w(s) . score(a), whose mean under the policy is V(s), and gives A = Q(s, a) - V(s).
"""

from typing import Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import lr_setting, network_setting
from rlcli.agents.shared.policy_gradient import PolicyGradientAgent, PolicyGradientSettings, standardize
from rlcli.config.base import Count, Fraction, Schedule, setting
from rlcli.config.schema import NetworkSettings
from rlcli.experience.rollout import explained_variance
from rlcli.spaces import Transition


class ActorCriticSettings(PolicyGradientSettings):
    lr: Schedule = lr_setting(1e-3, 5e-5)
    network: NetworkSettings = network_setting(activation="tanh", layer_norm=True)
    rollout_steps: Count = setting(32, "Steps of each environment between updates.")
    gae_lambda: Fraction = setting(0.9, "0 is one-step TD; 1 is the n-step return.")
    critic: Literal["v", "q"] = setting("v", "What the critic learns: V(s) or Q(s, a).")
    normalize_advantages: bool = setting(False, "Standardise the advantages of each batch.")

    def rows_per_update(self, num_envs: int) -> int:
        return self.rollout_steps * num_envs


class ActorCritic(PolicyGradientAgent):
    """One-step to n-step to GAE actor-critic (A2C), for any action space."""

    Settings = ActorCriticSettings
    settings: ActorCriticSettings

    def __init__(self, settings: ActorCriticSettings, context: Context) -> None:
        super().__init__(settings, context, settings.critic, settings.rollout_steps)

    def observe(self, step: Transition) -> None:
        self.rollout.add(step, self.scale.observe(step))
        if self.rollout.length == self.settings.rollout_steps:
            self.learn(step.next_observations)
            self.rollout.drop(self.rollout.length)

    def learn(self, next_observations: np.ndarray) -> None:
        settings, rollout, unit = self.settings, self.rollout, self.scale.unit
        outputs, critic = self.forward(rollout.flat(rollout.inputs))
        likelihood = self.policy.likelihood(
            outputs, rollout.flat(rollout.masks), rollout.flat(rollout.actions)
        )
        estimates = critic[:, 0]
        advantages = rollout.advantages(
            estimates, self.state_values, next_observations, unit, settings.gamma, settings.gae_lambda
        )
        returns, slopes = estimates + advantages, None
        if settings.critic == "q":
            advantages = (critic[:, 1:] * likelihood.score).sum(axis=1)
            estimates = estimates + advantages
            slopes = np.insert(likelihood.score, 0, 1, axis=1)
        if settings.normalize_advantages:
            standardize(advantages)
        self.descend(advantages, likelihood, len(advantages), (estimates - returns)[:, None], slopes)
        self.metrics["explained_variance"] = explained_variance(estimates, returns)

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.settings.critic != "q" or self.context.spaces.actions.kind != "Discrete":
            raise self.no_answer("action values", "they need `critic: q` and Discrete actions")
        values, w = np.hsplit(self.predict(self.inputs(observations))[1].astype(float), [1])
        centre = (w * self.probabilities(observations, masks)).sum(axis=1, keepdims=True)
        return np.asarray(values + w - centre) * self.scale.unit
