"""A feature map of your own, for linear-vfa: random Fourier features (Rahimi and Recht, 2007)."""

import numpy as np
from pydantic import Field

import rlcli


class RandomFeatures:
    class Settings(rlcli.Settings):
        """The config's `agent.features.kwargs`."""

        count: int = Field(200, ge=1)
        frequency: float = Field(6.0, gt=0)

    def __init__(self, settings: Settings, low: np.ndarray, high: np.ndarray) -> None:
        rng = np.random.default_rng(0)  # fixed, since the map is built again when a checkpoint is loaded
        self.directions = (
            rng.normal(0, settings.frequency, (len(low), settings.count)) / (high - low)[:, None]
        )
        self.phases = rng.uniform(0, 2 * np.pi, settings.count)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """From [points, dimensions] to [points, features]."""
        return np.cos(points @ self.directions + self.phases)
