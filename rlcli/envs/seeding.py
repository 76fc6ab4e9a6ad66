"""Randomness that an environment takes from somewhere other than the seed that `reset` is given."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from rlcli.envs.inventory import Inventory
from rlcli.state import State, Stateful, generator

_one_at_a_time = threading.RLock()


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


class GlobalGenerators(Stateful):
    """The generators behind `random` and `numpy.random`."""

    def state(self) -> State:
        return {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}

    def restore(self, state: State) -> None:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])


@contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """`random` and `numpy.random` are seeded within the block, and afterwards go on as they were."""
    before = GlobalGenerators().state()
    if seed is not None:
        seed_global_generators(seed)
    try:
        yield
    finally:
        GlobalGenerators().restore(before)


def construct(make: Callable[[], Any], seed: int, copy: str) -> Any:
    """Every copy of a run draws the same while it is built, a random map for instance, and then its own."""
    source, thread = random.Random(seed), threading.get_ident()
    issued: list[int] = []
    seeding: Any = np.random.bit_generator  # its `randbits` feeds every generator that is given no seed

    def randbits(count: int) -> int:
        if threading.get_ident() != thread:
            return random.SystemRandom().getrandbits(count)
        issued.append(source.getrandbits(count))
        return issued[-1]

    with _one_at_a_time, global_generators(source.getrandbits(32)):
        original, seeding.randbits = seeding.randbits, randbits
        try:
            env = make()
        finally:
            seeding.randbits = original
    own = generator(seed, f"unseeded/{copy}")
    for item in Inventory(env).items.values() if issued else ():
        bits = getattr(item.value, "bit_generator", None) or getattr(item.value, "_bit_generator", None)
        if isinstance(bits, np.random.BitGenerator) and getattr(bits.seed_seq, "entropy", None) in issued:
            bits.state = type(bits)(own.integers(2**63)).state
    return env


class SeededOnce(gym.Wrapper):
    """Only the first `reset` gets a seed. Each episode's own goes straight to `np_random`."""

    def __init__(self, env: gym.Env, first: int) -> None:
        super().__init__(env)
        self._first: int | None = first

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self._first is not None:
            self.env.reset(seed=self._first)
            self._first = None
        self.env.unwrapped.np_random = np.random.default_rng(seed)
        return self.env.reset()
