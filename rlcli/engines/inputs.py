"""Observation rows into a network's inputs.

A row of inputs holds the pixels of the standardised images, then the normalised numbers, then the
categories one-hot, then the other images still packed. Those are boards of flags and true pictures.
"""

import numpy as np

from rlcli.compiling import kernel
from rlcli.spaces import Leaf, Observations
from rlcli.state import Stateful

LIMIT = 10.0  # standard deviations at which a normalised number is clipped
COUNT, MEAN, SQUARES, SCALE = range(4)  # the rows of `Inputs.moments`

UNSEEN = np.finfo(float).max  # finite, since a checkpoint's policy must be
_SETTLED = 1e9  # a count of rows, against which further ones weigh nothing
_CELL_SPREAD = 0.5  # that of a flag which is up half of the time, so that all boards reach a CNN at one size
_SAME_UNIT = 10.0  # a cell this many times quieter than its channel's loudest may well be in another unit


class Inputs(Stateful):
    saved = ("moments", "extremes")

    def __init__(self, layout: Observations, normalize: bool) -> None:
        self.layout = layout
        self.normalize = normalize
        self._standardized = [image for image in layout.images if image.standardized]
        self._packed = [image for image in layout.images if not image.standardized]
        # The leaves whose numbers have a column each in `moments` and `extremes`.
        self.measured = self._standardized + [x for x in layout.column_leaves if x.section != "category"]
        self.pixels = sum(image.size for image in self._standardized)
        self.moments = np.zeros((4, self.pixels + layout.bytes + layout.reals))
        self.moments[SCALE] = 1
        self.extremes = np.outer([UNSEEN, -UNSEEN], self.moments[SCALE])  # the least and the most seen
        self.size = layout.bytes + layout.reals + int(layout.classes.sum())
        self.width = self.pixels + self.size + sum(image.words for image in self._packed)
        self._limit = LIMIT if normalize else np.inf
        self._channels = _channels_of(self._standardized)
        self._only_packed = not (self.pixels or self.size)
        self._as_they_are = not (normalize or self.pixels or layout.bytes or layout.categories)

    def __call__(self, rows: np.ndarray, learn: bool = False) -> np.ndarray:
        """The inputs for `rows`, which join the running statistics first if `learn`."""
        if self._only_packed or self._as_they_are:
            if learn and self._as_they_are:
                _widen(rows, self.extremes)
            return rows
        if self.pixels:
            rows = self._unpacked(rows)
        elif self.layout.bytes:
            rows = self.layout.columns(rows)
        inputs, classes = np.empty((len(rows), self.width), np.float32), self.layout.classes
        if learn:
            _learn_and_prepare(
                rows, self.moments, self.extremes, self._channels, classes, self._limit, inputs
            )
        else:
            _prepare(rows, self.moments, classes, self._limit, inputs)
        return inputs

    def adapt(self, rows: np.ndarray) -> None:
        """To a sample of a new task. A trained network relies on the statistics, so they are fixed.

        Only the numbers that have left their range, or had none, are measured anew.
        """
        moments = self.moments
        if not (self.normalize and len(rows) and moments.size):
            return
        spread = np.sqrt(np.square(self(rows)[:, : moments.shape[1]]).mean(axis=0))
        still_fits = (spread < LIMIT / 2) & (moments[SQUARES] > 0)
        moments[[COUNT, SQUARES]] *= still_fits * _SETTLED / np.maximum(moments[COUNT], 1)
        self(rows, learn=True)

    def _unpacked(self, rows: np.ndarray) -> np.ndarray:
        """In the order of the inputs, with each category still an index."""
        columns = [leaf.values(rows) for leaf in self._standardized + self.layout.column_leaves]
        words = [rows[:, image.start // 4 :][:, : image.words] for image in self._packed]
        return np.concatenate(columns + words, axis=1, dtype=np.float32)


def _channels_of(images: list[Leaf]) -> np.ndarray:
    """The columns of the images' pixels, channel after channel, with -1 after each channel."""
    columns, start = [np.empty(0, np.int64)], 0
    for image in images:
        cells = np.arange(start, start := start + image.size).reshape(image.shape).transpose(image.image_axes)
        columns += [np.append(channel, -1) for channel in cells.reshape(image.image_shape)]
    return np.concatenate(columns)


@kernel
def _share_scales(moments: np.ndarray, channels: np.ndarray) -> None:
    """Give the cells of a channel the scale of its loudest, as they share a filter: quiet cells stay quiet.

    A cell whose spread is out of all proportion to that one's keeps a scale of its own.
    """
    count, squares, scale = moments[COUNT], moments[SQUARES], moments[SCALE]
    start, loudest = 0, 0.0
    for stop in range(len(channels)):
        if channels[stop] >= 0:
            loudest = max(loudest, squares[channels[stop]])
            continue
        for k in range(start, stop):
            j = channels[k]
            if squares[j] > 0:
                alike = 1 / (1 + (loudest / (_SAME_UNIT**2 * squares[j])) ** 2)
                scale[j] = _CELL_SPREAD * np.sqrt(count[j] / (alike * loudest + (1 - alike) * squares[j]))
        start, loudest = stop + 1, 0.0


@kernel
def _widen(rows: np.ndarray, extremes: np.ndarray) -> None:
    least, most = extremes[0], extremes[1]
    for i in range(len(rows)):
        for j in range(len(least)):
            least[j], most[j] = min(least[j], rows[i, j]), max(most[j], rows[i, j])


@kernel
def _measure(rows: np.ndarray, moments: np.ndarray) -> None:
    count, mean, squares, scale = moments[COUNT], moments[MEAN], moments[SQUARES], moments[SCALE]
    for i in range(len(rows)):  # Welford's method. No epsilon, so that it works at every scale.
        for j in range(len(mean)):
            count[j] += 1
            surprise = rows[i, j] - mean[j]
            mean[j] += surprise / count[j]
            squares[j] += surprise * (rows[i, j] - mean[j])
    for j in range(len(mean)):
        scale[j] = np.sqrt(count[j] / squares[j]) if squares[j] > 0 else 1.0


@kernel
def _prepare(
    rows: np.ndarray, moments: np.ndarray, classes: np.ndarray, limit: float, inputs: np.ndarray
) -> None:
    mean, scale = moments[MEAN], moments[SCALE]
    numbers = len(mean)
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


@kernel
def _learn_and_prepare(
    rows: np.ndarray,
    moments: np.ndarray,
    extremes: np.ndarray,
    channels: np.ndarray,
    classes: np.ndarray,
    limit: float,
    inputs: np.ndarray,
) -> None:
    """One call for all that a step of training needs. There is no `limit` without normalising."""
    _widen(rows, extremes)
    if limit < np.inf:
        _measure(rows, moments)
        _share_scales(moments, channels)
    _prepare(rows, moments, classes, limit, inputs)
