"""A linear value function, x(S).w, in any of its three shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlcli.compiling import kernel
from rlcli.config.schema import FeatureSettings
from rlcli.engines.inputs import Inputs
from rlcli.engines.linear.features import choose_kind, make_features
from rlcli.errors import InputError
from rlcli.spaces import UNBOUNDED, Observations
from rlcli.state import State, Stateful, require_memory

Shape = Literal["state", "state-action", "all-actions"]

_MARGIN = 0.25  # of the sampled range, added on each side of an estimated bound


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
    saved = ("bounds", "mean_square_norm", "feature_size", "weights")

    def __init__(
        self,
        settings: FeatureSettings,
        layout: Observations,
        shape: Shape,
        actions: int,
        sample: Callable[[], np.ndarray] | None,
        few: bool = False,
    ) -> None:
        """`sample` gives observations to measure. Without it a checkpoint must supply the measurements."""
        if layout.images:
            raise InputError(
                "linear-vfa cannot read images. Use dqn or ppo, or the FlattenObservation wrapper."
            )
        self.settings, self.shape = settings, shape
        self.outputs = 1 if shape == "state" else actions
        self.rows_per_state = actions if shape == "state-action" else 1
        levels = np.where(layout.whole & (layout.high - layout.low < 2**24), layout.high - layout.low + 1, 0)
        self.kind = choose_kind(levels.astype(int), few) if settings.name == "auto" else settings.name
        self.inputs = Inputs(layout, normalize=False)
        self.points: Callable[[np.ndarray], np.ndarray] = (
            self.inputs if self.kind == "raw" else layout.columns
        )

        seen = sample() if sample else np.zeros((1, layout.width), np.float32)
        self.bounds = _bounds(settings, layout, layout.columns(seen))
        self._levels = np.where(levels > 0, self.bounds[1] - self.bounds[0] + 1, 0).astype(int)
        if self.kind == "raw":
            self._levels = np.zeros(self.inputs.size, int)
        self._build_features()
        self.stride = self.features.size if shape == "all-actions" else 0
        size = self.features.size * (actions if shape == "all-actions" else 1)
        require_memory(8 * size, f"A table of {size:,} weights", "Use fewer features.")
        self.weights = np.zeros(size)
        seen = seen[:: max(1, len(seen) * self.features.active * self.rows_per_state // 10**6)]
        measured = np.square(self.encode(seen).values).sum(1).mean() if sample else 1.0
        self.mean_square_norm = float(measured) or 1.0
        self.feature_size = (self.mean_square_norm / self.features.active) ** 0.5

    def _build_features(self) -> None:
        bounds, levels, has_action = self.bounds, self._levels, self.shape == "state-action"
        if has_action:
            bounds = np.column_stack([bounds, [0, self.outputs - 1]])
            levels = np.append(levels, self.outputs)
        if self.kind not in ("one-hot", "aggregation", "tiles"):  # these divide by the span
            bounds = np.array([bounds[0], np.where(bounds[1] > bounds[0], bounds[1], bounds[0] + 1)])
        self.features = make_features(self.settings, self.kind, bounds, levels, has_action)

    def restore(self, state: State) -> None:
        super().restore(state)
        self._build_features()

    def buffers(self, states: int) -> Encoded:
        return Encoded(*self.features.buffers(states * self.rows_per_state), np.zeros((states, self.outputs)))

    def encode(self, observations: np.ndarray, into: Encoded | None = None) -> Encoded:
        encoded = self.buffers(len(observations)) if into is None else into
        points = self.points(observations)
        if self.shape == "state-action":
            actions = np.tile(np.arange(self.outputs, dtype=np.float32), len(points))
            points = np.column_stack([points.repeat(self.outputs, axis=0), actions])
        self.features.encode(points, encoded.indices, encoded.values)
        _dot(self.weights, encoded.indices, encoded.values, self.stride, encoded.outputs)
        return encoded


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


def _bounds(settings: FeatureSettings, layout: Observations, seen: np.ndarray) -> np.ndarray:
    """Each dimension's bounds: from the config, else from the space, else from the sample."""
    least, most = seen.min(0).astype(float), seen.max(0).astype(float)
    margin = np.where(most > least, _MARGIN * (most - least), np.maximum(abs(most), 1))
    bounds = np.array([layout.low, layout.high])
    bounds = np.where(abs(bounds) < UNBOUNDED, bounds, [least - margin, most + margin])
    for side, key, given in zip(bounds, ("low", "high"), (settings.low, settings.high), strict=True):
        if given is not None and len(given) != len(side):
            raise InputError(
                f"agent.features.{key} has {len(given)} numbers, but an observation has {len(side)}."
            )
        for dimension, value in enumerate(given or ()):
            side[dimension] = side[dimension] if value is None else value
    if settings.low and settings.high:
        for low, high in zip(settings.low, settings.high, strict=True):
            if low is not None and high is not None and low >= high:
                raise InputError(
                    f"agent.features.low ({low:g}) must be below agent.features.high ({high:g})."
                )
    bounds[1] = np.where(
        (bounds[1] > bounds[0]) | (layout.whole & (bounds[1] == bounds[0])), bounds[1], bounds[0] + 1
    )
    return bounds
