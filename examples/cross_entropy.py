"""An agent of your own, in plain torch: the cross-entropy method, which imitates its best episodes."""

import numpy as np
import torch
from pydantic import Field
from torch import nn

import rlcli
from rlcli.agents.base import Context
from rlcli.spaces import Transition


class CrossEntropy(rlcli.Agent):
    class Settings(rlcli.AgentSettings):
        """The config's keys under `agent`."""

        lr: float = Field(0.01, gt=0, description="Adam's step size.")
        episodes: int = Field(16, ge=1, description="Episodes in each update.")
        elite: int = Field(5, ge=1, description="How many of the best are imitated.")

    # Every attribute that changes: first those that acting needs, then those that only learning does.
    policy_parts = ("saved_network",)
    learning_parts = ("saved_optimizer", "rng", "running", "finished")

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        inputs, actions = context.spaces.observations.width, self.require_discrete_actions()
        self.network = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, actions)).to(
            context.device
        )
        self.optimizer = torch.optim.Adam(self.network.parameters(), settings.lr)
        self.saved_network, self.saved_optimizer = map(rlcli.TorchPart, (self.network, self.optimizer))
        self.rng = context.generator("actions")
        self.running: list[list] = [[] for _ in range(context.num_envs)]  # each copy's episode so far
        self.finished: list[list] = []

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self.choose(observations, masks, self.rng)

    @torch.no_grad()
    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        logits = self.network(torch.tensor(observations, device=self.context.device)).numpy(force=True)
        return (logits + rng.gumbel(size=logits.shape) if rng else logits).argmax(axis=1)

    def observe(self, step: Transition) -> None:
        for copy, episode in enumerate(self.running):  # step's arrays are reused, so take their values
            episode.append(
                [step.observations[copy].tolist(), int(step.actions[copy, 0]), step.rewards.item(copy)]
            )
        for copy in step.ended:
            self.finished.append(self.running[copy])
            self.running[copy] = []
        if len(self.finished) >= self.settings.episodes:
            self.learn()

    def learn(self) -> None:
        ranked = sorted(self.finished, key=lambda episode: -sum(reward for *_, reward in episode))
        steps = [step for episode in ranked[: self.settings.elite] for step in episode]
        observations, actions, _ = (
            torch.tensor(part, device=self.context.device) for part in zip(*steps, strict=True)
        )
        loss = nn.functional.cross_entropy(self.network(observations), actions)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.finished, self.metrics["loss"] = [], loss.item()
        self.updates += 1
