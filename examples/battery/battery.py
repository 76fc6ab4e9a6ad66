"""A 4 MWh battery that buys or sells 1 MWh an hour. An episode is one day of prices from a CSV file."""

from typing import Any

import gymnasium as gym
import numpy as np

SELL, HOLD, BUY = range(3)
CAPACITY = 4


class Battery(gym.Env):
    observation_space = gym.spaces.Box(
        -np.inf, np.inf, (4,)
    )  # hour, charge, price, and the day's mean so far
    action_space = gym.spaces.Discrete(3)

    def __init__(self, csv: str, years: list[int], wear: float = 2.0) -> None:
        """`wear` is the cost of each MWh that goes in or out."""
        year, price = np.loadtxt(csv, delimiter=",", skiprows=1, unpack=True)
        self.days, self.wear = price[np.isin(year, years)].reshape(-1, 24), wear

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.prices, self.hour, self.charge = self.np_random.choice(self.days), 0, 0
        return self.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        bought = min(max(self.charge + action - HOLD, 0), CAPACITY) - self.charge
        profit = -bought * self.prices[self.hour] - abs(bought) * self.wear
        self.hour, self.charge = self.hour + 1, self.charge + bought
        return self.observe(), profit, self.hour == 24, False, {"cycles": abs(bought) / (2 * CAPACITY)}

    def observe(self) -> np.ndarray:
        known = self.prices[: self.hour + 1]
        return np.array([self.hour, self.charge, known[-1], known.mean()], np.float32)
