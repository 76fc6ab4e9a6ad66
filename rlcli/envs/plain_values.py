"""Numbers, text, arrays, generators and collections of them, to and from what a checkpoint holds."""

import collections
import random
from typing import Any

import numpy as np

SCALARS = (type(None), bool, int, float, str, bytes)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, bytearray)}


def generator_state(source: Any) -> Any:
    if isinstance(source, np.random.Generator):
        return source.bit_generator.state
    return source.getstate() if isinstance(source, random.Random) else source.get_state(legacy=False)


def encode(value: Any) -> Any:
    """A plain value as a checkpoint holds it. A list is a kind, then its contents."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return ["array" if isinstance(value, np.ndarray) else "number", np.array(value)]
    if isinstance(value, GENERATORS):
        kind = next(kind for kind in GENERATORS if isinstance(value, kind))
        return [kind.__name__, encode(generator_state(value))]
    if isinstance(value, dict):
        return ["dict", [[encode(key), encode(part)] for key, part in value.items()]]
    if isinstance(value, collections.deque):
        return ["deque", list(map(encode, value)), value.maxlen]
    return [type(value).__name__, list(map(encode, value))]


def decode(stored: Any, live: Any = None) -> Any:
    """The reverse of `encode`. A `live` generator is set in place, and a mapping keeps its type."""
    if not isinstance(stored, list):
        return stored
    kind, content, *rest = stored
    if kind in ("array", "number"):
        return np.array(content) if kind == "array" else np.array(content)[()]
    if kind == "dict":
        mapping = live.copy() if isinstance(live, dict) else {}
        mapping.clear()
        for key, part in content:
            key = decode(key)
            mapping[key] = decode(part, live.get(key) if isinstance(live, dict) else None)
        return mapping
    if kind == "deque":
        return collections.deque(map(decode, content), *rest)
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](map(decode, content))
    state = decode(content)
    if kind == "Random":
        live = live if isinstance(live, random.Random) else random.Random()
        live.setstate(state)
        return live
    fresh = {"Generator": np.random.default_rng(), "RandomState": np.random.RandomState()}[kind]
    live = live if type(live) is type(fresh) else fresh
    if kind == "Generator":
        live.bit_generator.state = state
    else:
        live.set_state(state)
    return live
