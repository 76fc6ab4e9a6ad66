"""Everything that an environment holds, found by walking its attributes."""

import collections
import inspect
import logging
import pickle
import types
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import xxhash

from rlcli.config.secrets import scrubbed
from rlcli.envs.families import SIMULATORS
from rlcli.envs.plain_values import GENERATORS, SCALARS, generator_state

_CONTAINERS = (collections.OrderedDict, collections.defaultdict, collections.Counter, collections.deque)
_STATELESS = (
    type, types.ModuleType, types.BuiltinFunctionType, logging.Logger,
    gym.envs.registration.EnvSpec, np.dtype, np.ufunc,
)  # fmt: skip
_MOST_PARTS = 20_000  # a longer collection of objects is data, and is taken whole
_DEEPEST = 300
_LARGE_BYTES, _LARGE_PARTS = 2**16, 200  # of data that copies may share, and that only the first then reads

Put = Callable[[Any], None] | None
Part = tuple[str, Any, Put]  # its name, its value, and how to replace it


class Item(NamedTuple):
    value: Any
    put: Put
    digest: str | None  # None if it cannot be read
    plain: bool = True  # as `plain_values` can store it
    size: int = 0  # bytes, apart from those in arrays
    array_size: int = 0


class _Digester(pickle.Pickler):
    """Hashes a value at the speed of pickling, and keeps no pickle."""

    def __init__(self, only_plain: bool) -> None:
        self.hash, self.size, self.array_size, self._only_plain = xxhash.xxh3_128(), 0, 0, only_plain
        super().__init__(self, protocol=4)
        self.fast = True  # no memo, so equal values give equal bytes

    def write(self, data: Any) -> None:
        self.hash.update(data)
        self.size += len(data)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            self.hash.update(np.ravel(value).view(np.uint8).data)
            self.array_size += value.nbytes
            return tuple, ([value.dtype.str, value.shape],)
        if self._only_plain and not (isinstance(value, type) or type(value) in _CONTAINERS):
            raise TypeError("not a plain value")
        return NotImplemented


def _measured(value: Any, put: Put, only_plain: bool) -> Item | None:
    if type(value) in SCALARS and not isinstance(value, str | bytes):  # a text's digest must not show it
        return Item(value, put, repr(value))
    digester = _Digester(only_plain)
    try:
        if isinstance(value, GENERATORS):
            digester.dump(generator_state(value))
        else:  # a set's order differs between processes
            digester.dump(sorted(value, key=repr) if type(value) in (set, frozenset) else value)
    except Exception:
        return None
    return Item(value, put, digester.hash.hexdigest(), only_plain, digester.size, digester.array_size)


def package_of(kind: type) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def own_classes(env: object) -> list[type]:
    """The classes that an environment or a wrapper is made of, but for Python's and Gymnasium's."""
    return [k for k in type(env).__mro__ if package_of(k) not in ("builtins", "typing", "abc", "gymnasium")]


def _is_simulated(kind: type) -> bool:
    """A simulator's own object, or a callback that subclasses one of Box2D's."""
    is_callback = any(package_of(base) == "Box2D" for base in kind.__mro__)
    return (package_of(kind) in SIMULATORS or is_callback) and not issubclass(kind, gym.Env)


def _is_its_attributes(kind: type) -> bool:
    """A class that pickles in its own way may hold more than its attributes show."""
    hooks = ("__reduce__", "__reduce_ex__", "__getstate__")
    is_ordinary = all(getattr(kind, hook) is getattr(object, hook) for hook in hooks)
    return issubclass(kind, gym.Env | types.SimpleNamespace) or (
        is_ordinary and not issubclass(kind, dict | list | tuple | set)
    )


def _globals_named(function: types.FunctionType, seen: set[str]) -> Iterator[Part]:
    """Those of its own module, also through the functions there that it calls."""
    for name in function.__code__.co_names:
        if name in function.__globals__ and name not in seen:
            seen.add(name)
            if not callable(found := function.__globals__[name]):
                yield f"global {name}", found, partial(function.__globals__.__setitem__, name)
            elif inspect.isfunction(found) and found.__globals__ is function.__globals__:
                yield from _globals_named(found, seen)


def _shared_by(kind: type) -> Iterator[Part]:
    """A class's own data, and the globals that its methods name."""
    seen: set[str] = set()
    for name, value in list(vars(kind).items()):
        if inspect.isfunction(value):
            yield from _globals_named(value, seen)
        elif not (name.startswith(("__", "_abc_")) or hasattr(type(value), "__get__")):
            yield f"{kind.__name__}.{name}", value, partial(setattr, kind, name)


def _name_of(key: object) -> str:
    return name if scrubbed(name := str(key)) == name else xxhash.xxh3_64_hexdigest(name.encode())


class Inventory:
    """`items` has each value by its path of attributes, and `owners` each object's attributes by its path."""

    def __init__(self, env: Any, large: MutableMapping[int, str] | None = None) -> None:
        """`large` lists the data that earlier copies were found to hold, and gains this one's."""
        self._large = {} if large is None else large
        self.items: dict[str, Item] = {}
        self.owners: dict[str, dict[str, Any]] = {}
        self.has_simulator = False  # a known one, which only replaying an episode restores
        self._entered: dict[int, str] = {}
        self._found_large: dict[int, str] = {}
        with warnings.catch_warnings(action="ignore"):
            self._visit("env", getattr(env, "unwrapped", None), None)
            self._visit("wrapper", env, None)
        self._large.update(self._found_large)

    def _visit(self, path: str, value: Any, put: Put) -> None:
        if isinstance(value, _STATELESS):
            return
        before = len(self.items)
        if first := self._entered.get(id(value)) or self._large.get(id(value)):
            self.items[path] = Item(value, None, f"the same as {first}", plain=False)
        elif _is_simulated(type(value)):
            self.has_simulator = True
        elif item := _measured(value, put, only_plain=True):
            self.items[path] = item
        elif path.count(".") >= _DEEPEST:
            self.items[path] = Item(value, put, None, plain=False)
        elif (parts := self._parts(path, value)) is not None:
            self._entered[id(value)] = path
            for name, part, put_part in parts:
                self._visit(f"{path}.{name}", part, put_part)
        else:
            self.items[path] = _measured(value, put, only_plain=False) or Item(value, put, None, plain=False)
        whole = self.items.get(path)
        if len(self.items) - before > _LARGE_PARTS or (
            whole and whole.size + whole.array_size > _LARGE_BYTES
        ):
            self._found_large.setdefault(id(value), path)

    def _parts(self, path: str, value: Any) -> list[Part] | None:
        """None for something that must be taken whole."""
        if inspect.ismethod(value):
            return [("self", value.__self__, None)]
        if inspect.isfunction(value):
            parts: list[Part] = []
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with suppress(ValueError):  # an empty cell
                    parts.append((name, cell.cell_contents, partial(setattr, cell, "cell_contents")))
            return parts
        if isinstance(value, dict | list | tuple | collections.deque) and len(value) <= _MOST_PARTS:
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            put = getattr(value, "__setitem__", None)
            return [(_name_of(key), part, put and partial(put, key)) for key, part in pairs]
        if not (hasattr(value, "__dict__") and _is_its_attributes(type(value))):
            return None
        attributes = self.owners[path] = vars(value)
        shared = own_classes(value) if isinstance(value, gym.Env) else []
        return [
            (name, part, partial(attributes.__setitem__, name))
            for name, part in attributes.items()
            if not name.startswith(("_ezpickle", "_saved_kwargs"))  # Gymnasium's copies of the arguments
        ] + [part for kind in shared for part in _shared_by(kind)]
