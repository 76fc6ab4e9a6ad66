"""What the agents with neural networks share: their common settings, inputs and reward scale."""

from typing import Any

import numpy as np

from rlcli.agents.base import Agent, Context
from rlcli.compiling import kernel
from rlcli.config.base import Positive, Schedule, setting
from rlcli.config.schema import AgentSettings, NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.base import Approximator
from rlcli.engines.inputs import Inputs
from rlcli.spaces import Transition
from rlcli.state import Stateful


def lr_setting(start: float, end: float) -> Any:
    return setting({"start": start, "end": end}, "Adam's step size: a number, or {start, end, steps}.")


def network_setting(**defaults: Any) -> Any:
    return setting(defaults, "The function approximator.")


def clip_setting(default: float | None) -> Any:
    return setting(default, "A longer gradient is shortened to this; null never clips.")


class NeuralSettings(AgentSettings):
    lr: Schedule = lr_setting(1e-3, 1e-4)
    network: NetworkSettings = network_setting()
    max_grad_norm: Positive | None = clip_setting(10.0)
    normalize_observations: bool = setting(True, "Standardise each number by its running mean and spread.")
    normalize_rewards: bool = setting(True, "Learn values in units of the typical return. Reports stay raw.")
    clip_rewards: bool = setting(
        False, "Learn from each reward's sign, as is usual on Atari. Reports stay raw."
    )

    def rows_per_update(self, num_envs: int) -> int:
        return 256


class RewardScale(Stateful):
    """The size of a typical return. Networks learn values in this unit, whatever the task's own is."""

    saved = ("moments",)

    def __init__(self, settings: NeuralSettings, gamma: float, copies: int) -> None:
        self.moments = np.array([0.0, 0.0, 0.0, 1.0])  # count, mean square return, largest reward, unit
        self.returns = np.zeros(copies)
        self._gamma, self._normalize, self._clip = gamma, settings.normalize_rewards, settings.clip_rewards

    @property
    def unit(self) -> float:
        return self.moments.item(3)

    def observe(self, step: Transition) -> np.ndarray:
        """The rewards to learn from, still in the task's units."""
        rewards = np.sign(step.rewards) if self._clip else step.rewards
        if self._normalize:
            _measure_returns(rewards, self._gamma, self.returns, self.moments)
            for copy in step.ended:
                self.returns[copy] = 0
        return rewards


@kernel
def _measure_returns(rewards: np.ndarray, gamma: float, returns: np.ndarray, moments: np.ndarray) -> None:
    for i in range(len(rewards)):
        returns[i] = gamma * returns[i] + rewards[i]
        moments[0] += 1
        moments[1] += (returns[i] * returns[i] - moments[1]) / moments[0]
        moments[2] = max(moments[2], abs(rewards[i]))
    if moments[2] > 0:  # the largest reward guards against rare ones, whose mean square is tiny
        moments[3] = max(np.sqrt(moments[1]), moments[2])


class NeuralAgent(Agent):
    engines = ("compiled", "torch")

    def __init__(self, settings: NeuralSettings, context: Context, gamma: float | None = None) -> None:
        super().__init__(settings, context)
        self.inputs = Inputs(context.spaces.observations, settings.normalize_observations)
        self.scale = RewardScale(settings, settings.gamma if gamma is None else gamma, context.num_envs)
        self.rng = context.generator("actions")
        self._lr = settings.lr.function()
        self.policy_parts = ("inputs", "scale")
        self.learning_parts = ("rng", "scale.returns")

    def network(
        self, name: str, outputs: int, constants: int = 0, output_gain: float | None = None
    ) -> Approximator:
        """A network over this agent's inputs. `name` gives it its own initial weights."""
        settings, context, inputs = self.settings, self.context, self.inputs.size
        images = tuple(context.spaces.observations.images)
        architecture = Architecture(
            settings.network, inputs, outputs, images, constants, output_gain, settings.max_grad_norm
        )
        return context.make_network(architecture, context.generator(name) if context.training else None)

    def lr(self) -> float:
        self.metrics["learning_rate"] = lr = self._lr(self.steps)
        return lr
