"""Observation rows into a network's inputs: normalised numbers, one-hot categories, then images."""

import numpy as np

from rlcli.compiling import kernel
from rlcli.spaces import Observations
from rlcli.state import Stateful

LIMIT = 10.0  # standard deviations at which a normalised number is clipped
COUNT, MEAN, SQUARES, SCALE = range(4)  # the rows of `Inputs.moments`


class Inputs(Stateful):
    saved = ("moments",)

    def __init__(self, layout: Observations, normalize: bool) -> None:
        self.layout = layout
        self.normalize = normalize
        self.moments = np.zeros((4, layout.bytes + layout.reals))
        self.moments[SCALE] = 1
        self.size = layout.bytes + layout.reals + int(layout.classes.sum())
        self.width = self.size + layout.width - layout.image_start
        self._limit = LIMIT if normalize else np.inf
        self._unchanged = not layout.categories and not (normalize and self.size)

    def __call__(self, rows: np.ndarray, learn: bool = False) -> np.ndarray:
        """The inputs for `rows`, which join the running statistics first if `learn`."""
        if self.layout.bytes:
            rows = self.layout.columns(rows)
        if self._unchanged:
            return rows
        inputs = np.empty((len(rows), self.width), np.float32)
        _prepare(rows, self.moments, self.layout.classes, learn and self.normalize, self._limit, inputs)
        return inputs


@kernel
def _prepare(
    rows: np.ndarray, moments: np.ndarray, classes: np.ndarray, learn: bool, limit: float, inputs: np.ndarray
) -> None:
    count, mean, squares, scale = moments[COUNT], moments[MEAN], moments[SQUARES], moments[SCALE]
    numbers = len(mean)
    if learn:  # Welford's method. No epsilon, so that it works at every scale.
        for i in range(len(rows)):
            for j in range(numbers):
                count[j] += 1
                surprise = rows[i, j] - mean[j]
                mean[j] += surprise / count[j]
                squares[j] += surprise * (rows[i, j] - mean[j])
        for j in range(numbers):
            scale[j] = np.sqrt(count[j] / squares[j]) if squares[j] > 0 else 1.0
    for i in range(len(rows)):
        row, out = rows[i], inputs[i]
        for j in range(numbers):
            value = (row[j] - mean[j]) * scale[j]
            value = limit if value > limit else value
            out[j] = -limit if value < -limit else value
        out = out[numbers:]
        for j in range(len(classes)):
            for k in range(classes[j]):
                out[k] = 0
            out[int(row[numbers + j])] = 1
            out = out[classes[j] :]
        images = row[numbers + len(classes) :]
        for j in range(len(images)):
            out[j] = images[j]
