"""`rlcli.ReplayAgent`: a user's off-policy loss, on DQN's replay memory, cadence and exploration."""

import copy
from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor, nn

from rlcli.agents.base import Context
from rlcli.agents.dqn import DQNSettings
from rlcli.agents.shared import greedy
from rlcli.agents.shared.off_policy import ReplaySettings
from rlcli.config.base import Count, FractionSchedule, Schedule, setting
from rlcli.engines.base import check_gradient
from rlcli.experience.replay import Replay
from rlcli.spaces import Transition
from rlcli.torch_base.agent import TorchAgent
from rlcli.torch_base.networks import Observations, follow
from rlcli.torch_base.policies import Kind

Module = TypeVar("Module", bound=nn.Module)

_AS_IN_DQN: dict = DQNSettings.model_fields


class ReplayBatch(NamedTuple):
    observations: Observations
    masks: Tensor  # [batch, num_actions], true where an action is allowed
    actions: Tensor  # [batch] indices from 0, or [batch, num_actions] numbers whose bounds are -1 and 1
    rewards: Tensor  # [batch], discounted over up to n steps, in the reward's unit
    discounts: Tensor  # [batch], gamma to the power of those steps, or 0 after a termination
    next_observations: Observations
    next_masks: Tensor


class ReplayAgent(TorchAgent):
    """Define `build`, `policy` and `loss`, which gets a `ReplayBatch`."""

    class Settings(ReplaySettings):
        epsilon: FractionSchedule = _AS_IN_DQN["epsilon"]
        noise: Schedule = setting(0.1, "Box: the spread of the noise added to actions with bounds -1 and 1.")
        target_every: Count = _AS_IN_DQN["target_every"]
        tau: float = _AS_IN_DQN["tau"]

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._epsilon, self._wait = settings.epsilon.function(), settings.wait(context.num_envs)
        if context.training:
            self.replay = Replay(
                context.spaces, context.num_envs, settings.buffer_size, settings.n_step, settings.gamma,
                context.generator("replay"),
            )  # fmt: skip
            self.replay.reserve(settings.batch_size)
            self.learning_parts += ("replay",)
        self.assemble(ReplayAgent)

    def make_target(self, module: Module) -> Module:
        """A frozen copy, which moves `agent.tau` of the way to `module` every `agent.target_every` steps."""
        target = copy.deepcopy(module).requires_grad_(False).eval()
        self._targets.append((target, module))
        return target

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        inputs = self.inputs(observations, True)
        if self.policy_kind is Kind.VALUES:
            self.metrics["rollout/exploration_rate"] = epsilon = self._epsilon(self.steps)
            draws, actions = self.rng.random(len(inputs)), np.empty((len(inputs), 1), np.float32)
            all_random = max(draws.tolist()) < epsilon
            q = np.zeros((len(inputs), self.num_actions), np.float32) if all_random else self.outputs(inputs)
            greedy.epsilon_greedy(q, masks, epsilon, draws, actions)
            return actions
        if self.steps < self._wait and not self.warming_up:
            return self.context.spaces.actions.random(masks, self.rng)
        return self.pick(self.outputs(inputs), masks, self.rng)

    def pick(self, outputs: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if self.policy_kind is Kind.VALUES:
            return greedy.choose(outputs, masks, self._epsilon(self.steps), rng)
        if self.policy_kind is not Kind.ACTIONS:
            return super().pick(outputs, masks, rng)
        check_gradient(outputs.sum())
        noise = self.settings.noise.at(self.steps) * rng.standard_normal(outputs.shape) if rng else 0
        space = self.context.spaces.actions
        low, high = (np.array([space.low, space.high]) - space.centre) / np.maximum(space.radius, 1e-30)
        return np.clip(outputs + noise, low, high).astype(np.float32)

    def store(self, step: Transition) -> None:
        self.replay.add(step, self.scale.observe(step))
        if step.masks.size:  # by itself it keeps no mask for an episode's first observation
            self.replay.masks[self.replay.newest] = step.masks

    def update(self) -> None:
        settings = self.settings
        for step in range(self.steps - self.context.num_envs + 1, self.steps + 1):
            if step % settings.train_every == 0 and step > self._wait:
                for _ in range(settings.updates):
                    self.take_update(self._sample())
            if step % settings.target_every == 0:
                for target, module in self._targets:
                    follow(target, module, settings.tau)

    def _sample(self) -> ReplayBatch:
        batch = self.replay.sample(self.settings.batch_size)
        return ReplayBatch(
            self.decoded(self.inputs(batch.observations)),
            self.mask_tensor(self.replay.masks[batch.slots]),
            self.action_tensor(batch.actions),
            self.tensor(self.scale.in_units(batch.returns, self.settings.n_step), np.float32),
            self.tensor(batch.discounts, np.float32),
            self.decoded(self.inputs(batch.next_observations)),
            self.mask_tensor(batch.next_masks),
        )

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.replay.abandon_episodes(copies)

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.policy_kind is not Kind.VALUES:
            raise self.no_answer("values", f"its policy is {self.policy_kind.value}")
        return self.answer(observations).astype(float) * self.scale.unit

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return greedy.best_value(self.q_values(observations, masks), masks)

    def sampling_chances(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if self.policy_kind is not Kind.VALUES:
            return self.probabilities(observations, masks)
        return greedy.chances(self.q_values(observations, masks), masks, self._epsilon(self.steps))
