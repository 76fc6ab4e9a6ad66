"""Whether a task has hidden state: do earlier observations foretell what the present one cannot?"""

from typing import NamedTuple

import numpy as np

from rlcli.engines.inputs import Inputs
from rlcli.evaluation.playing import RandomActor
from rlcli.spaces import Spaces

_LAGS = 4  # the latest observations that are tried, besides an episode's first
_LEAST_EPISODES, _LEAST_STEPS = 8, 300
_RIDGE = 1e-4
_UNEXPLAINED = 0.2  # of a target's variance, at least, by the present alone
_WITH_HISTORY = 0.2  # of that, at most, once the past is known


class _Episode(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


class Recorder(RandomActor):
    """Acts at random, and keeps its episodes."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__(spaces)
        self.episodes: list[_Episode] = []

    def can_judge(self, episodes: int, steps: float) -> bool:
        """Whether that much play is enough, and the spaces are small enough, for a quadratic fit."""
        layout, actions = self.spaces.observations, self.spaces.actions
        seen = layout.bytes + layout.reals + int(layout.classes.sum())
        done = 1 + actions.count + actions.amounts
        features = (seen + done) ** 2 / 2 + (_LAGS + 1) * seen * done
        return not layout.images and episodes >= _LEAST_EPISODES and steps >= max(_LEAST_STEPS, 3 * features)

    def begin_episode(self) -> None:
        self._steps: list[tuple[np.ndarray, np.ndarray]] = []

    def act(self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = super().act(observations, masks, rng)
        self._steps.append((observations.copy(), actions))
        return actions

    def end_episode(self, rewards: list[float], terminated: bool) -> None:
        observations, actions = map(np.concatenate, zip(*self._steps, strict=True))
        self.episodes.append(_Episode(observations, actions, np.array(rewards)))

    def foretold_by_history(self) -> str | None:
        """What is: "reward", "next observation", or None. Half of the episodes are fitted, and half judge."""
        lengths = np.array([len(episode.rewards) for episode in self.episodes])
        observations, actions, rewards = map(np.concatenate, zip(*self.episodes, strict=True))
        seen = Inputs(self.spaces.observations, normalize=True)(observations, learn=True).astype(float)
        done, step = self._action_features(actions), np.arange(len(seen))
        episode = np.repeat(np.arange(len(lengths)), lengths)
        first = (np.cumsum(lengths) - lengths)[episode]

        now = np.hstack([done, seen])
        present = _products(now, now)[:, np.triu(np.ones((now.shape[1],) * 2, bool)).ravel()]
        earlier = np.hstack(
            [seen[first], *(seen[np.maximum(step - lag, first)] for lag in range(1, _LAGS + 1))]
        )
        history = np.hstack([present, _products(done, earlier), done[step - 1] * (step > first)[:, None]])
        for name, targets, rows in (
            ("reward", rewards[:, None], step),
            ("next observation", np.diff(seen, axis=0), np.flatnonzero(np.diff(episode) == 0)),
        ):
            fitted, judged = rows[episode[rows] % 2 == 0], rows[episode[rows] % 2 == 1]
            if min(len(fitted), len(judged)) < _LEAST_STEPS / 4:
                continue
            without, with_history = (_error(x, targets, fitted, judged) for x in (present, history))
            spread = targets[judged].var(axis=0)
            varies = spread > 1e-12 * np.square(targets[judged]).mean(axis=0)
            is_open = varies & (without > _UNEXPLAINED * spread)
            if (is_open & (with_history < _WITH_HISTORY * np.minimum(without, spread))).any():
                return name
        return None

    def _action_features(self, rows: np.ndarray) -> np.ndarray:
        """A constant, each choice one-hot, and the amounts."""
        actions = self.spaces.actions
        chosen = np.zeros((len(rows), actions.count))
        np.put_along_axis(chosen, actions.places(rows), 1, axis=1)
        return np.hstack([np.ones((len(rows), 1)), chosen, rows[:, len(actions.choices) :]])


def _products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(one[:, :, None] * other[:, None, :]).reshape(len(one), -1)


def _error(features: np.ndarray, targets: np.ndarray, fitted: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Each target's mean squared error on the `judged` rows, by ridge regression on the `fitted` ones."""
    x, centre = features[fitted], targets[fitted].mean(axis=0)
    weights = np.linalg.solve(
        x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ (targets[fitted] - centre)
    )
    return np.asarray(np.square(features[judged] @ weights + centre - targets[judged]).mean(axis=0))
