"""Small environments that no library was tuned for, with observations and rewards at any scale."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class ScaledEnv(gym.Env):
    """Scales a task's observations and rewards, and truncates it after `horizon` steps."""

    horizon: int
    state: tuple[float, ...]

    def __init__(self, obs_scale: float = 1.0, reward_scale: float = 1.0) -> None:
        self.obs_scale, self.reward_scale = obs_scale, reward_scale
        self.state, self.time = self.start(), 0
        # No bounds, so that the space does not give the scale away.
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.state),), np.float32)
        self.action_space = self.actions()

    def actions(self) -> gym.Space:
        raise NotImplementedError

    def start(self) -> tuple[float, ...]:
        raise NotImplementedError

    def advance(self, action: Any) -> tuple[float, bool]:
        """Update `state`; return the unscaled reward and whether the episode terminated."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.time = self.start(), 0
        return self._observe(), {}

    def step(self, action: Any) -> Step:
        reward, terminated = self.advance(action)
        self.time += 1
        return self._observe(), reward * self.reward_scale, terminated, self.time >= self.horizon, {}

    def _observe(self) -> np.ndarray:
        return np.array([value * self.obs_scale for value in self.state], np.float32)


class Docking(ScaledEnv):
    """Push a sliding puck to a target and hold it there. A dense cost: the distance."""

    horizon = 60

    def actions(self) -> gym.Space:
        return gym.spaces.Discrete(3)

    def start(self) -> tuple[float, ...]:
        return self.np_random.uniform(-1, 1), 0.0, self.np_random.uniform(-1, 1)

    def advance(self, action: Any) -> tuple[float, bool]:
        position, velocity, target = self.state
        velocity = 0.95 * velocity + 0.15 * (int(action) - 1)
        position = min(max(position + 0.1 * velocity, -2.0), 2.0)
        self.state = position, velocity, target
        return -abs(position - target), False


class Catcher(ScaledEnv):
    """Move a paddle under a ball that falls at a slant. One reward, at the end: +1 or -1."""

    horizon = 20

    def actions(self) -> gym.Space:
        return gym.spaces.Discrete(3)

    def start(self) -> tuple[float, ...]:
        return 0.0, self.np_random.uniform(-0.6, 0.6), self.np_random.uniform(-0.4, 0.4), 1.0

    def advance(self, action: Any) -> tuple[float, bool]:
        paddle, ball, drift, height = self.state
        paddle += 0.1 * (int(action) - 1)
        ball, height = ball + drift / 16, height - 1 / 16
        self.state = paddle, ball, drift, height
        if height > 0:
            return 0.0, False
        return (1.0 if abs(paddle - ball) < 0.2 else -1.0), True


class Thermostat(ScaledEnv):
    """Hold a room at a set point with a slow heater. Box actions; observations far from zero."""

    horizon = 80

    def actions(self) -> gym.Space:
        return gym.spaces.Box(0.0, 5.0, (1,), np.float32)

    def start(self) -> tuple[float, ...]:
        uniform = self.np_random.uniform
        return uniform(14, 26), 0.0, uniform(0, 14), uniform(17, 23)

    def advance(self, action: Any) -> tuple[float, bool]:
        room, heater, outside, wanted = self.state
        heater += 0.5 * (min(max(float(action[0]), 0.0), 5.0) - heater)
        room += 0.3 * heater + 0.05 * (outside - room) + 0.05 * self.np_random.standard_normal()
        self.state = room, heater, outside, wanted
        return -abs(room - wanted) / 5, False


class Inventory(ScaledEnv):
    """Order stock a day ahead of a random weekly demand. Noisy profits; costs come before income."""

    horizon = 56

    def actions(self) -> gym.Space:
        return gym.spaces.Discrete(5)

    def start(self) -> tuple[float, ...]:
        return float(self.np_random.integers(0, 40)), 0.0, 0.0, 1.0

    def advance(self, action: Any) -> tuple[float, bool]:
        stock, arriving, season, _ = self.state
        order = 10.0 * int(action)
        sold = min(stock, float(self.np_random.poisson(15 + 10 * season)))
        stock = min(stock - sold + arriving, 100.0)
        angle = 2 * math.pi * (self.time + 1) / 7
        self.state = stock, order, math.sin(angle), math.cos(angle)
        return 5 * sold - 2 * order - 0.4 * stock, False


def cartpole_without_velocities() -> gym.Env:
    """The positions alone, so that one observation is not the state."""
    env = gym.make("CartPole-v1")
    positions = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[::2], positions)
