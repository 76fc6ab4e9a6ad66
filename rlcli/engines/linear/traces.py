"""Eligibility traces, kept only where they are not zero, so that no step visits the whole table."""

import numpy as np

from rlcli.compiling import kernel
from rlcli.engines.linear.function import Encoded, LinearFunction
from rlcli.state import State, Stateful, require_memory

# For each copy: how many features are live; which they are; z and x at those; and v_old.
Live = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_NEGLIGIBLE = 1e-6  # of a typical feature's size


class Traces(Stateful):
    def __init__(self, function: LinearFunction, copies: int, lasting: bool) -> None:
        """A trace that is not `lasting` is forgotten at every step."""
        self._stride = function.stride
        self._faded = _NEGLIGIBLE * function.feature_size if lasting else np.inf
        room = len(function.weights) if lasting else function.features.active
        require_memory(20 * copies * room, "The eligibility traces", "Use fewer features or environments.")
        self.counts, self.features = np.zeros(copies, np.int64), np.zeros((copies, room), np.uint32)
        self.z, self.x, self.old = np.zeros((copies, room)), np.zeros((copies, room)), np.zeros(copies)
        self._live = self.counts, self.features, self.z, self.x, self.old
        self._places = np.zeros(len(function.weights), np.uint32)

    def visit(self, here: Encoded, actions: np.ndarray) -> Live:
        """Drop the features whose traces have faded, and bring those of x(S, A) to life."""
        _visit(self._live, self._places, self._faded, here.indices, here.values, actions, self._stride)
        return self._live

    def clear(self, copies: list[int]) -> None:
        for copy in copies:
            self.counts[copy] = self.old[copy] = 0

    def state(self) -> State:
        return {
            "live": [features[:count] for features, count in zip(self.features, self.counts, strict=True)],
            "z": [z[:count] for z, count in zip(self.z, self.counts, strict=True)],
            "old": self.old,
        }

    def restore(self, state: State) -> None:
        for copy, (features, z) in enumerate(zip(state["live"], state["z"], strict=True)):
            self.counts[copy] = count = features.shape[0]
            self.features[copy, :count], self.z[copy, :count] = features, z
        self.old[:] = state["old"]


@kernel
def _visit(
    live: Live,
    places: np.ndarray,
    faded: float,
    indices: np.ndarray,
    values: np.ndarray,
    actions: np.ndarray,
    stride: int,
) -> None:
    """`places` says where each feature is in the list at hand. An entry that does not match is stale."""
    counts, all_features, all_z, all_x, _ = live
    rows = len(indices) // len(counts)
    for i in range(len(counts)):
        features, z, x, count = all_features[i], all_z[i], all_x[i], np.uint32(0)
        for k in range(counts[i]):
            feature, trace = features[k], z[k]
            features[count], z[count], x[k], places[feature] = feature, trace, 0.0, count
            count += np.uint32(abs(trace) > faded)
        action = int(actions[i, 0]) if stride or rows > 1 else 0
        row = i * rows + action % rows
        for k in range(indices.shape[1]):
            feature = indices[row, k] + action * stride
            place = places[feature]
            if place >= count or features[place] != feature:
                place = places[feature] = count
                features[place], z[place], x[place] = feature, 0.0, 0.0
                count += np.uint32(1)
            x[place] += values[row, k]
        counts[i] = count
