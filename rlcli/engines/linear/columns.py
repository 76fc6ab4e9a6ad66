"""An observation as a flat point, and the range over which features spread each of its numbers."""

import numpy as np

from rlcli.config.schema import FeatureSettings
from rlcli.errors import InputError
from rlcli.spaces import UNBOUNDED, Leaf, Observations
from rlcli.spaces.observations import PICTURE_SIDE

_MARGIN = 0.25  # of the sampled range, added on each side of an estimated bound
_REACH = 25  # sampled ranges: a declared bound farther off says nothing of where the observations lie
_REACH_OF_A_CONSTANT = 1e6


def _is_picture(image: Leaf) -> bool:
    """Other arrays with three axes, such as boards and windows of prices, are just numbers."""
    return not image.standardized and (image.pixel_scale != 1 or min(image.image_shape[1:]) >= PICTURE_SIDE)


class Columns:
    """The layout's own columns, then those of its arrays with three axes. Each is less its `origin`."""

    def __init__(self, layout: Observations) -> None:
        if any(map(_is_picture, layout.images)):
            raise InputError(
                "linear-vfa cannot read images. Use dqn or ppo, or the FlattenObservation wrapper."
            )
        self.leaves = leaves = layout.column_leaves + layout.images
        self.of = self._unpacked if layout.images else layout.columns
        sizes = [leaf.size for leaf in leaves]
        self.origin = np.hstack([leaf.origin for leaf in leaves])
        spans = (np.array([leaf.low, leaf.high]) - leaf.origin for leaf in layout.images)
        self.declared = np.hstack([[layout.low, layout.high], *spans])
        self.whole = np.repeat([leaf.whole for leaf in leaves], sizes)
        is_category = np.repeat([leaf.section == "category" for leaf in leaves], sizes)
        self.classes = np.where(is_category, self.declared[1] + 1, 0).astype(int)

    def _unpacked(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([leaf.values(rows) for leaf in self.leaves], dtype=np.float32)

    def levels(self, bounds: np.ndarray) -> np.ndarray:
        """How many values each column takes within `bounds`, or 0 for a real number."""
        countable = self.whole & (self.declared[1] - self.declared[0] < 2**24)
        return np.where(countable, bounds[1] - bounds[0] + 1, 0).astype(int)

    def bounds(self, settings: FeatureSettings, seen: np.ndarray | None, is_table: bool) -> np.ndarray:
        """Low and high: from the config, else the space if the rows `seen` bear it out, else those rows."""
        if seen is None:  # a checkpoint will supply them
            bounds = np.where(abs(self.declared) < UNBOUNDED, self.declared, [[-1], [1]])
        else:
            bounds = self._borne_out(self.of(seen).astype(float), is_table)
        for side, key, given in zip(bounds, ("low", "high"), (settings.low, settings.high), strict=True):
            if given is not None and len(given) != len(side):
                raise InputError(
                    f"agent.features.{key} has {len(given)} numbers, but an observation has {len(side)}."
                )
            for column, value in enumerate(given or ()):
                if value is not None:
                    side[column] = value - self.origin[column]
        for low, high in zip(settings.low or (), settings.high or (), strict=False):
            if low is not None and high is not None and low >= high:
                raise InputError(
                    f"agent.features.low ({low:g}) must be below agent.features.high ({high:g})."
                )
        has_room = (bounds[1] > bounds[0]) | (self.whole & (bounds[1] == bounds[0]))
        bounds[1] = np.where(has_room, bounds[1], bounds[0] + 1)
        return bounds

    def _borne_out(self, points: np.ndarray, is_table: bool) -> np.ndarray:
        """The declared bounds, with an estimate for each that is exceeded or far away."""
        least, most = points.min(0), points.max(0)
        margin = np.where(most > least, _MARGIN * (most - least), np.maximum(abs(most), 1))
        estimated = np.array([least - margin, most + margin])
        estimated = np.where(self.whole, [np.floor(estimated[0]), np.ceil(estimated[1])], estimated)

        reach = np.where(most > least, _REACH * (most - least), _REACH_OF_A_CONSTANT)
        reach[(self.classes > 0) | is_table] = UNBOUNDED  # a value that was not seen may matter as much
        rounding = 1e-6 * np.maximum(abs(least), abs(most)) * ~self.whole
        gaps = np.array([least - self.declared[0], self.declared[1] - most])
        return np.where((-rounding <= gaps) & (gaps < reach), self.declared, estimated)

    def scaling(self, bounds: np.ndarray, bias: bool) -> np.ndarray:
        """The centre and radius that bring each column to between -1 and 1.

        Without a bias, a shift would change which functions can be learned, so the centre is the raw 0.
        """
        centre = bounds.mean(axis=0) if bias else -self.origin
        radius = abs(bounds - centre).max(axis=0)
        return np.array([centre, np.where(radius > 0, radius, 1)])
