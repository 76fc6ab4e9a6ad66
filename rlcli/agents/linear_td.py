"""Temporal-difference learning, with eligibility traces z or with replay (Sutton and Barto, ch. 9 to 12).

delta = r + gamma v' - v        dw = alpha delta z        z = x without a trace

v' is v(S') for td, q(S', A') for sarsa, E q(S', a) for expected-sarsa, and max q(S', a) for q-learning.
"""

from typing import Any

import numpy as np

from rlcli.agents.linear_vfa import GradientMethod, StoringMethod, descend
from rlcli.agents.shared import greedy
from rlcli.compiling import kernel, rule
from rlcli.engines.linear.function import value_of
from rlcli.engines.linear.traces import Live, Traces
from rlcli.experience.replay import Replay
from rlcli.spaces import Transition

Array = np.ndarray
Each = Any  # the rules work element by element: on whole arrays, or on one number of each

KINDS = ("accumulating", "replacing", "true-online")
ACCUMULATING, REPLACING, TRUE_ONLINE = range(3)


@rule
def td_target(reward: Each, terminated: Each, gamma: float, next_v: Each) -> Each:
    return reward + gamma * (1 - terminated) * next_v


@rule
def accumulating(z: Each, x: Each, delta: float, alpha: float, decay: float) -> Each:
    """Each kind of trace gives the new z, and dw. `decay` is gamma lambda."""
    z = decay * z + x
    return z, alpha * delta * z


@rule
def replacing(z: Each, x: Each, delta: float, alpha: float, decay: float) -> Each:
    z = decay * z * (x == 0) + x
    return z, alpha * delta * z


@rule
def true_online(z: Each, x: Each, delta: float, alpha: float, decay: float, zx: float, drift: float) -> Each:
    """`zx` is z.x, and `drift` is v - v_old: how far the last update moved this state's value."""
    z = decay * z + (1 - alpha * decay * zx) * x
    return z, alpha * (delta + drift) * z - alpha * drift * x


class TemporalDifference(GradientMethod):
    def bootstrap(self, observations: Array, masks: Array, q: Array, actions: Array) -> tuple[Array, Array]:
        """v', as values and the column to take from them, given q(S') and A'."""
        if self._method == "q-learning":
            return q, greedy.choose(q, masks, 0.0, None)
        if self._method == "expected-sarsa":
            return np.vecdot(q, self.chances(observations, masks, q))[:, None], actions
        return q, actions

    def prepare(self) -> None:
        super().prepare()
        self._method = self.settings.method


class OnlineTD(TemporalDifference):
    """Learns from each step as it happens."""

    learning_parts = (*GradientMethod.learning_parts, "traces")

    def prepare(self) -> None:
        super().prepare()
        gamma, decay = self.settings.gamma, self.settings.gamma * self.settings.trace_lambda
        kind = KINDS.index(self.settings.traces) if decay else ACCUMULATING  # all are alike without decay
        self._constants = kind, gamma, decay
        self.traces = Traces(self.function, self.context.num_envs, lasting=decay > 0)

    def learn(self, step: Transition) -> None:
        next_actions, alpha = self.next_actions, self.step_size()
        next_q, valued = self.bootstrap(
            step.next_observations, step.next_masks, self.there.outputs, next_actions
        )
        outcomes = step.rewards, step.terminated, next_q, valued, next_actions
        live = self.traces.visit(self.here, step.actions)
        errors = _follow_traces(self.function.weights, live, outcomes, self._constants, alpha)
        self.record(errors, step.rewards, alpha)

    def begin_episodes(self, copies: list[int]) -> None:
        super().begin_episodes(copies)
        self.traces.clear(copies)


@kernel
def _follow_traces(
    w: Array, live: Live, outcomes: tuple[Array, ...], constants: tuple[int, float, float], alpha: float
) -> float:
    """The rules above for each copy in turn, at the features that are live in its trace. Sums |delta|."""
    counts, features, z, x, v_old = live
    rewards, terminated, next_q, valued, next_actions = outcomes
    kind, gamma, decay = constants
    has_choice, errors = next_q.shape[1] > 1, 0.0
    for i in range(len(rewards)):
        v = zx = 0.0
        for k in range(counts[i]):
            v += w[features[i, k]] * x[i, k]
            zx += z[i, k] * x[i, k]
        next_v = next_q[i, int(valued[i, 0]) if has_choice else 0]
        delta = td_target(rewards[i], terminated[i], gamma, next_v) - v
        drift = v - v_old[i] if len(rewards) == 1 else 0.0  # other copies' updates would feed back through it
        v_old[i], errors = next_v, errors + abs(delta)
        for k in range(counts[i]):
            if kind == ACCUMULATING:
                z[i, k], dw = accumulating(z[i, k], x[i, k], delta, alpha, decay)
            elif kind == REPLACING:
                z[i, k], dw = replacing(z[i, k], x[i, k], delta, alpha, decay)
            else:
                z[i, k], dw = true_online(z[i, k], x[i, k], delta, alpha, decay, zx, drift)
            w[features[i, k]] += dw
        if has_choice and next_q[i, int(next_actions[i, 0])] < next_v:  # Watkins: exploring ends the trace
            counts[i], v_old[i] = 0, 0.0
    return errors


class ReplayedTD(TemporalDifference, StoringMethod):
    """Learns one-step targets from steps drawn from memory."""

    learning_parts = (*GradientMethod.learning_parts, "replay")

    def prepare(self) -> None:
        super().prepare()
        settings, context = self.settings, self.context
        copies, rng = context.num_envs, context.generator("replay")
        self.replay = Replay(context.spaces, copies, settings.buffer_size, 1, settings.gamma, rng)
        self.replay.reserve(settings.batch_size * copies)

    def store(self, step: Transition) -> None:
        self.replay.add(step, step.rewards)

    def update(self) -> None:
        settings, function, alpha = self.settings, self.function, self.step_size()
        batch = self.replay.sample(settings.batch_size * self.context.num_envs)
        arrival = batch.next_observations, batch.next_masks, function.encode(batch.next_observations).outputs
        next_v = value_of(*self.bootstrap(*arrival, self.behave(*arrival, self.rng)))
        targets = td_target(batch.returns, batch.discounts == 0, settings.gamma, next_v)
        active, x = function.taken(function.encode(batch.observations), batch.actions)
        self.record(descend(function.weights, active, x, targets, alpha), batch.returns, alpha)

    def abandon_episodes(self, copies: list[int], observations: Array) -> None:
        super().abandon_episodes(copies, observations)
        self.replay.abandon_episodes(copies)
