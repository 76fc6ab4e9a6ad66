"""`rlcli.RolloutAgent`: a user's on-policy loss, on PPO's rollouts and advantages."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlcli.agents.base import Context
from rlcli.agents.ppo import PPOSettings
from rlcli.agents.shared.neural import clip_setting, network_setting
from rlcli.agents.shared.on_policy import OnPolicyAgent, RolloutSettings, gae_setting
from rlcli.config.base import Count, Fraction, Positive, setting
from rlcli.config.schema import NetworkSettings
from rlcli.errors import InputError
from rlcli.experience.rollout import explained_variance, minibatches
from rlcli.torch_base.agent import TorchAgent
from rlcli.torch_base.networks import Observations
from rlcli.torch_base.policies import Kind


class RolloutBatch(NamedTuple):
    observations: Observations
    masks: Tensor  # [batch, num_actions], true where an action is allowed
    actions: Tensor  # [batch] indices from 0, or [batch, num_actions] numbers as they were drawn
    log_probs: Tensor  # [batch], like the rest: of the actions, under the policy that took them
    values: Tensor  # the critic's, before any update on this rollout
    advantages: Tensor  # generalised, in the reward's unit
    returns: Tensor  # values + advantages


class RolloutAgent(TorchAgent, OnPolicyAgent):
    """Define `build`, `policy`, `critic` and `loss`, which gets a `RolloutBatch`."""

    class Settings(RolloutSettings):
        network: NetworkSettings = network_setting(activation="tanh")
        max_grad_norm: Positive | None = clip_setting(0.5)
        gae_lambda: Fraction = gae_setting(0.95)
        epochs: Count = setting(10, "Passes over each rollout.")
        batch_size: Count = setting(64, "Steps in each gradient step.")

        @classmethod
        def auto_rollout(cls, steps_each: int, num_envs: int) -> int:
            return PPOSettings.auto_rollout(steps_each, num_envs)

        def rows_per_update(self, num_envs: int) -> int:
            return min(self.batch_size, super().rows_per_update(num_envs))

    policy_kinds = (Kind.CATEGORICAL, Kind.NORMAL)
    critic: Callable[[Observations], Tensor]  # a module or a method: V(s), as [batch] or [batch, 1]

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.rollout = self.rollout_of(settings)
        self.learning_parts += ("rollout",)
        self.assemble(RolloutAgent)

    def check_outputs(self) -> None:
        super().check_outputs()
        name = self.settings.name
        if not hasattr(self, "critic"):
            raise InputError(
                f"{name} needs a critic for its advantages. Set self.critic = self.make_network(1) in "
                "build, or define critic(self, observations)."
            )
        if (shape := getattr(self.critic(self.blank(3)), "shape", None)) not in ((3,), (3, 1)):
            found = "no tensor" if shape is None else f"shape {list(shape)}"
            raise InputError(f"{name}.critic returned {found} for a batch of 3. It must be [3] or [3, 1].")

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        inputs = self.inputs(observations, True)
        self.rollout.begin(inputs)
        return self.pick(self.outputs(inputs), masks, self.rng)

    def state_values(self, inputs: np.ndarray) -> np.ndarray:
        with self.answering():
            return self.critic(self.decoded(inputs)).float().numpy(force=True).reshape(-1)

    def _log_probs(self, inputs: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
        with self.answering():
            taken = self.distribution(self.decoded(inputs), self.mask_tensor(masks))
            return taken.log_prob(self.action_tensor(actions)).numpy(force=True)

    def learn(self) -> None:
        size, columns = self.settings.batch_size, list(self.rollout.columns())
        log_probs = np.concatenate([self._log_probs(*batch) for batch in minibatches(columns, size)])
        values = np.concatenate([self.state_values(*batch) for batch in minibatches(columns[:1], size)])
        advantages = self.advantages(values)
        returns = values + advantages
        self.metrics["explained_variance"] = explained_variance(values, returns)
        columns += [log_probs, values, advantages, returns]
        for _ in range(self.settings.epochs):
            for inputs, masks, actions, *numbers in minibatches(columns, size, self.rng):
                taken = self.decoded(inputs), self.mask_tensor(masks), self.action_tensor(actions)
                self.take_update(RolloutBatch(*taken, *map(self.tensor, numbers)))
