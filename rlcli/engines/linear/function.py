"""A linear value function, x(S).w, in any of its three shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rlcli.compiling import kernel
from rlcli.config.schema import FeatureSettings
from rlcli.engines.linear.columns import Columns
from rlcli.engines.linear.features import Basis, Custom, FeatureMap, Grid, Raw, choose_features, make_grid
from rlcli.spaces import Observations
from rlcli.state import State, Stateful, require_memory, scatter

Shape = Literal["state", "state-action", "all-actions"]

# What was chosen or measured to make the features.
_DESIGN = ("kind", "tiles", "order", "width", "bounds", "scaling")


@dataclass(frozen=True, slots=True)
class Encoded:
    """The active features of a batch of states, and their values under the weights at encoding.

    Output a of state i uses row `i * rows + a % rows` of `indices` and `values`, where `rows` is the
    function's `rows_per_state`, and adds `a * stride` to each index.
    """

    indices: np.ndarray
    values: np.ndarray
    outputs: np.ndarray


class LinearFunction(Stateful):
    saved = (*_DESIGN, "mean_square_norm", "feature_size", "weights")

    def __init__(
        self,
        settings: FeatureSettings,
        layout: Observations,
        shape: Shape,
        actions: int,
        sample: Callable[[], np.ndarray] | None,
        few: bool = False,
    ) -> None:
        """`sample` gives observations to measure. Without it a checkpoint must supply the measurements.

        `few` asks for the few features that suit least squares.
        """
        self.settings, self.shape = settings, shape
        self.outputs = 1 if shape == "state" else actions
        self.rows_per_state = actions if shape == "state-action" else 1
        self.columns = columns = Columns(layout)
        self.kind, self.tiles, self.order = choose_features(settings, columns.levels(columns.declared), few)
        self.width = 1.0 if few else 0.5  # of a Gaussian, in spacings: gradient steps need them distinct
        seen = sample() if sample else None
        self.bounds = columns.bounds(settings, seen, is_table=self.kind == "one-hot")
        self.scaling = columns.scaling(self.bounds, settings.bias)
        self._build()
        self.mean_square_norm = 1.0
        if seen is not None:
            seen = seen[:: max(1, len(seen) * self.features.active * self.rows_per_state // 10**6)]
            self.mean_square_norm = float(np.square(self.encode(seen).values).sum(1).mean()) or 1.0
        self.feature_size = (self.mean_square_norm / self.features.active) ** 0.5

    def _build(self) -> None:
        """The features, and weights of 0."""
        settings, kind, has_action = self.settings, self.kind, self.shape == "state-action"
        bounds, levels, scaling = self.bounds, self.columns.levels(self.bounds), self.scaling
        origin, classes = self.columns.origin, self.columns.classes
        if has_action:  # it is one more dimension
            bounds, levels = np.column_stack([bounds, [0, self.outputs - 1]]), np.append(levels, self.outputs)
            origin, classes = np.append(origin, 0), np.append(classes, 0)
            scaling = np.column_stack([scaling, [0, 1]])
        spread = np.array([bounds[0], np.where(bounds[1] > bounds[0], bounds[1], bounds[0] + 1)])
        self.features: FeatureMap
        if settings.is_custom:
            self.features = Custom(settings, spread, origin)
        elif kind == "raw":
            self.features = Raw(scaling, classes, settings.bias)
        elif kind in Basis.KINDS:
            self.features = Basis(kind, spread, self.order, self.tiles, self.width)
        else:
            self.features = make_grid(settings, kind, bounds, levels, self.tiles, has_action)
        self.stride = self.features.size if self.shape == "all-actions" else 0
        size = self.features.size * (self.outputs if self.stride else 1)
        require_memory(8 * size, f"A table of {size:,} weights", "Use fewer features.")
        self.weights = np.zeros(size)

    def restore(self, state: State) -> None:
        scatter(self, _DESIGN, state)
        self._build()
        super().restore(state)

    def buffers(self, states: int) -> Encoded:
        return Encoded(*self.features.buffers(states * self.rows_per_state), np.zeros((states, self.outputs)))

    def encode(self, observations: np.ndarray, into: Encoded | None = None) -> Encoded:
        encoded = self.buffers(len(observations)) if into is None else into
        points = self.columns.of(observations)
        if self.shape == "state-action":
            actions = np.tile(np.arange(self.outputs, dtype=np.float32), len(points))
            points = np.column_stack([points.repeat(self.outputs, axis=0), actions])
        self.features.encode(points, encoded.indices, encoded.values)
        _dot(self.weights, encoded.indices, encoded.values, self.stride, encoded.outputs)
        return encoded

    def taken(self, encoded: Encoded, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x(S, A) for each state: which weights it touches, and its values there."""
        if self.outputs == 1:
            return encoded.indices, encoded.values
        chosen = actions.astype(np.int64)
        if self.stride:
            return encoded.indices + chosen * self.stride, encoded.values
        rows = np.arange(0, len(encoded.indices), self.outputs) + chosen[:, 0]
        return encoded.indices[rows], encoded.values[rows]

    def matrix(self, observations: np.ndarray, actions: np.ndarray) -> Any:
        """x(S, A) as a matrix with a column for each weight. It is sparse if the features are."""
        active, x = self.taken(self.encode(observations), actions)
        shape = len(x), len(self.weights)
        if isinstance(self.features, Grid):
            from scipy.sparse import csr_array

            return csr_array((x.flatten(), active.flatten(), np.arange(0, x.size + 1, x.shape[1])), shape)
        blocks = np.zeros(shape).reshape(len(x), -1, x.shape[1])  # one, or one for each action
        blocks[np.arange(len(x)), active[:, 0] // x.shape[1]] = x
        return blocks.reshape(shape)


def value_of(outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Each state's output for its action, or its only one."""
    return outputs[np.arange(len(outputs)), actions[:, 0].astype(int) if outputs.shape[1] > 1 else 0]


@kernel
def _dot(
    weights: np.ndarray, indices: np.ndarray, values: np.ndarray, stride: int, outputs: np.ndarray
) -> None:
    rows = len(indices) // len(outputs)
    for i in range(len(outputs)):
        for a in range(outputs.shape[1]):
            row, total = i * rows + a % rows, 0.0
            for k in range(indices.shape[1]):
                total += weights[indices[row, k] + a * stride] * values[row, k]
            outputs[i, a] = total
