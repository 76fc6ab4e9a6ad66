"""A loss of your own: Munchausen DQN (Vieillard et al., 2020) adds alpha tau log p(a|s) to each reward."""

import torch
from torch import Tensor

import rlcli


class Munchausen(rlcli.ReplayAgent):
    class Settings(rlcli.ReplayAgent.Settings):
        alpha: float = rlcli.setting(0.9, "Weight of the log-policy in the reward.", ge=0, le=1)
        temperature: float = rlcli.setting(0.03, "Of the softmax policy, in the task's rewards.", gt=0)

    def build(self) -> None:
        self.q = self.make_network(self.num_actions)
        self.q_target = self.make_target(self.q)
        self.optimizer = torch.optim.Adam(self.q.parameters(), fused=True)

    def policy(self, observations: Tensor) -> Tensor:
        return self.q(observations)

    def soft_value(self, q: Tensor, masks: Tensor) -> Tensor:
        tau = self.settings.temperature / self.reward_unit
        return tau * torch.logsumexp(q.where(masks, -torch.inf) / tau, dim=1)

    def loss(self, batch: rlcli.ReplayBatch) -> Tensor:
        taken = batch.actions[:, None]
        with torch.no_grad():
            old_q = self.q_target(batch.observations)
            tau_log_p = old_q.gather(1, taken).squeeze(1) - self.soft_value(old_q, batch.masks)
            bonus = self.settings.alpha * tau_log_p.clamp(min=-1 / self.reward_unit)
            next_value = self.soft_value(self.q_target(batch.next_observations), batch.next_masks)
            target = batch.rewards + bonus + batch.discounts * next_value
        q = self.q(batch.observations).gather(1, taken).squeeze(1)
        return torch.nn.functional.mse_loss(q, target)
