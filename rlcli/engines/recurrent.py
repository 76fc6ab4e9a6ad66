"""The seam for networks with memory. Each is still a function of rows, so no algorithm need know of time.

A row holds the inputs, then the state that each network had before it, then a link. A link of n says that
the step before is n rows above. If that row is in the batch, the state is worked out anew from it, and the
gradient flows back to it. Otherwise, or if the link is 0, the row starts from the state that it holds.
"""

from abc import abstractmethod

import numpy as np

from rlcli.engines.architecture import Architecture
from rlcli.engines.base import Approximator, InputGradient

LINK = -1  # its column


def with_states(inputs: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Rows that each stand alone."""
    return np.concatenate([inputs, states, np.zeros((len(inputs), 1), np.float32)], axis=1)


def state_columns(architecture: Architecture) -> slice:
    start = -architecture.states_from_end + LINK
    return slice(start, start + architecture.memory)


class Recurrent(Approximator):
    @abstractmethod
    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and the state after each row."""

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.advance(inputs)[0]

    def differentiate(self, inputs: np.ndarray) -> tuple[np.ndarray, InputGradient]:
        raise NotImplementedError("A network with memory gives no gradient at its inputs.")
