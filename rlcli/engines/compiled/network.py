"""The compiled engine: an MLP over one flat float32 array, in Numba and BLAS."""

import math
from typing import Self

import numpy as np

from rlcli.engines.architecture import Architecture
from rlcli.engines.base import ADAM_BETAS, ADAM_EPSILON, Approximator, InputGradient, check_gradient
from rlcli.engines.compiled import mlp_kernels
from rlcli.state import Stateful, require_memory


class _Weights(Stateful):
    saved = ("named",)

    def __init__(self, named: dict[str, np.ndarray]) -> None:
        self.named = named


class _Adam(Stateful):
    saved = ("moments", "steps")

    def __init__(self, size: int) -> None:
        self.moments = np.zeros((2, size), np.float32)
        self.steps = 0


class CompiledMLP(Approximator):
    def __init__(self, architecture: Architecture, rng: np.random.Generator | None) -> None:
        self.architecture = architecture
        self.parameters = architecture.initial_parameters(rng)
        self.gradient = np.zeros_like(self.parameters)
        self.weights = _Weights(architecture.named(self.parameters))
        self.optimizer = self._adam = _Adam(len(self.parameters))
        settings = architecture.settings
        self._plan = mlp_kernels.plan(
            [architecture.inputs, *settings.hidden, architecture.outputs],
            settings.activation,
            settings.layer_norm,
        )
        self._width = architecture.outputs + architecture.constants
        self._max_norm = architecture.max_grad_norm or math.inf
        self._live = np.zeros(max(settings.hidden, default=0) + 1, np.uint32)
        self._remembered = np.zeros(0, np.float32)
        self._make_room(1)

    def _make_room(self, rows: int) -> None:
        size = mlp_kernels.workspace_size(self._plan, rows)
        require_memory(8 * size, f"A batch of {rows:,}", "Lower the batch's size or agent.network.hidden.")
        remembered = self._remembered
        self._scratch, self._remembered = np.empty((2, size), np.float32)
        self._remembered[: len(remembered)] = remembered
        self._rows = rows

    def predict(self, inputs: np.ndarray, remember: bool = False) -> np.ndarray:
        if (rows := len(inputs)) > self._rows:
            self._make_room(rows)
        outputs = np.empty((rows, self._width), np.float32)
        work = self._remembered if remember else self._scratch
        mlp_kernels.forward(self._plan, self.parameters, inputs, work, outputs)
        return outputs

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        self._inputs = inputs
        return self.predict(inputs, remember=True)

    def _checked(self, output_gradient: np.ndarray, rows: int) -> np.ndarray:
        if output_gradient.shape != (rows, self._width):
            raise ValueError(f"The gradient has shape {output_gradient.shape}, unlike the outputs.")
        return np.ascontiguousarray(output_gradient, np.float32)

    def differentiate(self, inputs: np.ndarray) -> tuple[np.ndarray, InputGradient]:
        rows, size = len(inputs), mlp_kernels.workspace_size(self._plan, len(inputs))
        work, outputs = np.empty(size, np.float32), np.empty((rows, self._width), np.float32)
        mlp_kernels.forward(self._plan, self.parameters, inputs, work, outputs)

        def input_gradient(output_gradient: np.ndarray) -> np.ndarray:
            """Rows with no gradient are left out: a minimum over two networks has half of them so."""
            output_gradient, found = self._checked(output_gradient, rows), np.zeros(inputs.shape, np.float32)
            if len(kept := np.flatnonzero(output_gradient.any(1))):
                scratch, their_work = np.empty((2, max(size, 3 * inputs.size)), np.float32)
                mlp_kernels.take_rows(self._plan, work, rows, kept, their_work)
                mlp_kernels.backward(
                    self._plan, self.parameters, inputs, their_work, scratch, self._live,
                    output_gradient.take(kept, 0), np.empty_like(self.gradient), True,
                )  # fmt: skip
                found[kept] = scratch[: len(kept) * inputs.shape[1]].reshape(len(kept), -1)
            return found

        return outputs, input_gradient

    def step(self, output_gradient: np.ndarray, lr: float) -> None:
        mlp_kernels.backward(
            self._plan, self.parameters, self._inputs, self._remembered, self._scratch, self._live,
            self._checked(output_gradient, len(self._inputs)), self.gradient, False,
        )  # fmt: skip
        adam = self._adam
        adam.steps += 1
        norm = mlp_kernels.adam(
            self.parameters, self.gradient, adam.moments, adam.steps,
            lr, *ADAM_BETAS, ADAM_EPSILON, self._max_norm,
        )  # fmt: skip
        check_gradient(norm)

    def follow(self, source: Self, tau: float = 1.0) -> None:
        if tau == 1:
            self.parameters[:] = source.parameters
        else:
            self.parameters += np.float32(tau) * (source.parameters - self.parameters)
