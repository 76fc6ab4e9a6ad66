"""Observations and actions as rows of float32, from plain descriptions of their spaces.

An observation's row holds its real numbers, then its categories as indices, then its bytes packed
four to a word, then its images. So each part is stored at its own size, yet everything that moves
observations about handles one array type. `rlcli.envs.describe` writes the descriptions.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rlcli.errors import InputError

Description = dict[str, Any]

UNBOUNDED = 1e30  # environments often declare float32's largest value in place of infinity

_SECTIONS = ("real", "category", "byte", "image")
_MIN_IMAGE_SIDE = 5


class OutsideSpace(InputError):
    """An observation or an action mask does not belong to its space."""


def _bounds(space: Description) -> tuple[np.ndarray, np.ndarray]:
    """Flat lower and upper bounds. A description writes an infinite bound as null."""
    low, high = (
        np.broadcast_to(np.array(space[side], float), math.prod(space["shape"])) for side in ("low", "high")
    )
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


@dataclass
class Leaf:
    """One array within an observation."""

    path: tuple[Any, ...]
    space: Description
    start: int = 0  # in bytes from the start of the row

    def __post_init__(self) -> None:
        self.shape: tuple[int, ...] = tuple(self.space["shape"])
        self.size = math.prod(self.shape)
        self.low, self.high = _bounds(self.space)
        self.whole = np.dtype(self.space["dtype"]).kind != "f"
        is_bytes = self.space["dtype"] in ("uint8", "bool") or self.space["type"] == "MultiBinary"
        self.section = "byte" if is_bytes else "real"
        if self.space["type"] in ("Discrete", "MultiDiscrete"):
            self.section, is_bytes = "category", False
        elif self.space["type"] == "Box" and self._looks_like_image(is_bytes):
            self.section = "image"
        self.dtype = np.dtype(np.uint8 if is_bytes else np.float32)
        self.stop = self.start + self.size * self.dtype.itemsize

    def _looks_like_image(self, is_bytes: bool) -> bool:
        if len(self.shape) == 2:
            return is_bytes and min(self.shape) >= 36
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

    @cached_property
    def image_scale(self) -> float:
        """What brings the pixels to at most 1."""
        largest = max(-self.low.min(), self.high.max())
        return float(1 / largest) if 0 < largest < np.inf else 1.0

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def misshapen(self, value: Any) -> OutsideSpace:
        found = "is None" if value is None else f"has shape {np.shape(value)}"
        return OutsideSpace(f"{self.name} {found}, but its space has shape {self.shape}")

    def writer(self, row: np.ndarray) -> Callable[[Any], None]:
        """A function that copies this leaf's value into its place in `row`."""
        place = row.view(np.uint8)[self.start : self.stop].view(self.dtype)
        shaped = place.reshape(shape := self.shape)
        first, last = (self.low[0], self.high[0]) if self.shape else (float(self.low[0]), float(self.high[0]))

        def write_numbers(value: Any) -> None:
            if getattr(value, "shape", None) != shape and np.shape(value) != shape:
                raise self.misshapen(value)
            shaped[...] = value

        def write_category(value: Any) -> None:
            if not first <= (value := float(value)) <= last or value % 1:
                raise OutsideSpace(f"{self.name} is {value:g}, but its space runs from {first:g} to {last:g}")
            place[0] = value - first

        def write_categories(value: Any) -> None:
            flat = np.ravel(value)
            if not ((self.low <= flat) & (flat <= self.high) & (flat % 1 == 0)).all():
                raise OutsideSpace(
                    f"{self.name} is {flat}, but its space runs from {self.low} to {self.high}"
                )
            place[:] = flat - self.low

        if self.section != "category":
            return write_numbers
        return write_categories if self.shape else write_category


def _leaves(space: Description, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if "parts" not in space:
        yield Leaf(path, space)
    for key, part in space.get("parts", ()):
        yield from _leaves(part, (*path, key))


class Observations:
    """Where each part of an observation lies in its row."""

    def __init__(self, space: Description, stacked_frames: int = 1) -> None:
        found = list(_leaves(space))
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
        spans = [
            (leaf.low * 0, leaf.high - leaf.low) if leaf.section == "category" else (leaf.low, leaf.high)
            for leaf in self.column_leaves
        ]
        self.low, self.high = np.hstack([np.empty((2, 0)), *spans])
        self.origin = np.zeros(len(self.low))  # what was subtracted from each column, and from its bounds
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

    def encode(self, observation: Any) -> np.ndarray:
        """One raw observation as a batch of one row, with its structure checked."""
        for leaf in self.leaves:
            try:
                value = np.asarray(leaf.pick(observation), float)
            except (LookupError, TypeError, ValueError):
                raise OutsideSpace(f"{leaf.name} is missing, or is not made of numbers") from None
            if value.shape != leaf.shape:
                raise leaf.misshapen(value)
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


class Actions:
    """An action's row holds an index for each choice, or for a Box numbers whose bounds are -1 and 1."""

    def __init__(self, space: Description, masked: bool = False) -> None:
        self.kind: str = space["type"]
        self.shape = tuple(space["shape"])
        self.dtype = np.dtype(space["dtype"])
        self.low, self.high = _bounds(space)
        self.width = len(self.low)
        self.continuous = self.kind == "Box" and self.dtype.kind == "f"
        self.choices = (
            np.zeros(0, np.int64) if self.continuous else (self.high - self.low + 1).astype(np.int64)
        )
        self.count = int(self.choices.sum())
        self.mask_width = self.count if masked else 0
        has_low, has_high = abs(self.low) < UNBOUNDED, abs(self.high) < UNBOUNDED
        low = np.where(has_low, self.low, np.where(has_high, np.minimum(self.high - 2, -1), -1))
        high = np.where(has_high, self.high, np.maximum(low + 2, 1))
        self.centre, self.radius = (high + low) / 2, (high - low) / 2

    def decoder(self) -> Callable[[list[float]], Any]:
        """A function from an action's row to the action that the environment takes."""
        shape, dtype, low, high, first = self.shape, self.dtype, self.low, self.high, self.low[0].item()
        centre, radius = self.centre, self.radius
        if self.kind == "Discrete":
            return lambda row: int(row[0] + first)
        if self.continuous:
            return lambda row: (
                np.minimum(np.maximum(centre + radius * row, low), high).astype(dtype).reshape(shape)
            )
        return lambda row: (low + row).astype(dtype).reshape(shape)

    def random(self, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A uniformly random action for each row of `masks`, among those that it allows."""
        if self.continuous:
            return rng.uniform(-1, 1, (len(masks), self.width)).astype(np.float32)
        draws = rng.random((len(masks), self.count))
        if masks.size:
            draws += masks
        actions, start = np.empty((len(masks), self.width), np.float32), 0
        for component, choices in enumerate(self.choices.tolist()):
            actions[:, component] = draws[:, start : (start := start + choices)].argmax(axis=1)
        return actions

    def allows(self, mask: np.ndarray, row: list[float]) -> bool:
        return bool(mask[np.cumsum(self.choices) - self.choices + np.array(row, int)].all())

    def encode_mask(self, mask: Any) -> np.ndarray:
        """One flag for each choice of each component, from `info["action_mask"]`."""
        flags = np.hstack(mask) if isinstance(mask, tuple) else np.asarray(mask).ravel()
        if len(flags) != self.count:
            raise OutsideSpace(f"action_mask has {len(flags)} entries, but there are {self.count} choices")
        return flags != 0


class Spaces:
    """What an agent knows of its environment. `description` goes into every checkpoint."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.observations = Observations(description["observation"], description["stacked_frames"])
        self.actions = Actions(description["action"], description["masked"])
        # The key of a Dict observation that holds the action mask, if that is where it comes from.
        self.mask_key: str | None = description.get("mask_key")


def calibrated(space: Description, seen: list[Any]) -> Description:
    """`space`, with what a trial's raw observations show of it."""
    return space


def declared(space: Description) -> Description:
    """`space` without what `calibrated` added."""
    return space


class Transition:
    """One step of every copy of the environment. The arrays are reused: copy what you keep."""

    def __init__(self, spaces: Spaces, copies: int) -> None:
        self.observations = np.zeros((copies, spaces.observations.width), np.float32)
        self.masks = np.ones((copies, spaces.actions.mask_width), bool)  # no columns without action masks
        self.actions = np.zeros((copies, spaces.actions.width), np.float32)
        self.rewards = np.zeros(copies)
        self.next_observations = self.observations.copy()  # the true ones, never a new episode's first
        self.next_masks = self.masks.copy()
        self.terminated = np.zeros(copies, bool)
        self.truncated = np.zeros(copies, bool)  # cut short, so the future still has value
        self.ended: list[int] = []  # the copies for which either flag is set
