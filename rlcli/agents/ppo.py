"""Proximal policy optimisation (Schulman et al., 2017): several passes over each rollout, clipped.

    J = E[ min(r A, clip(r, 1 - clip, 1 + clip) A) + entropy H ],   r = p(a | s) / p_old(a | s)

A is the generalised advantage, and the critic fits the lambda-return by squared error.
"""

from typing import Literal

import numpy as np
from pydantic import ValidationInfo, field_validator

from rlcli.agents.base import Context
from rlcli.agents.shared.neural import lr_setting
from rlcli.agents.shared.on_policy import RolloutSettings, gae_setting, run_size
from rlcli.agents.shared.policy_gradient import (
    PolicyGradientAgent,
    PolicyGradientSettings,
    entropy_setting,
    standardized,
    std_setting,
)
from rlcli.compiling import rule
from rlcli.config.base import Count, Fraction, Positive, Schedule, setting
from rlcli.experience.rollout import explained_variance, minibatches

_SEQUENCE_STEPS = 32


@rule
def clipped_weights(
    log_p: np.ndarray, old_log_p: np.ndarray, advantage: np.ndarray, clip: float
) -> tuple[np.ndarray, float, float]:
    """Each step's weight, dJ / d log p. Then the approximate KL divergence, and the share beyond `clip`."""
    log_ratio = np.minimum(log_p - old_log_p, 50.0)  # so that the ratio is finite
    ratio = np.exp(log_ratio)
    clipped = np.sign(advantage) * (ratio - 1) > clip  # the min is its second term, which has no gradient
    weight = ratio * advantage * ~clipped
    divergence = ratio - 1 - log_ratio
    return weight, divergence.mean(), (np.abs(ratio - 1) > clip).mean()


class PPOSettings(PolicyGradientSettings, RolloutSettings):
    lr: Schedule = lr_setting(1e-3, 3e-5)
    entropy: Schedule = entropy_setting(0.02)
    initial_std: Positive = std_setting(0.5)
    gae_lambda: Fraction = gae_setting(0.95)
    epochs: Count = setting(10, "Passes over each rollout.")
    batch_size: Count | Literal["auto"] = setting(
        "auto",
        "Steps in each gradient step; auto is 64 (256 with memory), or 4 for each copy if that is more.",
    )
    sequence_steps: Count | None = setting(
        None,
        f"With memory: the steps of an episode that stay together in a batch; null is {_SEQUENCE_STEPS}.",
    )
    clip: Schedule = setting(0.2, "How far the probability ratio may move: a number or a schedule.")
    normalize_advantages: bool | Literal["auto"] = setting(
        "auto", "Standardise the advantages of each rollout; auto: unless they are mostly noise."
    )

    @classmethod
    def auto_rollout(cls, steps_each: int, num_envs: int) -> int:
        usual = min(1024 // num_envs, steps_each // 16)  # 1,024 steps in all, and 16 rollouts in a short run
        return max(usual, min(64, steps_each // 100))  # a long run of many copies can afford to look further

    @field_validator("batch_size")
    @classmethod
    def _fit_batch(cls, given: int | str, info: ValidationInfo) -> int | str:
        """With many copies, larger batches learn more steadily. So do sequences, whose steps are alike."""
        _, num_envs = run_size(info)
        return max(256 if info.data.get("memory") else 64, 4 * num_envs) if given == "auto" else given

    def rows_per_update(self, num_envs: int) -> int:
        return min(int(self.batch_size), super().rows_per_update(num_envs))


class PPO(PolicyGradientAgent):
    """Actor-critic with the clipped objective, for any action space."""

    Settings = PPOSettings
    settings: PPOSettings

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        super().__init__(settings, context, "v")
        self.rollout = self.rollout_of(settings)

    def learn(self) -> None:
        settings, batch_size = self.settings, int(self.settings.batch_size)
        inputs, masks, actions = self.rollout.columns()
        predictions = (self.predict(*batch) for batch in minibatches([inputs], batch_size))
        outputs, values = map(np.concatenate, zip(*predictions, strict=True))
        old_log_p = self.policy.likelihood(outputs, masks, actions).log_probability
        advantages = self.advantages(values[:, 0])
        returns = values + advantages[:, None]
        self.metrics["explained_variance"] = explained_variance(values[:, 0], returns[:, 0])

        # Over the whole rollout: batch by batch, those with a rare reward would be shrunk to match the rest.
        if self._standardizes():
            advantages = standardized(advantages)
        columns = [inputs, masks, actions, old_log_p, advantages, returns]
        together = settings.sequence_steps or _SEQUENCE_STEPS
        for _ in range(settings.epochs):
            for batch in self.rollout.shuffled(columns, batch_size, together, self.rng):
                self._learn_batch(*batch)

    def _standardizes(self) -> bool:
        """`auto` leaves advantages small where standardising would magnify the critic's error into habits.

        The entropy bonus then keeps the policy looking. A Box's entropy has no ceiling, so must never lead.
        """
        settings, rollout = self.settings, self.rollout
        if settings.normalize_advantages != "auto":
            return bool(settings.normalize_advantages)
        if self.context.spaces.actions.amounts or not settings.normalize_rewards:
            return True
        mostly_bootstrapped = rollout.length < 32
        unrewarded = np.median(rollout.rewards) == rollout.rewards.max() <= 0  # only mishaps stand out
        no_goal_seen = unrewarded and not rollout.terminated.any()
        return not (mostly_bootstrapped or no_goal_seen)

    def _learn_batch(
        self,
        inputs: np.ndarray,
        masks: np.ndarray,
        actions: np.ndarray,
        old_log_p: np.ndarray,
        advantages: np.ndarray,
        returns: np.ndarray,
    ) -> None:
        outputs, values = self.forward(inputs)
        likelihood = self.policy.likelihood(outputs, masks, actions)
        weights, self.metrics["approx_kl"], self.metrics["clip_fraction"] = clipped_weights(
            likelihood.log_probability, old_log_p, advantages, self.settings.clip.at(self.steps)
        )
        self.descend(weights, likelihood, len(weights), values - returns)
