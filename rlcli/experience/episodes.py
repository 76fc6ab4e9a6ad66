"""Steps kept in order until a linear method can learn from them."""

from typing import NamedTuple, Self

import numpy as np

from rlcli.spaces import Spaces, Transition
from rlcli.state import State, Stateful


class Steps(NamedTuple):
    """S, A, r, the discount, S' and A', with a row for each step."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_observations: np.ndarray
    next_actions: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Steps":
        return Steps(*(column[rows] for column in self))

    def unlike(self, other: Self) -> np.ndarray:
        """Which rows go on differently from the same S and A."""
        differ = (self.rewards != other.rewards) | (self.discounts != other.discounts)
        return np.asarray(differ | (self.next_actions != other.next_actions).any(axis=1))


class RecentSteps(Stateful):
    """Up to `length` steps of every copy."""

    def __init__(self, spaces: Spaces, copies: int, length: int) -> None:
        self.count = 0
        states = np.zeros((2, length, copies, spaces.observations.width), np.float32)
        actions = np.zeros((2, length, copies, spaces.actions.width), np.float32)
        flags = np.zeros((2, length, copies), bool)
        self._columns: list[np.ndarray] = [*states, *actions, np.zeros((length, copies)), *flags]

    def add(self, step: Transition, next_actions: np.ndarray) -> bool:
        """Returns whether there is no room for another."""
        states, flags = (step.observations, step.next_observations), (step.terminated, step.truncated)
        row = (*states, step.actions, next_actions, step.rewards, *flags)
        for column, part in zip(self._columns, row, strict=True):
            column[self.count] = part
        self.count += 1
        return self.count == len(column)

    def pop(self, gamma: float) -> tuple[Steps, np.ndarray]:
        """The steps in order of time, and whether each ended an episode, as [time, copy]."""
        here, there, actions, next_actions, rewards, terminated, truncated = (
            np.concatenate(column[: self.count]) for column in self._columns
        )
        ended, self.count = (terminated | truncated).reshape(self.count, -1), 0
        return Steps(here, actions, rewards, gamma * ~terminated, there, next_actions), ended

    def state(self) -> State:
        return {"count": self.count, "columns": [column[: self.count] for column in self._columns]}

    def restore(self, state: State) -> None:
        self.count = state["count"]
        for column, stored in zip(self._columns, state["columns"], strict=False):
            column[: self.count] = stored


class Episodes(Stateful):
    """Each copy's episode so far."""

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

    def pop(self, copy: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The episode's observations, actions and rewards."""
        rewards = np.array(self._rewards[copy])
        rows = np.frombuffer(self._rows[copy], np.float32).reshape(len(rewards), -1)
        self._rows[copy], self._rewards[copy] = bytearray(), []
        return rows[:, : self._width].copy(), rows[:, self._width :].copy(), rewards

    def state(self) -> State:
        return {
            "rows": [np.array(rows, np.uint8) for rows in self._rows],
            "rewards": list(map(np.array, self._rewards)),
        }

    def restore(self, state: State) -> None:
        self._rows = [bytearray(np.asarray(rows).tobytes()) for rows in state["rows"]]
        self._rewards = [np.asarray(rewards).tolist() for rewards in state["rewards"]]
