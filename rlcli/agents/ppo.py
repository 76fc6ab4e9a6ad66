"""Proximal policy optimisation (Schulman et al., 2017): several passes over each rollout, clipped.

    J = E[ min(r A, clip(r, 1 - clip, 1 + clip) A) + entropy H ],   r = p(a | s) / p_old(a | s)

A is the generalised advantage, and the critic fits the lambda-return by squared error.
"""

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import lr_setting
from rlcli.agents.shared.policy_gradient import (
    PolicyGradientAgent,
    PolicyGradientSettings,
    entropy_setting,
    standardize,
)
from rlcli.compiling import kernel
from rlcli.config.base import Count, Fraction, Schedule, setting
from rlcli.experience.rollout import explained_variance
from rlcli.spaces import Transition


class PPOSettings(PolicyGradientSettings):
    lr: Schedule = lr_setting(1e-3, 3e-5)
    entropy: Schedule = entropy_setting(0.02)
    rollout_steps: Count = setting(1024, "Steps of each environment between updates.")
    gae_lambda: Fraction = setting(0.95, "0 is one-step TD; 1 is the n-step return.")
    epochs: Count = setting(10, "Passes over each rollout.")
    batch_size: Count = setting(64, "Steps in each gradient step.")
    clip: Schedule = setting(0.2, "How far the probability ratio may move: a number or a schedule.")
    normalize_advantages: bool = setting(True, "Standardise the advantages of each batch.")

    def rows_per_update(self, num_envs: int) -> int:
        return min(self.batch_size, self.rollout_steps * num_envs)


@kernel
def clipped_weights(
    log_probability: np.ndarray, old_log_probability: np.ndarray, advantages: np.ndarray, clip: float
) -> tuple[float, float]:
    """Replace each advantage with dJ / d log p: r A, or 0 where the clipped term is the smaller.

    Returns the mean approximate KL divergence, and the share of ratios outside the clip.
    """
    divergence, outside = 0.0, 0
    for i in range(len(advantages)):
        log_ratio = log_probability[i] - old_log_probability[i]
        ratio = np.exp(log_ratio)
        clipped = ratio > 1 + clip if advantages[i] > 0 else ratio < 1 - clip
        advantages[i] = 0 if clipped else ratio * advantages[i]
        divergence += ratio - 1 - log_ratio
        outside += abs(ratio - 1) > clip
    return divergence / len(advantages), outside / len(advantages)


class PPO(PolicyGradientAgent):
    """Actor-critic with the clipped objective, for any action space."""

    Settings = PPOSettings
    settings: PPOSettings

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        super().__init__(settings, context, "v", settings.rollout_steps)

    def observe(self, step: Transition) -> None:
        self.rollout.add(step, self.scale.observe(step))
        if self.rollout.length == self.settings.rollout_steps:
            self.learn(step.next_observations)
            self.rollout.drop(self.rollout.length)

    def learn(self, next_observations: np.ndarray) -> None:
        settings, rollout, unit = self.settings, self.rollout, self.scale.unit
        inputs, masks, actions = map(rollout.flat, (rollout.inputs, rollout.masks, rollout.actions))
        starts = range(0, len(inputs), settings.batch_size)
        batches = (self.predict(inputs[start : start + settings.batch_size]) for start in starts)
        outputs, critic = map(np.concatenate, zip(*batches, strict=True))
        old = self.policy.likelihood(outputs, masks, actions).log_probability
        values = critic[:, 0]
        advantages = rollout.advantages(
            values, self.state_values, next_observations, unit, settings.gamma, settings.gae_lambda
        )
        returns = critic + advantages[:, None]
        self.metrics["explained_variance"] = explained_variance(values, returns[:, 0])

        columns = (inputs, masks, actions, old, advantages, returns)
        for _ in range(settings.epochs):
            if len(starts) == 1:  # one batch is the same in any order
                self.update(*columns)
                continue
            order = self.rng.permutation(len(inputs))
            for start in starts:
                rows = order[start : start + settings.batch_size]
                self.update(*[column.take(rows, axis=0) for column in columns])

    def update(
        self,
        inputs: np.ndarray,
        masks: np.ndarray,
        actions: np.ndarray,
        old_log_probability: np.ndarray,
        advantages: np.ndarray,
        returns: np.ndarray,
    ) -> None:
        outputs, values = self.forward(inputs)
        likelihood = self.policy.likelihood(outputs, masks, actions)
        weights = advantages.copy()
        if self.settings.normalize_advantages:
            standardize(weights)
        self.metrics["approx_kl"], self.metrics["clip_fraction"] = clipped_weights(
            likelihood.log_probability, old_log_probability, weights, self.settings.clip.at(self.steps)
        )
        self.descend(weights, likelihood, len(weights), values - returns)
