"""What an evaluation keeps besides its returns: totals from `info`, and a trace of every step.

Each class stands between `play` and the environment, and so sees raw observations and actions.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlcli.envs import masks
from rlcli.envs.check import checked_step
from rlcli.spaces import Leaf, Spaces
from rlcli.store.tables import Columns, Table

MOST_COLUMNS = 2048  # of one array in a trace; a larger one, such as a picture, is left out

_CHUNK_CELLS = 200_000
_SUCCESS = ("is_success", "success")
_NUMBERS = frozenset({bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64})
_MASKS = (masks.KEY, masks.FOUND)


def _whole_text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def _cells(key: object, value: Any) -> Iterator[tuple[str, bool | int | float | str]]:
    """The numbers and texts under one key of `info`. Those of a mapping within it are named `outer.inner`."""
    if key in _MASKS:
        return
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, dict):
        for inner, part in value.items():
            yield from _cells(f"{key}.{inner}", part)
    elif isinstance(value, str):
        yield _whole_text(key), _whole_text(value)
    elif isinstance(value, int) and abs(value) < 2**63:
        yield _whole_text(key), value if isinstance(value, bool) else int(value)
    elif isinstance(value, int | float):
        yield _whole_text(key), float(value)


class Tally:
    """Adds up the numbers in each step's `info`. An episode succeeded if its last word on that says so."""

    def __init__(self, env: Any) -> None:
        self._reset, self._step = env.reset, env.step
        self._totals: dict[Any, float] = defaultdict(float)
        self._successes: list[bool | None] = []

    def reset(self, *, seed: int) -> Any:
        self._successes.append(None)
        return self._reset(seed=seed)

    def step(self, action: Any) -> Any:
        result = self._step(action)
        try:
            if result[4]:
                self._add(result[4])
        except (TypeError, LookupError, AttributeError, ValueError):
            checked_step(result)  # it says what is wrong
            raise
        return result

    def _add(self, info: dict[Any, Any]) -> None:
        for key, value in info.items():
            if type(value) in _NUMBERS:
                self._totals[key] += float(value)
                if key in _SUCCESS:
                    self._successes[-1] = bool(value)
            elif key not in _MASKS:
                self._add({name: cell for name, cell in _cells(key, value) if type(cell) is not str})

    @property
    def totals(self) -> dict[str, float]:
        return {str(key): total for key, total in self._totals.items()}

    @property
    def success_rate(self) -> float | None:
        said = self._successes
        return None if set(said) == {None} else said.count(True) / len(said)


def untraced(spaces: Spaces) -> list[Leaf]:
    return [leaf for leaf in spaces.observations.leaves if leaf.size > MOST_COLUMNS]


class Trace:
    """A row for each step, holding the whole transition. Call `flush` after the last."""

    def __init__(self, env: Any, spaces: Spaces, cap: int | None, table: Table) -> None:
        self._env, self._actions, self._cap, self._table = env, spaces.actions, cap, table
        self._leaves = [leaf for leaf in spaces.observations.leaves if leaf.size <= MOST_COLUMNS]
        seen = [("_".join(map(str, ("observation", *leaf.path))), leaf.shape) for leaf in self._leaves]
        seen += [("mask", (width,))] if (width := spaces.actions.mask_width) else []
        acted = [("_".join(map(str, ("action", *path))), own.shape) for path, own, _ in spaces.actions.parts]
        parts = [
            *((name, ()) for name in ("episode", "seed", "step")), *seen, *acted,
            *((name, ()) for name in ("reward", "terminated", "truncated")),
            *((f"next_{name}", shape) for name, shape in seen),
        ]  # fmt: skip
        self._names: dict[str, None] = {}
        for name, shape in parts:
            for index in np.ndindex(shape):
                column = "_".join(map(str, (name, *index)))
                while column in self._names:  # the keys of a Dict can spell one name twice
                    column += "_"
                self._names[column] = None
        self._rows: list[list[Any]] = []
        self._infos: list[dict[str, Any]] = []
        self._episode = -1

    def _seen(self, observation: Any, info: dict[str, Any]) -> list[Any]:
        cells = [
            cell for leaf in self._leaves for cell in leaf.fitted(leaf.pick(observation)).ravel().tolist()
        ]
        if width := self._actions.mask_width:
            mask = masks.mask_in(info)
            cells += [True] * width if mask is None else self._actions.encode_mask(mask).tolist()
        return cells

    def reset(self, *, seed: int) -> Any:
        result = self._env.reset(seed=seed)
        self._episode, self._seed, self._steps, self._before = self._episode + 1, seed, 0, self._seen(*result)
        return result

    def step(self, action: Any) -> Any:
        # First, since the environment may change it in place.
        taken = [cell for part in self._actions.parts for cell in np.ravel(part.pick(action)).tolist()]
        observation, reward, terminated, truncated, info = result = checked_step(self._env.step(action))
        after, cut = self._seen(observation, info), self._steps + 1 == self._cap and not terminated
        place = (self._episode, self._seed, self._steps)
        self._rows.append([*place, *self._before, *taken, reward, terminated, truncated or cut, *after])
        self._infos.append({name: cell for pair in info.items() for name, cell in _cells(*pair)})
        self._steps, self._before = self._steps + 1, after
        if len(self._rows) * (len(self._names) + len(info)) >= _CHUNK_CELLS:
            self.flush()
        return result

    def flush(self) -> None:
        if self._rows:
            columns: Columns = dict(zip(self._names, map(list, zip(*self._rows, strict=True)), strict=True))
            for key in dict.fromkeys(key for info in self._infos for key in info):
                columns[f"info_{key}"] = [info.get(key) for info in self._infos]
            self._table.add(columns)
            self._rows, self._infos = [], []
