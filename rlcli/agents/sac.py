"""Soft actor-critic (Haarnoja et al., 2018): earn the most return plus alpha times the entropy.

    a = tanh(mean(s) + std(s) e),  e ~ N(0, 1)
    V(s) = E_e[ min_i Q_i(s, a) - alpha (log p(a|s) + H) ]
    L(critic i) = E[ (r + gamma V(s'; w-) - Q_i(s, a))^2 ],   L(actor) = -E[ V(s) ]

The expectations are over minibatches from a replay memory, and w- trails the critics' weights. A learned
temperature alpha falls while the entropy is above its target H, and rises while it is below. With a fixed
one, H is 0. With `n_step`, r sums n discounted rewards and gamma becomes gamma^n.
"""

import copy
import math
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator

from rlcli.agents.base import Agent, Context
from rlcli.agents.shared import off_policy, squashed
from rlcli.agents.shared.neural import NeuralAgent, clip_setting, lr_setting, network_setting
from rlcli.agents.shared.squashed import LEAST_LOG_STD, MOST_LOG_STD
from rlcli.compiling import rule
from rlcli.config.base import Count, Positive, Schedule, setting
from rlcli.config.schema import NetworkSettings
from rlcli.engines.base import Approximator, check_gradient
from rlcli.errors import InputError
from rlcli.experience.replay import Batch, Replay
from rlcli.spaces import UNBOUNDED, Actions, Transition


@rule
def critic_gradient(
    q: np.ndarray, reward: np.ndarray, discount: np.ndarray, next_value: np.ndarray
) -> tuple[np.ndarray, float]:
    """The gradient of L(critic) with respect to `q`, and the loss. `discount` is 0 after a termination."""
    target = reward + discount * next_value
    error = q - target
    return 2 * error / len(q), (error * error).mean()


@rule
def actor_gradient(
    log_std: np.ndarray, noise: np.ndarray, action: np.ndarray, q_slope: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of L(actor) with respect to the mean and to `log_std`. `q_slope` is d min Q / da."""
    by_mean = (alpha * 2 * action - q_slope * (1 - action * action)) / len(action)
    std, in_range = (
        np.exp(np.minimum(log_std, MOST_LOG_STD)),
        (log_std > LEAST_LOG_STD) & (log_std < MOST_LOG_STD),
    )
    return by_mean, (by_mean * std * noise - alpha / len(action)) * in_range


# What tells one action from another is a small part of a return. In the reward scale's own unit it would
# drown in the jitter of Adam's steps, so the critics learn values this many times as large.
_MAGNIFICATION = 20.0
_FIRST_ALPHA, _LEAST_ALPHA = 0.4, 1e-6  # in the critics' unit
_ALPHA_RATE = 0.003  # the most that log alpha moves for each update of the critics
_PUSH_KEPT = 0.95  # from one step to the next, so that a push lasts about 20
_FEATURES_PER_ACTION = 4  # among more than this, a critic gets the action enlarged, or it would overlook it
_VALUE_DRAWS = 32


def _reachable(std: Schedule) -> Schedule:
    if not 0 < min(std.start, std.end) <= max(std.start, std.end) <= 0.45:
        raise ValueError("should be above 0 and at most 0.45, which is nearly uniform between the bounds")
    return std


class SACSettings(off_policy.ReplaySettings):
    needs_layer_norm = True
    lr: Schedule = lr_setting(2e-3, 2e-4)
    network: NetworkSettings = network_setting(hidden=[64, 64], layer_norm=True)
    max_grad_norm: Positive | None = clip_setting(None)
    batch_size: Count = off_policy.batch_setting(128)
    learning_starts: int = off_policy.starts_setting(500)
    train_every: Count = off_policy.train_every_setting(1)
    n_step: int = off_policy.n_step_setting(3)
    tau: float = setting(0.02, "How far each update moves the target critics.", gt=0, le=1)
    actor_every: Count = setting(2, "Updates of the critics for each of the actor.")
    temperature: Positive | Literal["auto"] = setting(
        "auto", "The reward that a nat of entropy is worth; auto learns it, to keep to target_std."
    )
    target_std: Annotated[Schedule, AfterValidator(_reachable)] = setting(
        {"start": 0.3, "end": 0.08}, "The target entropy, as a normal's spread where the bounds are -1 and 1."
    )
    push: Schedule = setting(
        {"start": 2.0, "end": 0.0, "steps": 3000}, "The size of a slowly wandering push that explores far."
    )


def _require_real(actions: Actions) -> None:
    if not actions.continuous:
        found = f"a Box of {actions.dtype}" if actions.kind == "Box" else actions.kind
        found += " with choices among its parts" if actions.members else ""
        others = "dqn, linear-vfa, " if actions.kind == "Discrete" else ""
        raise InputError(
            f"sac needs a Box of real numbers as its action space, but this environment's is {found}. "
            f"Use {others}ppo, actor-critic or reinforce."
        )


def _caution_for(actions: Actions) -> str:
    for i in np.flatnonzero(np.maximum(-actions.low, actions.high) >= UNBOUNDED):
        low, high = actions.centre[i] - actions.radius[i], actions.centre[i] + actions.radius[i]
        return (
            f"Number {i} of the action lacks a bound, so sac keeps it between {low:g} and {high:g}. "
            "Give the action space finite bounds, or use ppo."
        )
    return ""


class SAC(NeuralAgent):
    """Soft actor-critic, for Box actions where steps are dear."""

    Settings = SACSettings
    settings: SACSettings
    exported_by = "rlcli.exporting.sac:answers"

    def __init__(self, settings: SACSettings, context: Context) -> None:
        super().__init__(settings, context)
        _require_real(actions := context.spaces.actions)
        self.caution, self._width, copies = _caution_for(actions), actions.width, context.num_envs
        self.actor = self.network("squashed actor", 2 * actions.width, output_gain=0.01)
        self.q1, self.q2 = self.critics = self._twin_critics()
        features = self.actor.architecture.shapes()["layer0.weight"][0]
        self._action_gain = math.sqrt(max(1, features / (_FEATURES_PER_ACTION * actions.width)))
        self.log_alpha = math.log(_FIRST_ALPHA)
        self.policy_parts += ("actor.weights", "q1.weights", "q2.weights", "log_alpha")
        self._magnification = _MAGNIFICATION if settings.normalize_rewards else 1.0
        self._target_std, self._push = settings.target_std.function(), settings.push.function()
        if not context.training:
            return
        self.target1, self.target2 = self.targets = self._twin_critics()
        self.push, self.pushes = self._normal(self.rng, copies), True
        self.draws = context.generator("updates")
        self.replay = Replay(
            context.spaces, copies, settings.buffer_size, settings.n_step, settings.gamma,
            context.generator("replay"),
        )  # fmt: skip
        self.replay.reserve(settings.batch_size)
        self._wait = settings.wait(copies)
        self.learning_parts += ("actor.optimizer", "q1.optimizer", "q2.optimizer")
        self.learning_parts += ("target1.weights", "target2.weights", "push", "pushes", "draws", "replay")

    def _twin_critics(self) -> list[Approximator]:
        context, inputs = self.context, self.inputs.size + self._width
        architecture = replace(self.actor.architecture, inputs=inputs, outputs=1, output_gain=None)
        for name in ("soft q1", "soft q2"):
            rng = context.generator(name) if context.training else None
            self.networks.append((name, context.make_network(architecture, rng)))
        return [network for _, network in self.networks[-2:]]

    def _paired(self, inputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """A critic's inputs: the action follows the observation's numbers, before any packed images."""
        column = self.inputs.pixels + self.inputs.size
        return np.concatenate((inputs[:, :column], actions * self._action_gain, inputs[:, column:]), axis=1)

    def _normal(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.standard_normal((rows, self._width), np.float32)

    @property
    def unit(self) -> float:
        """Of the critics' values."""
        return self.scale.unit / self._magnification

    def entropy_terms(self) -> tuple[float, float]:
        """alpha, in the critics' unit, and H."""
        if self.settings.temperature != "auto":
            return self.settings.temperature / self.unit, 0.0
        return math.exp(self.log_alpha), self._width * squashed.normal_entropy(self._target_std(self.steps))

    def soft_value(self, critics: list[Approximator], inputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """V(s), from one draw of e."""
        alpha, target_entropy = self.entropy_terms()
        action, log_p = squashed.sample(self.actor.predict(inputs), noise)
        paired = self._paired(inputs, action)
        q = np.minimum(critics[0].predict(paired), critics[1].predict(paired))[:, 0]
        return np.asarray(q - alpha * (log_p + target_entropy))

    def learn(self, batch: Batch) -> None:
        settings, lr, inputs = self.settings, self.lr(), self.inputs(batch.observations)
        next_inputs, paired = self.inputs(batch.next_observations), self._paired(inputs, batch.actions)
        next_value = self.soft_value(self.targets, next_inputs, self._normal(self.draws, len(inputs)))
        rewards = self.scale.in_units(batch.returns, settings.n_step) * self._magnification
        for critic, target in zip(self.critics, self.targets, strict=True):
            q = critic.forward(paired)[:, 0]
            gradient, self.metrics["critic_loss"] = critic_gradient(q, rewards, batch.discounts, next_value)
            critic.step(gradient[:, None], lr)
            target.follow(critic, settings.tau)
        if self.updates % settings.actor_every == 0:
            self._improve_actor(inputs, lr)
        self.updates += 1

    def _improve_actor(self, inputs: np.ndarray, lr: float) -> None:
        (alpha, target_entropy), width = self.entropy_terms(), self._width
        outputs, noise = self.actor.forward(inputs), self._normal(self.draws, len(inputs))
        action, log_p = squashed.sample(outputs, noise)
        paired = self._paired(inputs, action)
        (q1, slope1), (q2, slope2) = self.q1.differentiate(paired), self.q2.differentiate(paired)
        q_slope = (slope1(q1 <= q2) + slope2(q2 < q1))[:, -width:] * self._action_gain
        gradients = actor_gradient(outputs[:, width:], noise, action, q_slope, alpha)
        self.actor.step(np.concatenate(gradients, axis=1), lr)

        entropy = -float(np.add.reduce(log_p)) / len(log_p)
        self.metrics["entropy_loss"], self.metrics["temperature"] = -entropy, alpha * self.unit
        if self.settings.temperature == "auto":
            shortfall = min(max((target_entropy - entropy) / width, -1), 1)
            change = _ALPHA_RATE * self.settings.actor_every * shortfall
            self.log_alpha = max(self.log_alpha + change, math.log(_LEAST_ALPHA))

    def _push_size(self) -> float:
        return self._push(self.steps) if self.pushes else 0.0

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        outputs = self.actor.predict(self.inputs(observations, True))
        if size := self._push_size():
            fresh = math.sqrt(1 - _PUSH_KEPT**2) * self._normal(self.rng, len(outputs))
            self.push = _PUSH_KEPT * self.push + fresh
            outputs[:, : self._width] += size / self._width * self.push  # many at once would only topple
        actions, log_p = squashed.sample(outputs, self._normal(self.rng, len(outputs)))
        check_gradient(sum(log_p.tolist()))
        return actions

    def store(self, step: Transition) -> None:
        rewards = self.scale.observe(step)
        if self._push_size():  # a pushed action's reward says little of the policy's, so no sum includes it
            step = copy.copy(step)
            step.truncated = np.ones_like(step.truncated)
        self.replay.add(step, rewards)

    def update(self) -> None:
        settings = self.settings
        for _ in range(settings.updates * self.times_due(settings.train_every, self._wait)):
            self.learn(self.replay.sample(settings.batch_size))

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.replay.abandon_episodes(copies)

    def start_from(self, source: Agent) -> None:
        super().start_from(source)
        assert isinstance(source, SAC)
        self.log_alpha, self.pushes = math.log(source.entropy_terms()[0]), False

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        outputs = self.actor.predict(self.inputs(observations))
        if rng is None:
            return np.tanh(outputs[:, : self._width])
        return squashed.sample(outputs, self._normal(rng, len(outputs)))[0]

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        inputs = self.inputs(observations)
        draws = (np.tile(e, (len(inputs), 1)) for e in squashed.even_draws(_VALUE_DRAWS, self._width))
        return np.asarray(np.mean([self.soft_value(self.critics, inputs, e) for e in draws], 0) * self.unit)
