"""Where the training loop gets its experience."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rlcli.spaces import Transition
from rlcli.state import State


class Restored(NamedTuple):
    lost: list[int]  # the copies that could not be put back, and began a new episode
    doubt: str | None  # why the rest may not go on exactly as they would have


class Source(ABC):
    """Call `reset` once. Then call `step`, hand its transition on, and call `reset_ended` if any ended."""

    observations: np.ndarray  # a row for each copy
    masks: np.ndarray
    finished: list[tuple[float, int]]  # episodes' returns and lengths, for the caller to take
    info_totals: dict[str, list[float]]  # the sum and count of each logged key

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def step(self, actions: np.ndarray) -> Transition: ...

    @abstractmethod
    def reset_ended(self) -> None: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> Restored:
        """In place of `reset`, or at any time after it."""
