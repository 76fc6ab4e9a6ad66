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
from rlcli.agents.shared.on_policy import RolloutSettings
from rlcli.agents.shared.policy_gradient import PolicyGradientAgent, PolicyGradientSettings, standardized
from rlcli.config.base import Schedule, setting
from rlcli.config.schema import NetworkSettings
from rlcli.experience.rollout import explained_variance


class ActorCriticSettings(PolicyGradientSettings, RolloutSettings):
    lr: Schedule = lr_setting(1e-3, 5e-5)
    network: NetworkSettings = network_setting(activation="tanh", layer_norm=True)
    critic: Literal["v", "q"] = setting("v", "What the critic learns: V(s) or Q(s, a).")
    normalize_advantages: bool = setting(False, "Standardise the advantages of each batch.")


class ActorCritic(PolicyGradientAgent):
    """One-step to n-step to GAE actor-critic (A2C), for any action space."""

    Settings = ActorCriticSettings
    settings: ActorCriticSettings

    def __init__(self, settings: ActorCriticSettings, context: Context) -> None:
        super().__init__(settings, context, settings.critic)
        self.rollout = self.rollout_of(settings)

    def learn(self) -> None:
        inputs, masks, actions = self.rollout.columns()
        outputs, critic = self.forward(inputs)  # the critic's outputs are V(s), then any w(s)
        likelihood = self.policy.likelihood(outputs, masks, actions)
        values = critic[:, 0]
        advantages = self.advantages(values)
        returns = values + advantages

        estimates, slopes = values, None
        if self.settings.critic == "q":
            advantages = np.vecdot(critic[:, 1:], likelihood.score)
            estimates = values + advantages
            slopes = np.insert(likelihood.score, 0, 1, axis=1)  # dQ / dV is 1, and dQ / dw is the score
        if self.settings.normalize_advantages:
            advantages = standardized(advantages)
        self.descend(advantages, likelihood, len(advantages), (estimates - returns)[:, None], slopes)
        self.metrics["explained_variance"] = explained_variance(estimates, returns)

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.settings.critic != "q" or self.context.spaces.actions.kind != "Discrete":
            raise self.no_answer("action values", "they need `critic: q` and Discrete actions")
        values, w = np.hsplit(self.predict(self.inputs_for(observations))[1].astype(float), [1])
        centre = (w * self.probabilities(observations, masks)).sum(axis=1, keepdims=True)
        return np.asarray(values + w - centre) * self.scale.unit
