"""Each copy's episode so far, kept until Monte Carlo can learn from its returns."""

from itertools import accumulate

import numpy as np

from rlcli.spaces import Transition
from rlcli.state import State, Stateful


class Episodes(Stateful):
    def __init__(self, copies: int, observation_width: int) -> None:
        self._width = observation_width
        self._rows = [bytearray() for _ in range(copies)]  # each step's observation, then its action
        self._rewards: list[list[float]] = [[] for _ in range(copies)]

    def add(self, step: Transition) -> None:
        for copy, reward in enumerate(step.rewards.tolist()):
            self._rows[copy] += step.observations[copy].tobytes() + step.actions[copy].tobytes()
            self._rewards[copy].append(reward)

    def has_steps(self, copy: int) -> bool:
        return bool(self._rewards[copy])

    def pop(self, copy: int, gamma: float, tail: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The episode's observations, actions and returns, where `tail` is the value of what would follow."""
        rows, rewards = np.frombuffer(self._rows[copy], np.float32), self._rewards[copy]
        self._rows[copy], self._rewards[copy] = bytearray(), []
        returns = list(
            accumulate(reversed(rewards), lambda later, reward: reward + gamma * later, initial=tail)
        )
        rows = rows.reshape(len(rewards), -1)
        return rows[:, : self._width].copy(), rows[:, self._width :].copy(), np.array(returns[:0:-1])

    def state(self) -> State:
        return {
            "rows": [np.array(rows, np.uint8) for rows in self._rows],
            "rewards": list(map(np.array, self._rewards)),
        }

    def restore(self, state: State) -> None:
        self._rows = [bytearray(np.asarray(rows).tobytes()) for rows in state["rows"]]
        self._rewards = [np.asarray(rewards).tolist() for rewards in state["rewards"]]
