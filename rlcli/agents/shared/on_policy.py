"""What the agents that learn from a rollout share: its length, when they learn, and the critic's loss."""

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
from pydantic import ValidationInfo, field_validator

from rlcli.agents.shared.memory import Memory
from rlcli.agents.shared.neural import NeuralAgent, NeuralSettings
from rlcli.compiling import rule
from rlcli.config.base import Count, Fraction, setting
from rlcli.config.schema import DEFAULT_STEPS
from rlcli.experience.rollout import Rollout
from rlcli.spaces import Transition


def gae_setting(default: float) -> Any:
    return setting(default, "0 is one-step TD; 1 is the n-step return.")


def run_size(info: ValidationInfo) -> tuple[int, int]:
    """The `steps` and `num_envs` of the run whose settings are being validated."""
    run = info.context or {}
    return run.get("steps", DEFAULT_STEPS), run.get("num_envs", 1)


class RolloutSettings(NeuralSettings):
    rollout_steps: Count | Literal["auto"] = setting(
        "auto", "Steps of each environment between updates; auto follows steps and num_envs."
    )
    gae_lambda: Fraction = gae_setting(0.9)

    @classmethod
    def auto_rollout(cls, steps_each: int, num_envs: int) -> int:
        """What `auto` means in a run that gives each copy `steps_each`: it leaves 500 updates if it can."""
        return min(32, steps_each // 500)

    @field_validator("rollout_steps")
    @classmethod
    def _fit_rollout(cls, given: int | str, info: ValidationInfo) -> int | str:
        steps, num_envs = run_size(info)
        return max(1, cls.auto_rollout(steps // num_envs, num_envs)) if given == "auto" else given

    def rows_per_update(self, num_envs: int) -> int:
        return int(self.rollout_steps) * num_envs

    def first_update(self, num_envs: int) -> tuple[int, str]:
        return int(self.rollout_steps) * num_envs, "agent.rollout_steps or env.num_envs"


@rule
def squared_error(errors: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
    """The mean over rows of (estimate - target)^2, and the gradient of `weight` times it."""
    return (errors * errors).sum() / len(errors), 2 * weight * errors / len(errors)


class OnPolicyAgent(NeuralAgent):
    """It learns from each rollout once, and then forgets it. `act` gives the rollout its inputs."""

    rollout: Rollout
    recurrence: Memory | None = None

    @property
    def _state_width(self) -> int:
        return self.recurrence.width if self.recurrence else 0

    def start_state(self, count: int) -> np.ndarray:
        return np.zeros((count, self._state_width), np.float32)

    def inputs_for(self, observations: np.ndarray) -> np.ndarray:
        """What the networks read, outside training."""
        return self.recurrence.rows(observations) if self.recurrence else self.inputs(observations)

    def rollout_of(self, settings: RolloutSettings) -> Rollout:
        context = self.context
        steps = int(settings.rollout_steps) if context.training else 1
        return Rollout(self.inputs, context.spaces.actions, context.num_envs, steps, self._state_width)

    def store(self, step: Transition) -> None:
        self.rollout.add(step, self.scale.observe(step))

    def update(self) -> None:
        if self.rollout.ready:
            self.learn()
            self.rollout.clear()

    @abstractmethod
    def learn(self) -> None:
        """Learn from the rollout."""

    @abstractmethod
    def state_values(self, inputs: np.ndarray) -> np.ndarray:
        """V, in the reward scale's units."""

    def advantages(self, values: np.ndarray) -> np.ndarray:
        """G - V(s) for each step of the rollout, given V(s), where G is the lambda-return."""
        settings = self.settings
        return self.rollout.advantages(
            values, self.state_values, self.scale, settings.gamma, settings.gae_lambda
        )

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.rollout.abandon_episodes(copies, observations)

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self.state_values(self.inputs_for(observations)).astype(float) * self.scale.unit
