"""What REINFORCE, actor-critic and PPO share: a stochastic actor, an optional critic, and a rollout."""

from typing import Any, Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared.distributions import Categorical, Gaussian, Likelihood
from rlcli.agents.shared.neural import NeuralAgent, NeuralSettings, clip_setting, network_setting
from rlcli.compiling import kernel
from rlcli.config.base import Positive, Schedule, setting
from rlcli.config.schema import NetworkSettings
from rlcli.experience.rollout import Rollout


def entropy_setting(default: float) -> Any:
    return setting(default, "Weight of the entropy bonus: a number or a schedule.")


class PolicyGradientSettings(NeuralSettings):
    network: NetworkSettings = network_setting(activation="tanh")
    max_grad_norm: Positive | None = clip_setting(0.5)
    entropy: Schedule = entropy_setting(0.01)
    initial_std: Positive = setting(1.0, "Box actions: the first spread, where the bounds are -1 and 1.")
    shared_network: bool | Literal["auto"] = setting(
        "auto", "One network for actor and critic; auto: for images."
    )
    value_weight: Positive = setting(0.5, "Weight of the critic's squared error.")


@kernel
def actor_gradient(
    weights: np.ndarray,
    score: np.ndarray,
    bonus: float,
    entropy_gradient: np.ndarray,
    count: int,
    out: np.ndarray,
) -> None:
    """The gradient of -(1 / count) sum(weight log p(a|s) + bonus H) with respect to the actor's outputs."""
    for i in range(len(score)):
        for k in range(score.shape[1]):
            out[i, k] = -(weights[i] * score[i, k] + bonus * entropy_gradient[i, k]) / count


@kernel
def mean(values: np.ndarray) -> float:
    """As np.mean, at a tenth of its cost on a small array."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


@kernel
def standardize(values: np.ndarray) -> None:
    """To mean 0 and spread 1, in place. Values with no spread to speak of are left as they are."""
    centre, squares = mean(values), 0.0
    for i in range(len(values)):
        squares += (values[i] - centre) * (values[i] - centre)
    spread = np.sqrt(squares / (len(values) - 1))
    if spread > 1e-5 * abs(centre):
        for i in range(len(values)):
            values[i] = (values[i] - centre) / spread


class PolicyGradientAgent(NeuralAgent):
    settings: PolicyGradientSettings

    def __init__(
        self,
        settings: PolicyGradientSettings,
        context: Context,
        critic: Literal["v", "q"] | None,
        rollout_steps: int,
        gamma: float | None = None,
    ) -> None:
        super().__init__(settings, context, gamma)
        actions = context.spaces.actions
        self.policy = policy = (
            Gaussian(actions, settings.initial_std) if actions.continuous else Categorical(actions)
        )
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
        self.rollout = Rollout(
            self.inputs, actions, context.num_envs, rollout_steps if context.training else 1
        )

    def actor_outputs(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self.actor.predict(inputs)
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
        gradient, lr = np.empty_like(likelihood.score), self.lr()
        bonus = self.settings.entropy.at(self.steps)
        actor_gradient(weights, likelihood.score, bonus, likelihood.entropy_gradient, count, gradient)
        critic_gradient = errors * (2 * self.settings.value_weight / len(errors))
        if slopes is not None:
            critic_gradient = critic_gradient * slopes
        self.actor.step(np.hstack([critic_gradient, gradient]) if self.shared_outputs else gradient, lr)
        if self.critic:
            self.critic.step(critic_gradient, lr)
        self.updates += 1
        self.metrics["entropy_loss"] = -mean(likelihood.entropy)
        if errors.size:
            self.metrics["value_loss"] = float(np.vdot(errors, errors)) / len(errors)

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        inputs = self.inputs(observations, True)
        self.rollout.begin(inputs)
        return self.policy.sample(self.actor_outputs(inputs), masks, self.rng)

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.rollout.truncate(copies, observations)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self.policy.sample(self.actor_outputs(self.inputs(observations)), masks, rng)

    def probabilities(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if isinstance(self.policy, Gaussian):
            raise self.no_answer("action probabilities", "its actions are continuous")
        return self.policy.probabilities(self.actor_outputs(self.inputs(observations)), masks)

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if not (self.critic or self.shared_outputs):
            raise self.no_answer("state values", "it was trained without a learned baseline")
        return self.state_values(self.inputs(observations)).astype(float) * self.scale.unit
