"""What the agents with neural networks share: their common settings, inputs and reward scale."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from rlcli.agents.base import Agent, Context, StoringAgent
from rlcli.config.base import Positive, Schedule, setting
from rlcli.config.schema import AgentSettings, NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.base import Approximator
from rlcli.engines.inputs import Inputs
from rlcli.errors import DamagedFile
from rlcli.experience.rewards import RewardScale
from rlcli.spaces import Transition


def lr_setting(start: float, end: float) -> Any:
    return setting({"start": start, "end": end}, "Adam's step size: a number, or {start, end, steps}.")


def network_setting(**defaults: Any) -> Any:
    return setting(defaults, "The function approximator.")


def clip_setting(default: float | None) -> Any:
    return setting(default, "A longer gradient is shortened to this; null never clips.")


class NeuralSettings(AgentSettings):
    needs_layer_norm: ClassVar[bool] = False  # even behind a CNN, whose usual dense layer has none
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
    warm_up_updates = 300

    def __init__(self, settings: NeuralSettings, context: Context, gamma: float | None = None) -> None:
        super().__init__(settings, context)
        self.inputs = Inputs(context.spaces.observations, settings.normalize_observations)
        gamma = settings.gamma if gamma is None else gamma
        self.scale = RewardScale(gamma, context.num_envs, settings.normalize_rewards, settings.clip_rewards)
        self.rng = context.generator("actions")
        self._lr = settings.lr.function()
        self.policy_parts = ("inputs", "scale")
        self.learning_parts = ("rng", "scale.returns", "warming_up")
        self.networks: list[tuple[str, Approximator]] = []
        self.warming_up = False

    def network(
        self, name: str, outputs: int, constants: int = 0, output_gain: float | None = None
    ) -> Approximator:
        """A network over this agent's inputs. `name` gives it its own initial weights."""
        settings, context, inputs = self.settings, self.context, self.inputs.size
        images = tuple(context.spaces.observations.images)
        architecture = Architecture(
            settings.network, inputs, outputs, images, constants, output_gain, settings.max_grad_norm
        )
        network = context.make_network(architecture, context.generator(name) if context.training else None)
        self.networks.append((name, network))
        return network

    def start_from(self, source: Agent) -> None:
        """Networks of the same name are copied. The first must be, and the rest are if they fit."""
        theirs = dict(getattr(source, "networks", ()))
        if not isinstance(source, NeuralAgent) or (first := self.networks[0][0]) not in theirs:
            raise DamagedFile(f"it has no {self.networks[0][0]} network")
        for name, network in self.networks:
            if name == first or (
                name in theirs and theirs[name].architecture.size == network.architecture.size
            ):
                network.weights.restore(theirs[name].weights.state())
        self.inputs.restore(source.inputs.state())
        self.scale.restore(source.scale.state())
        self.warming_up = True

    def after_warm_start(self, sample: Callable[[], Iterable[Transition]]) -> None:
        steps = list(map(copy.deepcopy, sample()))
        self.inputs.adapt(np.concatenate([step.observations for step in steps]) if steps else np.zeros(0))
        self.scale.adapt(steps)

    def lr(self) -> float:
        lr = self._lr(self.steps)
        if self.warming_up:  # Adam's first steps are full-sized and blind, and would scatter a good policy
            lr *= (share := min(1.0, (self.updates + 1) / self.warm_up_updates))
            self.warming_up = share < 1
        self.metrics["learning_rate"] = lr
        return lr
