"""An environment of your own: walk to the far corner of a room, around a wall."""

from typing import Any

import gymnasium as gym
import numpy as np

MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # left, down, right, up


class GridWorld(gym.Env):
    """Each step costs 1. The keyword arguments are the config's `env.kwargs`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, size: int = 5, slip: float = 0.1, render_mode: str | None = None) -> None:
        self.size, self.slip, self.render_mode = size, slip, render_mode
        self.observation_space = gym.spaces.Discrete(size * size)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self.wall = {(row, size // 2) for row in range(1, size)}
        self.goal = (size - 1, size - 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)  # draw only from self.np_random, and a resumed run is exact
        self.place = (int(self.np_random.integers(self.size)), 0)
        return self._observation(), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        if self.np_random.random() < self.slip:
            action = int(self.np_random.integers(len(MOVES)))
        row, column = np.clip(np.add(self.place, MOVES[action]), 0, self.size - 1).tolist()
        if (row, column) not in self.wall:
            self.place = (row, column)
        return self._observation(), -1.0, self.place == self.goal, False, {}

    def _observation(self) -> int:
        return self.place[0] * self.size + self.place[1]

    def render(self) -> Any:
        picture = np.full((self.size, self.size, 3), 240, np.uint8)
        for cell in self.wall:
            picture[cell] = 60
        picture[self.goal], picture[self.place] = (0, 158, 115), (213, 94, 0)
        return picture
