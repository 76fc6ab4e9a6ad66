"""A normal distribution squashed between -1 and 1, and the noise that drives it: a = tanh(mean + std e).

A network's outputs are the means, then the logarithms of the spreads.
"""

import math
from statistics import NormalDist

import numpy as np

from rlcli.compiling import rule

LEAST_LOG_STD, MOST_LOG_STD = np.float32(-20), np.float32(2)
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@rule
def sample(outputs: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The action for the draws e, and log p(a|s)."""
    mean, log_std = outputs[:, : noise.shape[1]], outputs[:, noise.shape[1] :]
    log_std = np.minimum(np.maximum(log_std, LEAST_LOG_STD), MOST_LOG_STD)
    unbounded = mean + np.exp(log_std) * noise
    action = np.tanh(unbounded)
    log_normal = -noise * noise / 2 - log_std - _LOG_ROOT_TWO_PI
    log_slope = 2 * (np.log(np.float32(1) + np.abs(action)) - np.abs(unbounded))  # log(1 - a^2), but finite
    return action, (log_normal - log_slope).sum(1)


def normal_entropy(std: float) -> float:
    return 0.5 + _LOG_ROOT_TWO_PI + math.log(std)


def even_draws(count: int, width: int) -> np.ndarray:
    """Fixed draws for taking a mean: each column holds a standard normal's quantiles in its own order."""
    quantiles = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)], np.float32)
    columns = np.tile(quantiles[:, None] / quantiles.std(), width)
    return np.random.default_rng(0).permuted(columns, axis=0)
