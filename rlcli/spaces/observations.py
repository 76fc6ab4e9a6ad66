"""Observations as rows of float32.

A row holds an observation's real numbers, then its categories as indices, then its bytes packed four
to a word, then its images. So each part is stored at its own size, yet everything that moves
observations about handles one array type.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rlcli.spaces.descriptions import Description, OutsideSpace, bounds

PICTURE_SIDE = 36  # the least that the Nature CNN can read

_SECTIONS = ("real", "category", "byte", "image")
_MIN_IMAGE_SIDE = 5
_INTEGERS = (int, np.integer)


@dataclass
class Leaf:
    """One array within an observation."""

    path: tuple[Any, ...]
    space: Description
    start: int = 0  # in bytes from the start of the row

    def __post_init__(self) -> None:
        self.shape: tuple[int, ...] = tuple(self.space["shape"])
        self.size = math.prod(self.shape)
        self.low, self.high = bounds(self.space)
        # What `calibrated` found: the type that values come in, their origin, and a picture's fixed scale.
        self.raw_dtype = np.dtype(self.space.get("raw_dtype", self.space["dtype"]))
        self.origin = np.broadcast_to(np.array(self.space.get("origin", 0), float), self.size)
        self.pixel_scale: float | None = self.space.get("pixel_scale")
        self.standardized = self.pixel_scale is None
        self.whole = self.raw_dtype.kind != "f"
        is_bytes = self.space["dtype"] in ("uint8", "bool") or self.space["type"] == "MultiBinary"
        packed = is_bytes and self.whole
        self.section = "byte" if packed else "real"
        if self.space["type"] in ("Discrete", "MultiDiscrete"):
            self.section, packed = "category", False
        elif self.space["type"] == "Box" and self._looks_like_image(is_bytes):
            self.section = "image"
        self.dtype = np.dtype(np.uint8 if packed else np.float32)
        self.stop = self.start + self.size * self.dtype.itemsize
        self.words = -(-(self.stop - self.start) // 4)

    def _looks_like_image(self, is_bytes: bool) -> bool:
        if len(self.shape) == 2:
            return is_bytes and min(self.shape) >= PICTURE_SIDE
        return len(self.shape) in (3, 4) and sorted(self.shape)[-2] >= _MIN_IMAGE_SIDE <= self.shape[1]

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @cached_property
    def image_axes(self) -> tuple[int, ...]:
        """The order of this image's axes that puts height and width last."""
        axes = tuple(range(len(self.shape)))
        channels_last = len(axes) == 4
        if len(axes) == 3:  # a square pair of sides is the picture; otherwise the channels are the fewer
            first, middle, last = self.shape
            channels_last = first == middle or (middle != last and last < first)
        return (*axes[:-3], axes[-1], axes[-3], axes[-2]) if channels_last else axes

    @cached_property
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        *channels, height, width = (self.shape[axis] for axis in self.image_axes)
        return math.prod(channels), height, width

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def values(self, rows: np.ndarray) -> np.ndarray:
        """This leaf's part of each row, flat and in the type that it is stored in."""
        return rows.view(np.uint8)[:, self.start : self.stop].view(self.dtype)

    def fitted(self, value: Any) -> np.ndarray:
        """`value` as an array of this leaf's shape. One number is one number, in an array or not."""
        array = np.asarray(value)
        if value is None or not (array.shape == self.shape or array.size == self.size == 1):
            found = "is None" if value is None else f"has shape {array.shape}"
            raise OutsideSpace(f"{self.name} {found}, but its space has shape {self.shape}")
        return array.reshape(self.shape)

    def writer(self, row: np.ndarray) -> Callable[[Any], None]:
        """A function that copies this leaf's value into its place in `row`."""
        place = row.view(np.uint8)[self.start : self.stop].view(self.dtype)
        shaped, origin = place.reshape(shape := self.shape), self.origin.reshape(shape)
        first, last = float(self.low[0]), float(self.high[0])

        def write_reals(value: Any) -> None:
            shaped[...] = value if getattr(value, "shape", None) == shape else self.fitted(value)

        def write_offsets(value: Any) -> None:
            shaped[...] = self.fitted(value) - origin

        def write_bytes(value: Any) -> None:
            if getattr(value, "shape", None) != shape:
                value = self.fitted(value)
            shaped[...] = value
            if value.dtype.char not in "B?" and np.count_nonzero(shaped != value):
                raise OutsideSpace(
                    f"{self.name} holds {value[shaped != value][0]:g}, which its space's type cannot. "
                    "Declare it as a Box of float32"
                )

        def write_category(value: Any) -> None:
            value = float(value if isinstance(value, _INTEGERS) else self.fitted(value))
            if not first <= value <= last or value % 1:
                raise OutsideSpace(f"{self.name} is {value:g}, but its space runs from {first:g} to {last:g}")
            place[0] = value - first

        def write_categories(value: Any) -> None:
            flat = self.fitted(value).ravel()
            if not ((self.low <= flat) & (flat <= self.high) & (flat % 1 == 0)).all():
                raise OutsideSpace(
                    f"{self.name} is {flat}, but its space runs from {self.low} to {self.high}"
                )
            place[:] = flat - self.low

        if self.section == "category":
            return write_categories if self.shape else write_category
        return write_bytes if self.dtype == np.uint8 else write_offsets if origin.any() else write_reals


def leaves_of(space: Description, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if "parts" not in space:
        yield Leaf(path, space)
    for key, part in space.get("parts", ()):
        yield from leaves_of(part, (*path, key))


class Observations:
    """Where each part of an observation lies in its row."""

    def __init__(self, space: Description, stacked_frames: int = 1) -> None:
        found = list(leaves_of(space))
        self.leaves: list[Leaf] = []
        end = 0
        for section in _SECTIONS:
            for leaf in (leaf for leaf in found if leaf.section == section):
                self.leaves.append(
                    Leaf(leaf.path, leaf.space, -(-end // 4) * 4 if section == "image" else end)
                )
                end = self.leaves[-1].stop
        self.width = -(-end // 4)
        self.images = self._in("image")
        self.reals, self.categories, self.bytes = (
            sum(leaf.size for leaf in self._in(s)) for s in _SECTIONS[:3]
        )
        self.image_start = self.images[0].start // 4 if self.images else self.width
        # A row that is `stacked_frames` equal runs of words lets replay keep each frame once.
        self.stacked_frames = stacked_frames if len(found) == 1 and end % (4 * stacked_frames) == 0 else 1

        # What `columns` gives: bytes, then reals, then categories.
        self.column_leaves = self._in("byte") + self._in("real") + self._in("category")
        # A column, like its `low` and `high`, is the raw number less its `origin`. A category is an index.
        self.origin = np.hstack([np.empty(0), *(leaf.origin for leaf in self.column_leaves)])
        spans = [
            np.array([leaf.low, leaf.high]) - (leaf.low if leaf.section == "category" else leaf.origin)
            for leaf in self.column_leaves
        ]
        self.low, self.high = np.hstack([np.empty((2, 0)), *spans])
        self.whole = np.array([leaf.whole for leaf in self.column_leaves for _ in range(leaf.size)], bool)
        self.classes = (self.high[len(self.high) - self.categories :] + 1).astype(np.int64)

    def _in(self, section: str) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.section == section]

    def writer(self, row: np.ndarray) -> Callable[[Any], None]:
        """A function that encodes one raw observation into `row`."""
        if not self.leaves[0].path:
            return self.leaves[0].writer(row)
        parts = [(leaf.pick, leaf.writer(row)) for leaf in self.leaves]

        def write(observation: Any) -> None:
            for pick, write_leaf in parts:
                write_leaf(pick(observation))

        return write

    def check(self, observation: Any) -> None:
        """Refuse a raw observation of another structure, or with a category outside its space."""
        for leaf in self.leaves:
            try:
                np.asarray(value := leaf.pick(observation), float)
            except (LookupError, TypeError, ValueError):
                raise OutsideSpace(f"{leaf.name} is missing, or is not made of numbers") from None
            leaf.fitted(value)
            if leaf.section == "category":
                leaf.writer(np.empty(self.width, np.float32))(value)

    def encode(self, observation: Any) -> np.ndarray:
        """One raw observation, checked, as a batch of one row."""
        self.check(observation)
        rows = np.zeros((1, self.width), np.float32)
        self.writer(rows[0])(observation)
        return rows

    def columns(self, rows: np.ndarray) -> np.ndarray:
        """Rows with their bytes unpacked: a column for each of `low` and `high`, then the images' words."""
        if not self.bytes:
            return rows
        numbers = self.reals + self.categories
        unpacked = rows.view(np.uint8)[:, 4 * numbers : 4 * numbers + self.bytes]
        return np.hstack([unpacked, rows[:, :numbers], rows[:, self.image_start :]], dtype=np.float32)
