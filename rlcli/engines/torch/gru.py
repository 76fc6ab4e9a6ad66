"""A network with memory on the torch engine: torch's own GRU, between an encoder and a head."""

import warnings
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from rlcli.engines.architecture import Architecture
from rlcli.engines.recurrent import LINK, Recurrent, state_columns
from rlcli.engines.torch.modules import Network
from rlcli.engines.torch.network import TorchNetwork


def _packed(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """torch's order for linked rows (by time, then longest sequence first), and the count at each time."""
    rows = np.arange(len(links))
    first = np.where(links <= rows, rows - links, rows)
    time = (first != rows).astype(np.int64)
    while time[first].any():  # each round doubles how far back `first` reaches
        time, first = time + time[first], first[first]
    return np.lexsort((first, -np.bincount(first)[first], time)), np.bincount(time)


class _PlugIn(NamedTuple):
    """Settings that have the engine run `_Remembering` as it does a user's module, with no CUDA graph."""

    architecture: Architecture
    rng: np.random.Generator | None
    name: str = "memory"
    is_custom: bool = True

    def plug_in(self) -> tuple[Any, Any]:
        return _Remembering, self


def _inputs_width(architecture: Architecture) -> int:
    images = (leaf.size if leaf.standardized else leaf.words for leaf in architecture.images)
    return architecture.inputs + sum(images)


class _Remembering(nn.Module):
    """Rows to outputs. It keeps the `states` after the rows of its last pass."""

    def __init__(self, settings: _PlugIn, *_sizes: Any) -> None:
        super().__init__()
        architecture, rng = settings.architecture, settings.rng
        self.architecture = architecture
        self.encoder = Network(architecture.encoder, rng)
        self.weight, self.bias = (
            nn.Parameter(torch.from_numpy(array)) for array in architecture.initial_recurrence(rng)
        )
        self.head = Network(architecture.head, rng)
        self.identity = torch.eye(len(self.bias))  # the encoder has already weighted the inputs
        self._numbers = sum(leaf.size for leaf in architecture.images if leaf.standardized)

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """The live tensors, named as in `Architecture.shapes`."""
        encoder = {f"encoder.{name}": tensor for name, tensor in self.encoder.tensors().items()}
        return encoder | {"memory.weight": self.weight, "memory.bias": self.bias} | self.head.tensors()

    def forward(self, rows: Tensor) -> Tensor:
        order, counts = _packed(rows[:, LINK].numpy(force=True).astype(np.int64))
        packed, unpacked = (torch.from_numpy(x).to(rows.device) for x in (order, np.argsort(order)))
        gates = self.encoder(rows[:, : _inputs_width(self.architecture)].contiguous())
        starts = rows[packed[: counts[0]], state_columns(self.architecture)]
        weights = [self.identity, self.weight.T.contiguous(), torch.zeros_like(self.bias), self.bias]
        states, _ = torch.gru(
            gates[packed], torch.from_numpy(counts), starts[None], weights,
            has_biases=True, num_layers=1, dropout=0.0, train=torch.is_grad_enabled(), bidirectional=False,
        )  # fmt: skip
        states = states[unpacked]
        self.states = states.detach()
        numbers = rows[:, self._numbers :][:, : self.architecture.inputs]
        outputs: Tensor = self.head(torch.cat([states, numbers], 1))
        return outputs


class TorchGRU(TorchNetwork, Recurrent):
    def __init__(self, architecture: Architecture, rng: np.random.Generator | None, device: str) -> None:
        settings: Any = _PlugIn(architecture, rng)
        width = _inputs_width(architecture) + architecture.states_from_end + 1
        outputs = architecture.outputs + architecture.constants
        super().__init__(
            Architecture(settings, width, outputs, max_grad_norm=architecture.max_grad_norm), None, device
        )
        self.architecture = architecture
        # cuDNN would rather have the weights in an array of its own. Copying them costs little.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")

    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.predict(rows), cast(Tensor, self.module.body.states).numpy(force=True)
