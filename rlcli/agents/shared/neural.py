"""What the agents with neural networks share: their common settings, inputs and reward scale."""

from typing import Any

from rlcli.agents.base import Context, StoringAgent
from rlcli.config.base import Positive, Schedule, setting
from rlcli.config.schema import AgentSettings, NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.base import Approximator
from rlcli.engines.inputs import Inputs
from rlcli.experience.rewards import RewardScale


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


class NeuralAgent(StoringAgent):
    engines = ("compiled", "torch")

    def __init__(self, settings: NeuralSettings, context: Context, gamma: float | None = None) -> None:
        super().__init__(settings, context)
        self.inputs = Inputs(context.spaces.observations, settings.normalize_observations)
        gamma = settings.gamma if gamma is None else gamma
        self.scale = RewardScale(gamma, context.num_envs, settings.normalize_rewards, settings.clip_rewards)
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
