"""The range over which features spread each number of an observation."""

import numpy as np

from rlcli.config.schema import FeatureSettings
from rlcli.errors import InputError
from rlcli.spaces import UNBOUNDED, Observations

_MARGIN = 0.25  # of the sampled range, added on each side of an estimated bound
_REACH = 25  # sampled ranges: a declared bound farther off says nothing of where the observations lie
_REACH_OF_A_CONSTANT = 1e6


def choose_bounds(
    settings: FeatureSettings, layout: Observations, seen: np.ndarray | None, is_table: bool
) -> np.ndarray:
    """Each column's low and high: from the config, else the space if `seen` bears it out, else `seen`."""
    declared = np.array([layout.low, layout.high])
    if seen is None:  # a checkpoint will supply the rest
        bounds = np.where(abs(declared) < UNBOUNDED, declared, [[-1], [1]])
    else:
        bounds = _borne_out(declared, layout, seen.astype(float), is_table)
    for side, key, given in zip(bounds, ("low", "high"), (settings.low, settings.high), strict=True):
        if given is not None and len(given) != len(side):
            raise InputError(
                f"agent.features.{key} has {len(given)} numbers, but an observation has {len(side)}."
            )
        for column, value in enumerate(given or ()):
            if value is not None:
                side[column] = value - layout.origin[column]
    for low, high in zip(settings.low or (), settings.high or (), strict=False):
        if low is not None and high is not None and low >= high:
            raise InputError(f"agent.features.low ({low:g}) must be below agent.features.high ({high:g}).")
    has_room = (bounds[1] > bounds[0]) | (layout.whole & (bounds[1] == bounds[0]))
    bounds[1] = np.where(has_room, bounds[1], bounds[0] + 1)
    return bounds


def _borne_out(declared: np.ndarray, layout: Observations, seen: np.ndarray, is_table: bool) -> np.ndarray:
    """The declared bounds, with an estimate for each that is exceeded or far away."""
    least, most = seen.min(0), seen.max(0)
    margin = np.where(most > least, _MARGIN * (most - least), np.maximum(abs(most), 1))
    estimated = np.array([least - margin, most + margin])
    estimated = np.where(layout.whole, [np.floor(estimated[0]), np.ceil(estimated[1])], estimated)

    reach = np.where(most > least, _REACH * (most - least), _REACH_OF_A_CONSTANT)
    reach[0 if is_table else len(reach) - layout.categories :] = UNBOUNDED  # each value may matter
    rounding = 1e-6 * np.maximum(abs(least), abs(most)) * ~layout.whole
    gaps = np.array([least - declared[0], declared[1] - most])
    return np.where((-rounding <= gaps) & (gaps < reach), declared, estimated)


def raw_scaling(bounds: np.ndarray, layout: Observations, bias: bool) -> np.ndarray:
    """The centre and radius that bring each number to between -1 and 1, then those of one-hot categories.

    Without a bias, a shift would change which functions can be learned, so the centre is the raw 0.
    """
    numbers = len(layout.low) - layout.categories
    bounds = bounds[:, :numbers]
    centre = bounds.mean(axis=0) if bias else -layout.origin[:numbers]
    radius = abs(bounds - centre).max(axis=0)
    unchanged = np.tile([[0.0], [1.0]], layout.classes.sum())
    return np.hstack([[centre, np.where(radius > 0, radius, 1)], unchanged])
