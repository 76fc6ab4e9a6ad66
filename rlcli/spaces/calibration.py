"""What a short trial shows of an observation space that its declaration cannot be trusted for."""

from typing import Any

import numpy as np

from rlcli.spaces.descriptions import UNBOUNDED, Description
from rlcli.spaces.observations import PICTURE_SIDE, Leaf

_FOUND = ("raw_dtype", "origin", "pixel_scale")
_LOST = 2.0**18  # a number this many times its own variation has about 50 values in float32
_ASSUMED_VARIATION = 4.0  # of a number that the trial never saw change
_CONTRAST = 1 / 8  # of its bound, that a picture's pixels span at least


def calibrated(space: Description, seen: list[Any]) -> Description:
    """`space`, with what a trial's raw observations show of it."""
    if "parts" in space:
        parts = [[key, calibrated(part, [whole[key] for whole in seen])] for key, part in space["parts"]]
        return space | {"parts": parts}
    leaf, found = Leaf((), space), dict[str, Any]()
    if leaf.section == "category":
        return space
    raw = np.stack([leaf.fitted(value).ravel() for value in seen])
    values = np.nan_to_num(raw.astype(float), nan=0, posinf=0, neginf=0)  # training will name these
    bound = float(max(-leaf.low.min(), leaf.high.max()))
    if leaf.section == "image" and _is_picture(leaf, values, bound):
        found["pixel_scale"] = 1 / bound
    elif not np.can_cast(raw.dtype, np.float32) and (origin := _origin(values)).any():
        found["origin"] = origin.tolist()
    if not _fits_its_type(leaf, values, shifted="origin" in found):
        found["raw_dtype"] = "float64"
    return space | found


def declared(space: Description) -> Description:
    """`space` without what `calibrated` added."""
    if "parts" in space:
        return space | {"parts": [[key, declared(part)] for key, part in space["parts"]]}
    return {key: value for key, value in space.items() if key not in _FOUND}


def _origin(values: np.ndarray) -> np.ndarray:
    """The first value of each number whose changes float32 would lose, such as a timestamp. Otherwise 0."""
    variation, size = np.ptp(values, axis=0), abs(values[0])
    lost = size > _LOST * np.where(variation > 0, variation, _ASSUMED_VARIATION)
    return np.where(lost & (size < UNBOUNDED), values[0], 0)


def _fits_its_type(leaf: Leaf, values: np.ndarray, shifted: bool) -> bool:
    if not leaf.whole:
        return not shifted or leaf.raw_dtype == np.float64
    with np.errstate(invalid="ignore"):
        return bool((values.astype(np.uint8 if leaf.dtype == np.uint8 else leaf.raw_dtype) == values).all())


def _is_picture(image: Leaf, values: np.ndarray, bound: float) -> bool:
    """Whether this is a true picture or a board of flags: one whose values bear its bound out."""
    if bound not in (1, 255) or abs(values).max() > bound:
        return False
    if np.isin(abs(values), (0, bound)).all():
        return bool(values.any() or (image.whole and bound == 1))
    return bool(min(image.image_shape[1:]) >= PICTURE_SIDE and np.ptp(values) >= _CONTRAST * bound)
