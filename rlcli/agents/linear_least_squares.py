"""Least-squares TD: solve A w = b for the weights at which TD(lambda) comes to rest (Boyan, 2002).

z = gamma lambda z + x        A = sum z (x - gamma x')^T        b = sum z r

LSPI (Lagoudakis and Parr, 2003) solves so for the greedy policy, with z = x, until that policy settles.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from rlcli.agents.base import Agent
from rlcli.agents.linear_vfa import StoringMethod
from rlcli.agents.shared import greedy
from rlcli.engines.linear.function import value_of
from rlcli.experience.episodes import RecentSteps, Steps
from rlcli.experience.replay import Batch, Replay
from rlcli.spaces import Transition
from rlcli.state import require_memory

Array = np.ndarray
Matrix = Any  # a row for each step and a column for each weight, dense or sparse

_MORE_DATA = 0.2  # LSPI waits for this share of new steps, so its time grows only as the run does
_WARM_INTERVALS = 5
_OUTLIER = 100  # times every other reward
_AT_ONCE = 2**19  # features held in memory together
_MOST_QUICK_WEIGHTS = 5000  # a solution's time grows as the cube of the weights, and its memory as the square
_FIX = "Lower agent.features.tilings and agent.features.tiles, or use agent.features=rbf or polynomial."


def terms(z: Matrix, x: Matrix, next_x: Matrix, rewards: Array, discounts: Array) -> tuple[Matrix, Array]:
    """What these steps add to A and b. A discount is gamma, or 0 at a termination."""
    a = z.T @ (x - next_x * discounts[:, None])
    b = z.T @ rewards
    return a, b


def solution(a: Array, b: Array, ridge: float) -> Array:
    """The w of (A + ridge) w = b. It is 0 for a feature that was never active."""
    met, w = a.any(axis=1), np.zeros(len(b))
    w[met] = np.linalg.solve(a[np.ix_(met, met)] + ridge * np.eye(met.sum()), b[met])
    return w


def traces_of(z: Array, x: Array, decays: Array) -> Array:
    """The trace at each step, from `z` before the first. A decay is gamma lambda, or 0 at a start."""
    return np.array([z := decay[:, None] * z + features for features, decay in zip(x, decays, strict=True)])


def possible_values(rewards: Array, gamma: float) -> tuple[float, float]:
    """The least and the most that these rewards could add up to."""
    horizon = 1 / max(1 - gamma, 1e-12)
    return horizon * min(rewards.min(), 0), horizon * max(rewards.max(), 0)


def without_lone_outlier(rewards: Array) -> Array:
    """One glitch would outweigh all other steps while it is stored. A prize counts once it recurs."""
    second_largest = np.sort(abs(rewards))[-2:][0]
    limit = _OUTLIER * second_largest or np.inf
    return rewards.clip(-limit, limit)


class LeastSquares(StoringMethod):
    """Stores every step, and solves at intervals and at the end of the run."""

    learning_parts = (*StoringMethod.learning_parts, "warming_up")
    warming_up = False

    def prepare(self) -> None:
        super().prepare()
        size = len(self.function.weights)
        what = f"Least squares over {size:,} weights"
        require_memory(32 * size**2, what, _FIX)
        self.caution = f"{what} will be very slow. {_FIX}" if size > _MOST_QUICK_WEIGHTS else ""
        self.a, self.b = np.zeros((size, size)), np.zeros(size)
        self._horizon = self.settings.horizon

    def update(self) -> None:
        if (self._is_due() and not self._would_forget()) or self.steps >= self._horizon.steps:
            self.solve()

    def _would_forget(self) -> bool:
        """A solution replaces the weights, so those of a warm start are kept until enough is stored."""
        return self.warming_up and self.steps < _WARM_INTERVALS * self.settings.solve_every

    def start_from(self, source: Agent) -> None:
        super().start_from(source)
        self.warming_up = True

    @abstractmethod
    def solve(self) -> None:
        """Set the weights from all that is stored."""

    def _usual_ridge(self) -> float:
        return 1e-4

    def _is_due(self) -> bool:
        return self.times_due(self.settings.solve_every) > 0

    def _features(self, steps: Steps) -> tuple[Matrix, Matrix]:
        """x(S, A) and x(S', A')."""
        matrix = self.function.matrix
        return matrix(steps.observations, steps.actions), matrix(steps.next_observations, steps.next_actions)

    def _set_weights(self) -> None:
        ridge = (self.settings.ridge or self._usual_ridge()) * self.function.feature_size**2
        self.function.weights[:] = solution(self.a, self.b, ridge)
        self.updates += 1


class LSTD(LeastSquares):
    learning_parts = (*LeastSquares.learning_parts, "a", "b", "z", "recent")

    def prepare(self) -> None:
        super().prepare()
        copies, size = self.context.num_envs, len(self.b)
        self.z = np.zeros((copies, size))
        self.recent = RecentSteps(self.context.spaces, copies, max(1, min(256 // copies, _AT_ONCE // size)))

    def store(self, step: Transition) -> None:
        if self.recent.add(step, self.next_actions):
            self._add_recent_steps()

    def solve(self) -> None:
        self._add_recent_steps()
        self._set_weights()

    def _add_recent_steps(self) -> None:
        if not self.recent.count:
            return
        gamma, trace_lambda = self.settings.gamma, self.settings.trace_lambda
        steps, ended = self.recent.pop(gamma)
        x, next_x = self._features(steps)
        decays = gamma * trace_lambda * ~np.vstack([np.zeros_like(ended[0]), ended[:-1]])
        dense = x if isinstance(x, Array) else x.toarray()
        z = traces_of(self.z, dense.reshape(*ended.shape, -1), decays)
        self.z[:] = z[-1] * ~ended[-1, :, None] * (abs(z[-1]) > 1e-30)  # denormal numbers are slow
        a, b = terms(z.reshape(dense.shape), x, next_x, steps.rewards, steps.discounts)
        self.a += a
        self.b += b

    def abandon_episodes(self, copies: list[int], observations: Array) -> None:
        super().abandon_episodes(copies, observations)
        self._add_recent_steps()
        self.z[copies] = 0


class LSPI(LeastSquares):
    learning_parts = (*LeastSquares.learning_parts, "replay", "solved_at")

    def prepare(self) -> None:
        super().prepare()
        settings, context = self.settings, self.context
        rng = context.generator("replay")
        self.replay = Replay(context.spaces, context.num_envs, settings.buffer_size, 1, settings.gamma, rng)
        self.solved_at = 0

    def store(self, step: Transition) -> None:
        self.replay.add(step, step.rewards)

    def solve(self) -> None:
        """Policy iteration. After the first pass, only the steps whose terms change are counted again."""
        stored = self.replay.take(0, self.replay.used)
        stored = stored._replace(returns=without_lone_outlier(stored.returns))
        self.a[:], self.b[:], self.solved_at = 0, 0, self.steps
        steps = self._under_greedy_policy(stored)
        self._count(steps, +1)
        self._set_weights()
        for _ in range(self.settings.iterations - 1):
            before, steps = steps, self._under_greedy_policy(stored)
            changed = steps.unlike(before)
            if not changed.any():
                break
            self._count(before.at(changed), -1)
            self._count(steps.at(changed), +1)
            self._set_weights()

    def _under_greedy_policy(self, stored: Batch) -> Steps:
        """The stored steps, each followed by its best action.

        Features can promise more than any rewards could give, and the iteration then chases that promise.
        Such a step ends with the nearest possible value instead.
        """
        next_q = np.vstack(
            [
                self.function.encode(stored.next_observations[part]).outputs
                for part in self._parts(stored.returns)
            ]
        )
        best = greedy.choose(next_q, stored.next_masks, 0.0, None)
        next_v = value_of(next_q, best)
        nearest = next_v.clip(*possible_values(stored.returns, self.settings.gamma))
        impossible = nearest != next_v
        rewards = stored.returns + stored.discounts * nearest * impossible
        discounts = stored.discounts * ~impossible
        return Steps(stored.observations, stored.actions, rewards, discounts, stored.next_observations, best)

    def _count(self, steps: Steps, sign: int) -> None:
        for part in map(steps.at, self._parts(steps.rewards)):
            x, next_x = self._features(part)
            a, b = terms(x, x, next_x, part.rewards, part.discounts)
            self.a += sign * a
            self.b += sign * b

    def _parts(self, rows: Array) -> list[slice]:
        length = max(256, _AT_ONCE // (self.function.features.active * self.function.outputs))
        return [slice(start, start + length) for start in range(0, len(rows), length)]

    def _usual_ridge(self) -> float:
        """Enough to hold values near 0 where there is little data, if the features can tell where that is."""
        return 0.01 if self.function.kind in ("raw", "polynomial", "one-hot") else 1.0

    def _is_due(self) -> bool:
        reread = min(self.solved_at, self.settings.buffer_size)
        return super()._is_due() and self.steps - self.solved_at >= _MORE_DATA * reread

    def abandon_episodes(self, copies: list[int], observations: Array) -> None:
        super().abandon_episodes(copies, observations)
        self.replay.abandon_episodes(copies)
