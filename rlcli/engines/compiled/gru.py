"""A network with memory on the compiled engine: two MLPs around the GRU's kernels."""

import math
from typing import Self

import numpy as np

from rlcli.engines.architecture import Architecture
from rlcli.engines.base import ADAM_BETAS, ADAM_EPSILON, check_gradient
from rlcli.engines.compiled import gru_kernels, mlp_kernels
from rlcli.engines.compiled.network import _Adam, _Weights
from rlcli.engines.recurrent import Recurrent, state_columns
from rlcli.state import require_memory


class _Part:
    """An MLP whose parameters and gradient are stretches of the whole network's."""

    def __init__(self, architecture: Architecture, parameters: np.ndarray, gradient: np.ndarray) -> None:
        settings, self._parameters, self._gradient = architecture.settings, parameters, gradient
        sizes = [architecture.inputs, *settings.hidden, architecture.outputs]
        self.plan = mlp_kernels.plan(sizes, settings.activation, settings.layer_norm)
        self.width = architecture.outputs + architecture.constants
        self._live = np.zeros(max(sizes) + 1, np.uint32)

    def forward(self, inputs: np.ndarray, work: np.ndarray, outputs: np.ndarray) -> None:
        mlp_kernels.forward(self.plan, self._parameters, inputs, work, outputs)

    def backward(
        self, inputs: np.ndarray, work: np.ndarray, scratch: np.ndarray, slopes: np.ndarray, to_inputs: bool
    ) -> None:
        mlp_kernels.backward(
            self.plan, self._parameters, inputs, work, scratch, self._live, slopes, self._gradient, to_inputs
        )


class _Pass:
    """Room for what a pass over up to `rows` rows works out."""

    def __init__(self, architecture: Architecture, head: _Part, rows: int) -> None:
        memory, features = architecture.memory, architecture.head.inputs
        size = max(mlp_kernels.workspace_size(head.plan, rows), 3 * rows * max(features, memory))
        require_memory(
            8 * size + 40 * rows * features, f"A batch of {rows:,}", "Lower its size or agent.memory."
        )
        self.rows = rows
        self.work, self.scratch = np.empty((2, size), np.float32)
        self.gates, self.u = np.empty((2, rows, 3 * memory), np.float32)
        self.before, self.passed = np.empty((2, rows, memory), np.float32)


class CompiledGRU(Recurrent):
    def __init__(self, architecture: Architecture, rng: np.random.Generator | None) -> None:
        self.architecture = architecture
        self.parameters = architecture.initial_parameters(rng)
        self.gradient = np.zeros_like(self.parameters)
        named, slopes = architecture.named(self.parameters), architecture.named(self.gradient)
        self.weights = _Weights(named)
        self.optimizer = self._adam = _Adam(len(self.parameters))
        first, last = slice(architecture.encoder.size), slice(-architecture.head.size, None)
        self._encoder = _Part(architecture.encoder, self.parameters[first], self.gradient[first])
        self._head = _Part(architecture.head, self.parameters[last], self.gradient[last])
        self._weight, self._bias = named["memory.weight"], named["memory.bias"]
        self._slopes = slopes["memory.weight"], slopes["memory.bias"]
        self._state_column = state_columns(architecture).start
        self._passes = [_Pass(architecture, self._head, 1) for _ in range(2)]  # the second is remembered

    def _run(self, rows: np.ndarray, remember: bool) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and the head's inputs."""
        architecture, count = self.architecture, len(rows)
        if count > (room := self._passes[remember]).rows:
            room = self._passes[remember] = _Pass(architecture, self._head, count)
        features = np.empty((count, architecture.memory + architecture.inputs), np.float32)
        outputs = np.empty((count, self._head.width), np.float32)
        self._encoder.forward(rows[:, : architecture.inputs].copy(), room.work, room.gates)
        gru_kernels.forward(
            rows, self._state_column, self._weight, self._bias, room.gates, room.before, room.u, features
        )
        self._head.forward(features, room.work, outputs)
        return outputs, features

    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs, features = self._run(rows, False)
        return outputs, features[:, : self.architecture.memory]

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        self._rows = inputs
        outputs, self._features = self._run(inputs, True)
        return outputs

    def step(self, output_gradient: np.ndarray, lr: float) -> None:
        rows, features, room, adam = self._rows, self._features, self._passes[True], self._adam
        if output_gradient.shape != (len(rows), self._head.width):
            raise ValueError(f"The gradient has shape {output_gradient.shape}, unlike the outputs.")
        slopes = np.ascontiguousarray(output_gradient, np.float32)
        self._head.backward(features, room.work, room.scratch, slopes, to_inputs=True)
        delta = room.scratch[: features.size].reshape(features.shape)
        gru_kernels.backward(
            rows, self._weight.T.copy(), room.gates, room.before, room.u, delta, room.passed, *self._slopes
        )
        self._head.backward(features, room.work, room.scratch, slopes, to_inputs=False)
        inputs = rows[:, : self.architecture.inputs].copy()
        self._encoder.backward(inputs, room.work, room.scratch, room.gates[: len(rows)], to_inputs=False)
        adam.steps += 1
        longest = self.architecture.max_grad_norm or math.inf
        check_gradient(
            mlp_kernels.adam(
                self.parameters,
                self.gradient,
                adam.moments,
                adam.steps,
                lr,
                *ADAM_BETAS,
                ADAM_EPSILON,
                longest,
            )
        )

    def follow(self, source: Self, tau: float = 1.0) -> None:
        self.parameters += np.float32(tau) * (source.parameters - self.parameters)
