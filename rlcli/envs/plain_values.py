"""Numbers, text, arrays, generators and collections of them, to and from what a checkpoint holds."""

import collections
import random
from typing import Any

import numpy as np

SCALARS = (type(None), bool, int, float, str, bytes)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, bytearray)}
_MAPPINGS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)
}
_FACTORIES: dict[str | None, Any] = {None: None} | {
    kind.__name__: kind for kind in (int, float, bool, str, list, set, dict)
}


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
        factory = getattr(getattr(value, "default_factory", None), "__name__", None)
        if factory not in _FACTORIES:
            raise TypeError(f"a defaultdict of {factory}")
        return [type(value).__name__, [[encode(key), encode(part)] for key, part in value.items()], factory]
    if isinstance(value, collections.deque):
        return ["deque", list(map(encode, value)), value.maxlen]
    return [type(value).__name__, list(map(encode, value))]


def decode(stored: Any, live: Any = None) -> Any:
    """The reverse of `encode`. A `live` generator is set in place."""
    if not isinstance(stored, list):
        return stored
    kind, content, *rest = stored
    if kind in ("array", "number"):
        return np.array(content) if kind == "array" else np.array(content)[()]
    if kind in _MAPPINGS:
        mapping = _MAPPINGS[kind](*filter(None, [_FACTORIES[rest[0]]]))
        for key, part in content:
            mapping[decode(key)] = decode(part)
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
