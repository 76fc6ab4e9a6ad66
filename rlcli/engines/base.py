"""The seam between algorithms and engines: arrays in, outputs back, then a step along a gradient."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from rlcli.engines.architecture import Architecture
from rlcli.errors import NotFinite
from rlcli.state import Stateful

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

InputGradient = Callable[[np.ndarray], np.ndarray]


def check_gradient(norm: float) -> None:
    if not math.isfinite(norm):
        raise NotFinite(
            "the network diverged: its weights or their gradient became NaN or infinite. "
            "Lower agent.lr, and keep normalize_observations and normalize_rewards on"
        )


class Approximator(ABC):
    """A differentiable function from rows of float32 to rows of float32, trained by Adam."""

    architecture: Architecture
    weights: Stateful  # all that acting needs
    optimizer: Stateful

    @abstractmethod
    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs."""

    @abstractmethod
    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs, remembered for one `step`. Leave `inputs` unchanged until then."""

    @abstractmethod
    def step(self, output_gradient: np.ndarray, lr: float) -> None:
        """Descend, given the loss's gradient with respect to the outputs of the last `forward`."""

    @abstractmethod
    def differentiate(self, inputs: np.ndarray) -> tuple[np.ndarray, InputGradient]:
        """The outputs, and a function from a loss's gradient at them to its gradient at the inputs.

        Call that before the weights change. Images have no gradient. Nothing is learned, and a
        `forward` that awaits its `step` is undisturbed.
        """

    @abstractmethod
    def follow(self, source: Self, tau: float = 1.0) -> None:
        """Move the weights the fraction `tau` of the way to those of `source`."""
