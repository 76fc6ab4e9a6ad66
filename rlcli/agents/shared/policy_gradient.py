"""What REINFORCE, actor-critic and PPO share: a stochastic actor, and an optional critic."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.distributions import Gaussian, Likelihood, distribution
from rlcli.agents.shared.memory import Memory
from rlcli.agents.shared.neural import NeuralSettings, clip_setting, network_setting
from rlcli.agents.shared.on_policy import OnPolicyAgent, squared_error
from rlcli.compiling import rule
from rlcli.config.base import Positive, Schedule, setting
from rlcli.config.schema import NetworkSettings


def entropy_setting(default: float) -> Any:
    return setting(default, "Weight of the entropy bonus: a number or a schedule.")


def std_setting(default: float) -> Any:
    return setting(default, "Box actions: the first spread, where the bounds are -1 and 1.")


class PolicyGradientSettings(NeuralSettings):
    of_the_weights = (*NeuralSettings.of_the_weights, "memory")
    network: NetworkSettings = network_setting(activation="tanh")
    max_grad_norm: Positive | None = clip_setting(0.5)
    entropy: Schedule = entropy_setting(0.01)
    initial_std: Positive = std_setting(1.0)
    shared_network: bool | Literal["auto"] = setting(
        "auto", "One network for actor and critic; auto: for images."
    )
    value_weight: Positive = setting(0.5, "Weight of the critic's squared error.")
    memory: int | None = setting(
        None,
        "The width of a GRU, for tasks where one observation is not the state; null is none.",
        ge=1,
        le=10**5,
    )


@rule
def actor_gradient(weight: np.ndarray, likelihood: Likelihood, bonus: float, count: int) -> np.ndarray:
    """The gradient of -(1 / count) sum(weight log p(a|s) + bonus H) with respect to the actor's outputs."""
    return -(weight[:, None] * likelihood.score + bonus * likelihood.entropy_gradient) / count


@rule
def standardized(advantages: np.ndarray) -> np.ndarray:
    """With mean 0 and spread 1. Those with no spread to speak of are left as they are."""
    centre = advantages.mean()
    spread = advantages.std() * np.sqrt(len(advantages) / np.float64(len(advantages) - 1))
    if not spread > 1e-5 * abs(centre):
        centre, spread = 0.0, 1.0
    return (advantages - centre) / spread


class PolicyGradientAgent(OnPolicyAgent):
    settings: PolicyGradientSettings

    def __init__(
        self,
        settings: PolicyGradientSettings,
        context: Context,
        critic: Literal["v", "q"] | None,
        gamma: float | None = None,
    ) -> None:
        super().__init__(settings, context, gamma)
        if settings.memory:
            self.recurrence = Memory(settings.memory, self.inputs, context)
            self.context = replace(context, make_network=self.recurrence.make_network)
        actions = context.spaces.actions
        self.initial_std = settings.initial_std
        self.policy = policy = distribution(actions, self.initial_std)
        critic_outputs = {None: 0, "v": 1, "q": 1 + policy.outputs + policy.constants}[critic]
        has_images = bool(context.spaces.observations.images)
        shared = has_images if settings.shared_network == "auto" else settings.shared_network
        self.shared_outputs = critic_outputs if shared else 0  # they come first among the actor's
        self.actor = self.network(
            "actor", self.shared_outputs + policy.outputs, policy.constants, output_gain=0.01
        )
        self.critic = (
            self.network("critic", critic_outputs, output_gain=1.0) if critic and not shared else None
        )
        networks = ("actor", "critic") if self.critic else ("actor",)
        self.policy_parts += tuple(f"{name}.weights" for name in networks)
        self.learning_parts += ("rollout", *(f"{name}.optimizer" for name in networks))

    def actor_outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self._of_policy(self.actor.predict(inputs))

    def _of_policy(self, outputs: np.ndarray) -> np.ndarray:
        return self._split(outputs)[0] if self.shared_outputs else outputs

    def state_values(self, inputs: np.ndarray) -> np.ndarray:
        return (self.critic or self.actor).predict(inputs)[:, 0]

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actor's and the critic's outputs."""
        outputs = self.actor.predict(inputs)
        return (outputs, self.critic.predict(inputs)) if self.critic else self._split(outputs)

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `predict`, and remembered for `descend`."""
        outputs = self.actor.forward(inputs)
        return (outputs, self.critic.forward(inputs)) if self.critic else self._split(outputs)

    def _split(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return outputs[:, self.shared_outputs :].copy(), outputs[:, : self.shared_outputs].copy()

    def descend(
        self,
        weights: np.ndarray,
        likelihood: Likelihood,
        count: int,
        errors: np.ndarray,
        slopes: np.ndarray | None = None,
    ) -> None:
        """Step the actor along sum(weight grad log p) / count, and the critic against its mean squared error.

        `errors` is a column: the critic's estimate less its target. `slopes` is that estimate's gradient with
        respect to the critic's outputs, where it is not simply the one output.
        """
        settings, lr = self.settings, self.lr()
        gradient = actor_gradient(weights, likelihood, settings.entropy.at(self.steps), count)
        if errors.size:
            self.metrics["value_loss"], critic_gradient = squared_error(errors, settings.value_weight)
            if slopes is not None:
                critic_gradient = critic_gradient * slopes
            if self.critic:
                self.critic.step(critic_gradient, lr)
            else:
                gradient = np.hstack([critic_gradient, gradient])
        self.actor.step(gradient, lr)
        self.updates += 1
        self.metrics["entropy_loss"] = -float(np.add.reduce(likelihood.entropy)) / len(weights)

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        inputs = self.inputs(observations, True)
        if self.recurrence:
            inputs, outputs, self.rollout.states = self.recurrence.advance(inputs, self.rollout.states)
        else:
            outputs = self.actor.predict(inputs)
        self.rollout.begin(inputs)
        return self.policy.sample(self._of_policy(outputs), masks, self.rng)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self.policy.sample(self.actor_outputs(self.inputs_for(observations)), masks, rng)

    def choose_from(
        self, state: np.ndarray, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.recurrence:
            return self.choose(observations, masks, rng), state
        _, outputs, state = self.recurrence.advance(self.inputs(observations), state)
        return self.policy.sample(self._of_policy(outputs), masks, rng), state

    def probabilities(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if isinstance(self.policy, Gaussian):
            raise self.no_answer("action probabilities", "its actions are continuous")
        return self.policy.probabilities(self.actor_outputs(self.inputs_for(observations)), masks)

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if not (self.critic or self.shared_outputs):
            raise self.no_answer("state values", "it was trained without a learned baseline")
        return super().value(observations, masks)
