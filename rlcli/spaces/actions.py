"""Actions and their masks as rows."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from rlcli.spaces.descriptions import UNBOUNDED, Description, Keys, OutsideSpace, assembled, bounds


class Part(NamedTuple):
    """One array within an action, and where it lies in the row."""

    path: Keys
    space: "Actions"
    columns: slice

    def pick(self, action: Any) -> Any:
        return reduce(getitem, self.path, action)


class Actions:
    """An action's row holds an index for each choice, then amounts: numbers whose bounds are -1 and 1.

    Among the choices, as among the amounts, a Tuple's parts come in order and a Dict's by sorted key.
    """

    low: np.ndarray  # of each column, in the environment's units
    high: np.ndarray

    def __init__(self, space: Description, masked: bool = False) -> None:
        self._space = space
        self.kind: str = space["type"]
        self.members = {key: Actions(member) for key, member in space.get("parts", ())}  # as declared
        self._sorted_keys = sorted(self.members, key=str) if self.kind == "Dict" else list(self.members)
        if self.members:
            self.parts = self._side_by_side()
            self.low, self.high = np.hstack([(part.space.low, part.space.high) for part in self.parts])
            self.amounts: int = sum(part.space.amounts for part in self.parts)
        else:
            self.shape, self.dtype = tuple(space["shape"]), np.dtype(space["dtype"])
            self.low, self.high = bounds(space)
            self.amounts = len(self.low) if self.kind == "Box" and self.dtype.kind == "f" else 0
            self.parts = [Part((), self, slice(0, len(self.low)))]
        self.width: int = len(self.low)
        self.continuous = self.amounts == self.width
        self.choices = (self.high - self.low + 1)[: self.width - self.amounts].astype(np.int64)
        self.count = int(self.choices.sum())
        self.mask_width = self.count if masked else 0
        has_low, has_high = abs(self.low) < UNBOUNDED, abs(self.high) < UNBOUNDED
        low = np.where(has_low, self.low, np.where(has_high, np.minimum(self.high - 2, -1), -1))
        high = np.where(has_high, self.high, np.maximum(low + 2, 1))
        self.centre, self.radius = (high + low) / 2, (high - low) / 2

    def _side_by_side(self) -> list[Part]:
        found = [(key, part) for key in self._sorted_keys for part in self.members[key].parts]
        parts, start = [], 0
        for key, (path, space, _) in sorted(found, key=lambda pair: pair[1].space.continuous):
            parts.append(Part((key, *path), space, slice(start, start := start + space.width)))
        return parts

    def numbers(self, action: Any) -> np.ndarray:
        """An environment's action, flat and in the row's order, but in the environment's units."""
        return np.hstack([np.ravel(part.pick(action)) for part in self.parts], dtype=float)

    def decoder(self) -> Callable[[list[float]], Any]:
        """A function from an action's row to the action that the environment takes."""
        if self.members:
            each = [(path, space.decoder(), columns) for path, space, columns in self.parts]
            return lambda row: assembled(
                self._space, {path: decode(row[columns]) for path, decode, columns in each}
            )
        shape, dtype, low, first = self.shape, self.dtype, self.low, self.low[0].item()
        limits = np.column_stack([self.centre, self.radius, self.low, self.high]).tolist()

        def within_bounds(row: list[float]) -> np.ndarray:  # on a few numbers, Python is faster than NumPy
            numbers = [
                least if (x := centre + radius * unit) < least else most if x > most else x
                for unit, (centre, radius, least, most) in zip(row, limits)  # noqa: B905
            ]
            return np.array(numbers, dtype) if len(shape) == 1 else np.array(numbers, dtype).reshape(shape)

        if self.kind == "Discrete":
            return lambda row: int(row[0] + first)
        return within_bounds if self.continuous else lambda row: (low + row).astype(dtype).reshape(shape)

    def decode_batch(self, rows: np.ndarray) -> Any:
        """As a vector environment takes its actions: with the batch within each part."""
        values = {}
        for path, space, columns in self.parts:
            decoded = list(map(space.decoder(), rows[:, columns].tolist()))
            values[path] = np.array(decoded, space.dtype).reshape(-1, *space.shape)
        return assembled(self._space, values)

    def random(self, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A uniformly random action for each row of `masks`, among those that it allows."""
        actions, start = np.empty((len(masks), self.width), np.float32), 0
        if self.count:
            draws = rng.random((len(masks), self.count))
            if masks.size:
                draws += masks
            for component, choices in enumerate(self.choices.tolist()):
                actions[:, component] = draws[:, start : (start := start + choices)].argmax(axis=1)
        if self.amounts:
            actions[:, -self.amounts :] = rng.uniform(-1, 1, (len(masks), self.amounts))
        return actions

    def places(self, rows: Any) -> np.ndarray:
        """Where each choice made lies among all the choices."""
        made = np.asarray(rows)[..., : len(self.choices)].astype(int)
        return np.asarray(made + np.cumsum(self.choices) - self.choices)

    def allows(self, mask: np.ndarray, row: list[float]) -> bool:
        return bool(mask[self.places(row)].all())

    def leaves_a_choice(self, masks: np.ndarray) -> bool:
        """Whether each of these rows allows something for every component."""
        return bool(np.logical_or.reduceat(masks, np.cumsum(self.choices) - self.choices, axis=-1).all())

    def encode_mask(self, mask: Any) -> np.ndarray:
        """One flag for each choice of each component, from `info["action_mask"]`."""
        return np.asarray(self.arranged(mask) != 0)

    def arranged(self, mask: Any, name: str = "action_mask") -> np.ndarray:
        """A mask's entries in the row's order. A part that it leaves out gets ones."""
        if not self.members:
            return self._flat(mask, name)
        given, entries = self._by_member(mask, name), [np.ones(0)]
        for key in self._sorted_keys:
            member, own = self.members[key], given.get(key)
            if member.count:
                entries.append(
                    np.ones(member.count) if own is None else member.arranged(own, f"{name}[{key!r}]")
                )
        return np.concatenate(entries)

    def _flat(self, mask: Any, name: str) -> np.ndarray:
        flags = np.hstack(mask) if isinstance(mask, tuple) else np.asarray(mask).ravel()
        if len(flags) != self.count:
            raise OutsideSpace(f"{name} has {len(flags)} entries, but there are {self.count} choices")
        return flags

    def _by_member(self, mask: Any, name: str) -> Mapping[Any, Any]:
        """A mask that is flat, or a sequence, follows the order in which the space declares its parts."""
        keys = list(self.members)
        if isinstance(mask, Mapping):
            if unknown := [key for key in mask if key not in keys]:
                raise OutsideSpace(f"{name} has the key {unknown[0]!r}, but the action's parts are {keys}")
            return mask
        if not isinstance(mask, tuple | list) or all(map(np.isscalar, mask)):
            stops = np.cumsum([member.count for member in self.members.values()])
            return dict(zip(keys, np.split(self._flat(mask, name), stops[:-1]), strict=True))
        for named in (keys, [key for key in keys if self.members[key].count]):
            if len(mask) == len(named):
                return dict(zip(named, mask, strict=True))
        raise OutsideSpace(f"{name} has {len(mask)} parts, but the action has {len(keys)}")
