"""Temporal-difference learning, with eligibility traces z or with replay (Sutton and Barto, ch. 9 to 12).

delta = r + gamma v' - v        dw = alpha delta z        z = x when lambda is 0
"""

import numpy as np

from rlcli.agents.linear_vfa import GradientMethod, descend
from rlcli.compiling import rule
from rlcli.engines.linear.traces import Live, Traces
from rlcli.experience.replay import Replay
from rlcli.spaces import Transition

Array = np.ndarray
Pair = tuple[Array, Array]
Outcomes = tuple[Array, ...]  # for each row: r, whether S' is terminal, q(S'), its mask, its chances, A'
Constants = tuple[int, int, float, float]  # the method, the kind of trace, gamma, and decay = gamma lambda

METHODS = {"td": 0, "sarsa": 0, "expected-sarsa": 1, "q-learning": 2}
KINDS = {"accumulating": 0, "replacing": 1, "true-online": 2}
EXPECTED_SARSA, Q_LEARNING = METHODS["expected-sarsa"], METHODS["q-learning"]
ACCUMULATING, REPLACING, TRUE_ONLINE = KINDS.values()


@rule
def next_value(method: int, q: Array, allowed: Array, chances: Array, action: int) -> float:
    """v', from the action values of S', the policy's chances there, and the action A' that it takes."""
    if method == Q_LEARNING:
        return float((q[allowed] if len(allowed) else q).max())
    if method == EXPECTED_SARSA:
        return float((chances * q).sum())
    return float(q[action] if len(q) > 1 else q[0])


@rule
def td_target(reward: float, terminated: bool, gamma: float, next_v: float) -> float:
    return reward if terminated else reward + gamma * next_v


@rule
def accumulating(z: Array, x: Array, delta: float, alpha: float, decay: float) -> Pair:
    """Each kind of trace gives the new z, and dw."""
    z = decay * z + x
    return z, alpha * delta * z


@rule
def replacing(z: Array, x: Array, delta: float, alpha: float, decay: float) -> Pair:
    z = decay * z * (x == 0) + x
    return z, alpha * delta * z


@rule
def true_online(z: Array, x: Array, delta: float, alpha: float, decay: float, drift: float) -> Pair:
    """`drift` is v - v_old: how far the last update moved this state's value."""
    z = decay * z + (1 - alpha * decay * (z * x).sum()) * x
    return z, alpha * (delta + drift) * z - alpha * drift * x


@rule
def follow_traces(w: Array, live: Live, outcomes: Outcomes, constants: Constants, alpha: float) -> float:
    """An update for each copy in turn, over the features that are live in its trace. Sums |delta|."""
    rewards, terminated, next_q, allowed, chances, next_actions = outcomes
    method, kind, gamma, decay = constants
    counts, features, traces, inputs, v_old = live
    errors = 0.0
    for i in range(len(rewards)):
        n, action = counts[i], int(next_actions[i, 0])
        where, z, x = features[i, :n], traces[i, :n], inputs[i, :n]

        v = (w[where] * x).sum()
        next_v = next_value(method, next_q[i], allowed[i], chances[i], action)
        delta = td_target(rewards[i], terminated[i], gamma, next_v) - v
        if kind == ACCUMULATING:
            z, dw = accumulating(z, x, delta, alpha, decay)
        elif kind == REPLACING:
            z, dw = replacing(z, x, delta, alpha, decay)
        else:
            z, dw = true_online(z, x, delta, alpha, decay, v - v_old[i])

        for k in range(n):
            w[where[k]] += dw[k]
            traces[i, k] = z[k]
        v_old[i], errors = next_v, errors + abs(delta)
        if method == Q_LEARNING and next_q[i, action] < next_v:  # Watkins: exploring ends the trace
            counts[i], v_old[i] = 0, 0.0
    return errors


@rule
def one_step_targets(outcomes: Outcomes, method: int, gamma: float) -> Array:
    rewards, terminated, next_q, allowed, chances, next_actions = outcomes
    targets = np.empty(len(rewards))
    for i in range(len(rewards)):
        next_v = next_value(method, next_q[i], allowed[i], chances[i], int(next_actions[i, 0]))
        targets[i] = td_target(rewards[i], terminated[i], gamma, next_v)
    return targets


class OnlineTD(GradientMethod):
    """Learns from each step as it happens."""

    learning_parts = (*GradientMethod.learning_parts, "traces")

    def prepare(self) -> None:
        super().prepare()
        settings, context = self.settings, self.context
        decay = settings.gamma * settings.trace_lambda
        kind = KINDS[settings.traces] if decay else ACCUMULATING  # all are alike without decay
        self._constants = METHODS[settings.method], kind, settings.gamma, decay
        self._expects = settings.method == "expected-sarsa"
        self.traces = Traces(self.function, context.num_envs, lasting=decay > 0)

    def learn(self, step: Transition) -> None:
        next_q, masks, alpha = self.there.outputs, step.next_masks, self.step_size()
        chances = self.chances(step.next_observations, masks, next_q) if self._expects else next_q
        outcomes = step.rewards, step.terminated, next_q, masks, chances, self.next_actions
        live = self.traces.visit(self.here, step.actions)
        errors = follow_traces(self.function.weights, live, outcomes, self._constants, alpha)
        self.record(errors, step.rewards, alpha)

    def begin_episodes(self, copies: list[int]) -> None:
        super().begin_episodes(copies)
        self.traces.clear(copies)


class ReplayedTD(GradientMethod):
    """Learns one-step targets from steps drawn from memory."""

    learning_parts = (*GradientMethod.learning_parts, "replay")

    def prepare(self) -> None:
        super().prepare()
        settings, context = self.settings, self.context
        copies, rng = context.num_envs, context.generator("replay")
        self.replay = Replay(context.spaces, copies, settings.buffer_size, 1, settings.gamma, rng)
        self.replay.reserve(settings.batch_size * copies)

    def learn(self, step: Transition) -> None:
        self.store(step)
        self.update()

    def store(self, step: Transition) -> None:
        self.replay.add(step, step.rewards)

    def update(self) -> None:
        settings, function, alpha = self.settings, self.function, self.step_size()
        batch = self.replay.sample(settings.batch_size * self.context.num_envs)
        next_q = function.encode(batch.next_observations).outputs
        arrival = batch.next_observations, batch.next_masks, next_q
        chances = self.chances(*arrival) if settings.method == "expected-sarsa" else next_q
        next_actions = self.behave(*arrival, self.rng)
        outcomes = batch.returns, batch.discounts == 0, next_q, batch.next_masks, chances, next_actions
        targets = one_step_targets(outcomes, METHODS[settings.method], settings.gamma)
        active, x = function.taken(function.encode(batch.observations), batch.actions)
        self.record(descend(function.weights, active, x, targets, alpha), batch.returns, alpha)

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:
        super().abandon_episodes(copies, observations)
        self.replay.abandon_episodes(copies)
