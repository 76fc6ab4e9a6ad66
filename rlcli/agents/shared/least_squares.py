"""Least-squares TD: solve A w = b for the point that TD(lambda) converges to (Boyan, 2002).

A = sum z (x - gamma x')^T,    b = sum z r,    z = gamma lambda z + x
"""

import numpy as np

from rlcli.compiling import kernel
from rlcli.engines.linear.function import Encoded, LinearFunction
from rlcli.state import Stateful, require_memory

_MOST_QUICK_WEIGHTS = 5000  # a solution's time grows as the cube of the weights, and its memory as the square
_FIX = "Lower agent.features.tilings and agent.features.tiles, or use agent.features=rbf or polynomial."


class LeastSquares(Stateful):
    saved = ("a", "b", "z")

    def __init__(
        self, function: LinearFunction, copies: int, gamma: float, trace_lambda: float, ridge: float
    ) -> None:
        size = len(function.weights)
        what = f"Least squares over {size:,} weights"
        require_memory(24 * size**2, what, _FIX)
        self.caution = f"{what} will be very slow. {_FIX}" if size > _MOST_QUICK_WEIGHTS else ""
        self.a, self.b, self.z = np.zeros((size, size)), np.zeros(size), np.zeros((copies, size))
        self._function, self._gamma, self._decay, self._ridge = function, gamma, gamma * trace_lambda, ridge

    def add(
        self,
        here: Encoded,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        there: Encoded,
        next_actions: np.ndarray,
    ) -> None:
        """A transition from each copy or, with no trace, any number of transitions."""
        _accumulate(
            self.a, self.b, self.z, self._function.stride, here.indices, here.values, actions, rewards,
            terminated, there.indices, there.values, next_actions, self._gamma, self._decay,
        )  # fmt: skip

    def clear(self, copy: int) -> None:
        self.z[copy] = 0

    def forget(self) -> None:
        self.a[:] = self.b[:] = 0

    def solve(self) -> np.ndarray:
        ridge = self._ridge * self._function.feature_size**2
        return np.linalg.solve(self.a + ridge * np.eye(len(self.b)), self.b)


@kernel
def _accumulate(
    a: np.ndarray,
    b: np.ndarray,
    traces: np.ndarray,
    stride: int,
    indices: np.ndarray,
    features: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    next_indices: np.ndarray,
    next_features: np.ndarray,
    next_actions: np.ndarray,
    gamma: float,
    decay: float,
) -> None:
    rows, active = len(indices) // len(rewards), indices.shape[1]
    for i in range(len(rewards)):
        taken, following = (int(actions[i, 0]), int(next_actions[i, 0])) if stride or rows > 1 else (0, 0)
        here, there = i * rows + taken % rows, i * rows + following % rows
        discount, z = 0.0 if terminated[i] else gamma, traces[i % len(traces)]
        for k in range(active):
            z[indices[here, k] + taken * stride] += features[here, k]
        for n in range(len(z) if decay else active):  # with no trace, z is just x
            f = n if decay else indices[here, n] + taken * stride
            if z[f] != 0:
                b[f] += z[f] * rewards[i]
                for k in range(active):
                    a[f, indices[here, k] + taken * stride] += z[f] * features[here, k]
                    a[f, next_indices[there, k] + following * stride] -= (
                        z[f] * discount * next_features[there, k]
                    )
                z[f] = decay * z[f] if abs(z[f]) > 1e-30 else 0.0
