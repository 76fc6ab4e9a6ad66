"""Deep Q-learning: act epsilon-greedily, and fit Q to replayed one-step or n-step targets.

    L(w) = E[ (r + gamma max_a' Q(s', a'; w-) - Q(s, a; w))^2 ]

The expectation is over uniform minibatches from a replay memory, and w- is a fixed copy of w
(Mnih et al., 2015). With `n_step`, r sums n discounted rewards and gamma becomes gamma^n.
"""

from typing import Literal

import numpy as np

from rlcli.agents.base import Context
from rlcli.agents.shared import greedy
from rlcli.agents.shared.neural import NeuralAgent, lr_setting
from rlcli.agents.shared.off_policy import ReplaySettings
from rlcli.compiling import rule
from rlcli.config.base import Count, Fraction, FractionSchedule, Schedule, setting
from rlcli.experience.priorities import PrioritizedReplay
from rlcli.experience.replay import Batch, Replay
from rlcli.spaces import Transition


@rule
def td_gradient(
    q: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    discount: np.ndarray,
    next_q: np.ndarray,
    best_action: np.ndarray,
    huber: bool,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The gradient of L with respect to `q`, each row's error, and L. `discount` is 0 after a termination."""
    choices = np.arange(q.shape[1])
    taken, best = action == choices, best_action == choices
    target = reward + discount * (next_q * best).sum(1)
    error = (q * taken).sum(1) - target
    if huber:
        slope = np.minimum(np.maximum(error, -1), 1)
        loss = slope * (error - slope / 2)
    else:
        slope, loss = 2 * error, error * error
    return taken * slope[:, None] / len(q), error, loss.mean()


class DQNSettings(ReplaySettings):
    lr: Schedule = lr_setting(1e-3, 5e-5)
    epsilon: FractionSchedule = setting(
        {"start": 1.0, "end": 0.05, "fraction": 0.2}, "Chance of a random action."
    )
    target_every: Count = setting(100, "Environment steps between copies to the target network.")
    tau: float = setting(
        1.0, "How far each copy moves the target network; below 1 is a soft update.", gt=0, le=1
    )
    double: bool = setting(True, "Choose the next action with w, and value it with w-.")
    dueling: bool = setting(False, "Learn Q as a state value plus centred advantages.")
    loss: Literal["mse", "huber"] = setting("mse", "huber caps each error's gradient at 1.")
    target_network: bool = setting(True, "false bootstraps from w itself.")
    replay: bool = setting(True, "false learns only from the transitions since the last burst.")
    prioritized: bool = setting(False, "Replay transitions in proportion to their errors.")
    priority_alpha: Fraction = setting(0.6, "prioritized: the power of the error; 0 is uniform.")
    priority_beta: FractionSchedule = setting({"start": 0.4, "end": 1.0}, "prioritized: the bias corrected.")


def dueling_map(actions: int) -> np.ndarray:
    """A dueling network's outputs are V, then A. Q = V + A - mean(A) is this linear map of them."""
    return np.vstack([np.ones(actions), np.eye(actions) - 1 / actions], dtype=np.float32)


class DQN(NeuralAgent):
    """Deep Q-learning, for Discrete actions."""

    Settings = DQNSettings
    settings: DQNSettings

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context)
        actions, copies = self.require_discrete_actions(), context.num_envs
        self.online = self.target = self.network("q", actions + settings.dueling)
        self.policy_parts += ("online.weights",)
        self._duel = dueling_map(actions) if settings.dueling else None
        self.epsilon = settings.epsilon.function()
        if not context.training:
            return
        if settings.target_network:
            self.target = self.network("q", actions + settings.dueling)
        self._fresh = max(settings.train_every, copies)
        memory = PrioritizedReplay if settings.prioritized and settings.replay else Replay
        slots = context.spaces.observations.stacked_frames + 1  # the most that one transition takes
        capacity = (
            settings.buffer_size if settings.replay else slots * (self._fresh + copies * settings.n_step)
        )
        self.replay = memory(
            context.spaces, copies, capacity, settings.n_step, settings.gamma, context.generator("replay")
        )
        self.replay.reserve(settings.batch_size)
        self.learning_parts += ("online.optimizer", "target.weights", "replay")
        self._wait = settings.wait(copies)
        self._draws, self._q = np.zeros(copies), np.zeros((copies, actions), np.float32)
        self._actions = np.zeros((copies, 1), np.float32)

    def _as_q(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self._duel is None else outputs @ self._duel

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        inputs = self.inputs(observations, True)
        self.metrics["rollout/exploration_rate"] = epsilon = self.epsilon(self.steps)
        draws = self.rng.random(out=self._draws)
        if len(draws) > 1 or draws.item() >= epsilon:  # a random action needs no values
            self._q = self._as_q(self.online.predict(inputs))
        greedy.epsilon_greedy(self._q, masks, epsilon, draws, self._actions)
        return self._actions

    def store(self, step: Transition) -> None:
        self.replay.add(step, self.scale.observe(step))

    def update(self) -> None:
        """Bursts and copies come in the same order however many environments stepped at once."""
        settings, step = self.settings, self.steps - self.context.num_envs
        while (step := step + 1) <= self.steps:
            if step % settings.train_every == 0 and step > self._wait:
                for _ in range(settings.updates):
                    self.learn(self._batch())
            if step % settings.target_every == 0:
                self.target.follow(self.online, settings.tau)

    def _batch(self) -> Batch:
        if self.settings.replay:
            return self.replay.sample(self.settings.batch_size)
        return self.replay.latest(self._fresh)

    def learn(self, batch: Batch) -> None:
        settings = self.settings
        next_inputs = self.inputs(batch.next_observations)
        next_q = self._as_q(self.target.predict(next_inputs))
        chooser = self._as_q(self.online.predict(next_inputs)) if settings.double else next_q
        best_actions = greedy.choose(chooser, batch.next_masks, 0.0, None)

        q = self._as_q(self.online.forward(self.inputs(batch.observations)))
        rewards = self.scale.in_units(batch.returns, settings.n_step)
        gradient, errors, self.metrics["loss"] = td_gradient(
            q, batch.actions, rewards, batch.discounts, next_q, best_actions, settings.loss == "huber"
        )
        if isinstance(self.replay, PrioritizedReplay):
            gradient *= self.replay.weights(batch.slots, settings.priority_beta.at(self.steps))[:, None]
            self.replay.update(batch.slots, errors, settings.priority_alpha)
        self.online.step(gradient if self._duel is None else gradient @ self._duel.T, self.lr())
        self.updates += 1

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        self.replay.abandon_episodes(copies)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        q = self._as_q(self.online.predict(self.inputs(observations)))
        return greedy.choose(q, masks, self.epsilon(self.steps), rng)

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._as_q(self.online.predict(self.inputs(observations))).astype(float) * self.scale.unit

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return greedy.best_value(self.q_values(observations, masks), masks)

    def sampling_chances(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return greedy.chances(self.q_values(observations, masks), masks, self.epsilon(self.steps))
