"""Named state and named randomness: the two things that make a resumed run exact."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from rlcli.errors import DamagedFile, InputError

State = dict[str, Any]  # arrays and JSON values, nested


def generator(seed: int, name: str) -> np.random.Generator:
    """The stream called `name` of a seed. No two streams overlap, across names or seeds."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))


@dataclass(frozen=True)
class Blocks:
    """A large stored array that is read piece by piece, so that it is never in memory twice."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Callable[[], Iterator[np.ndarray]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate(list(self.pieces()), dtype=dtype).reshape(self.shape)


def fill(target: np.ndarray, stored: np.ndarray | Blocks) -> None:
    """Copy a stored array into a live one of the same shape and type."""
    if (stored.shape, stored.dtype) != (target.shape, target.dtype):
        raise DamagedFile(
            f"it holds {stored.dtype} {stored.shape} where the config calls for {target.dtype} {target.shape}"
        )
    if isinstance(stored, np.ndarray):
        target[...] = stored
        return
    rest = target.reshape(-1, copy=False)
    for piece in stored.pieces():
        rest[: len(piece)] = piece
        rest = rest[len(piece) :]


def copied(stored: Any) -> Any:
    """A stored state with arrays of its own, whole and in memory."""
    if isinstance(stored, dict):
        return {key: copied(part) for key, part in stored.items()}
    if isinstance(stored, list | tuple):
        return type(stored)(map(copied, stored))
    return np.array(stored) if isinstance(stored, np.ndarray | Blocks) else stored


def _refill(target: dict[Any, Any], stored: dict[Any, Any]) -> None:
    """Restore a mapping in place: it may be a defaultdict, and its arrays may be views."""
    arrays = {key: part for key, part in target.items() if isinstance(part, np.ndarray)}
    for key, array in arrays.items():
        fill(array, stored[key])
    entries = {key: arrays[key] if key in arrays else copied(part) for key, part in stored.items()}
    target.clear()
    target.update(entries)


def gather(owner: object, names: Iterable[str]) -> State:
    """The state of the named attributes. Arrays are shared, not copied."""
    state = {}
    for name in names:
        part = attrgetter(name)(owner)
        if isinstance(part, np.random.Generator):
            part = part.bit_generator.state
        state[name] = part.state() if hasattr(part, "restore") else part
    return state


def scatter(owner: object, names: Iterable[str], state: State) -> None:
    """The reverse of `gather`. Arrays are filled in place."""
    for name in names:
        part, stored = attrgetter(name)(owner), state[name]
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = stored
        elif hasattr(part, "restore"):
            part.restore(stored)
        elif isinstance(part, np.ndarray):
            fill(part, stored)
        elif isinstance(part, dict) and (part or isinstance(stored, dict)):
            _refill(part, stored)
        else:
            path, _, last = name.rpartition(".")
            setattr(attrgetter(path)(owner) if path else owner, last, copied(stored))


class Stateful:
    """`saved` names the attributes that change: arrays, generators, JSON values or other Statefuls."""

    saved: tuple[str, ...] = ()

    def state(self) -> State:
        return gather(self, self.saved)

    def restore(self, state: State) -> None:
        scatter(self, self.saved, state)


def arrays_in(state: Any) -> Iterator[np.ndarray]:
    if isinstance(state, np.ndarray):
        yield state
    elif isinstance(state, dict | list | tuple):
        for part in state.values() if isinstance(state, dict) else state:
            yield from arrays_in(part)


def _usable_memory() -> int:
    import psutil

    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's limit, if there is one
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def require_memory(size: float, what: str, fix: str) -> None:
    """Refuse at once what would exhaust the machine later."""
    if size > 2**28 and size > (total := _usable_memory()):
        needed = f"{size / 1e9:,.1f} GB" if size < 1e18 else "over a billion GB"
        raise InputError(f"{what} needs {needed}, but this machine has {total / 1e9:,.1f} GB. {fix}")
