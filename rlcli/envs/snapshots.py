"""What has changed in an environment since its first reset, as a checkpoint can hold it."""

from collections import ChainMap, defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash

from rlcli.config.secrets import scrubbed
from rlcli.envs.inventory import Inventory, Item
from rlcli.envs.plain_values import GENERATORS, decode, encode
from rlcli.state import State

_SMALL = 1024  # bytes of a value that is remembered as it first was
_MOST_STORED = 2**20  # bytes of one value, apart from its arrays; a longer list is a log


def digest_of(items: dict[str, Item]) -> str:
    """Text is left out: it holds paths, which may move."""
    parts = sorted((path, item.digest) for path, item in items.items() if not isinstance(item.value, str))
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def _sharing(items: dict[str, Item]) -> list[list[str]]:
    """The groups of paths that lead to the same memory."""
    groups = defaultdict(list)
    for path, item in items.items():
        if isinstance(value := item.value, (np.ndarray, list, dict, set, *GENERATORS)):
            base = getattr(value, "base", None)
            groups[id(value if base is None else base)].append(path)
    return sorted(sorted(paths) for paths in groups.values() if len(paths) > 1)


def _stored_form(item: Item) -> list[Any]:
    """The item's encoding, alone in a list; or an empty list if it has none."""
    if item.plain and item.put and item.size <= _MOST_STORED:
        with suppress(TypeError):  # a class among its parts
            encoded = encode(item.value)
            text = "" if isinstance(item.value, np.ndarray) else repr(encoded)
            return [encoded] if scrubbed(text) == text else []
    return []


class Snapshots:
    """Make it just after the environment's first reset. What stays as it was then is never stored."""

    def __init__(self, env: Any, large: dict[int, str] | None = None) -> None:
        """`large` is passed from copy to copy, so that only the first reads the data that they share."""
        self._env, earlier = env, {} if large is None else large
        items = Inventory(env, known := ChainMap({}, earlier)).items
        held = {id(item.value): item.value for item in items.values()}
        self._kept = [held[key] for key in held if key in earlier]  # so that their ids stay theirs
        self._shared = {id(value): earlier[id(value)] for value in self._kept}
        earlier.update(known.maps[0])
        self._first = {
            path: item.digest for path, item in items.items() if not isinstance(item.value, GENERATORS)
        }
        self._small = {
            path: _stored_form(item) for path, item in items.items() if item.size + item.array_size <= _SMALL
        }

    def _is_as_at_first(self, path: str, item: Item) -> bool:
        return item.digest is not None and self._first.get(path) == item.digest

    def take(self) -> State:
        items = Inventory(self._env, dict(self._shared)).items
        changed = {path: item for path, item in items.items() if not self._is_as_at_first(path, item)}
        return {
            "changed": [[path, item.digest, *_stored_form(item)] for path, item in changed.items()],
            "sharing": _sharing(changed),
            "unchanged": digest_of({path: item for path, item in items.items() if path not in changed}),
        }

    def put_back(self, stored: State) -> tuple[str | None, bool]:
        """Returns what is still not as it was, if anything, and whether a simulator holds more."""
        live = Inventory(self._env, dict(self._shared))
        wanted = {
            path: (self._first[path], form)
            for path, form in self._small.items()
            if path in self._first and path in live.items
        }
        wanted |= {path: (digest, form) for path, digest, *form in stored["changed"]}
        first_twins = {path: paths[0] for paths in stored["sharing"] for path in paths}
        decoded: dict[tuple[str, str | None], Any] = {}
        for path, (digest, form) in wanted.items():
            item, (owner, _, name) = live.items.get(path), path.rpartition(".")
            if not form or (item and item.digest == digest):
                continue
            value = decoded.setdefault(
                (first_twins.get(path, path), digest), decode(form[0], item and item.value)
            )
            if item and item.put:
                item.put(value)
            elif owner in live.owners:
                live.owners[owner].setdefault(name, value)
        return self._difference(stored), live.has_simulator

    def _difference(self, stored: State) -> str | None:
        items = Inventory(self._env, dict(self._shared)).items
        changed = {}
        for path, digest, *_ in stored["changed"]:
            if digest is None:
                return f"rlcli cannot read {path}"
            if (item := items.pop(path, None)) is None or item.digest != digest:
                return f"{path} could not be put back"
            changed[path] = item
        if apart := [paths for paths in stored["sharing"] if paths not in _sharing(changed)]:
            return f"{' and '.join(apart[0])} no longer share their memory"
        return (
            None if digest_of(items) == stored["unchanged"] else "what it holds from the start is different"
        )
