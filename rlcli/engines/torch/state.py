"""torch's tensors, modules, optimisers and generators as parts of a run's state."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlcli.errors import DamagedFile
from rlcli.state import State, Stateful, fill


class Tensors(Stateful):
    """Nested mappings of live tensors, restored in place."""

    def __init__(self, tensors: dict[str, Any]) -> None:
        self._tensors = tensors

    def state(self) -> State:
        return {
            name: part.numpy(force=True) if isinstance(part, Tensor) else Tensors(part).state()
            for name, part in self._tensors.items()
        }

    def restore(self, state: State) -> None:
        for name, part in self._tensors.items():
            if isinstance(part, Tensor):
                fill(array := part.numpy(force=True).copy(), state[name])
                part.detach().copy_(torch.from_numpy(array))
            else:
                Tensors(part).restore(state[name])


def state_dict_to_state(value: Any) -> Any:
    """What `state_dict()` returns, as arrays and JSON values. Keys and tuples keep their types."""
    if isinstance(value, Tensor):
        return value.numpy(force=True)
    if isinstance(value, dict):
        return {"keys": list(value), "values": [state_dict_to_state(part) for part in value.values()]}
    if isinstance(value, list | tuple):
        parts = [state_dict_to_state(part) for part in value]
        return {"tuple": parts} if isinstance(value, tuple) else parts
    return value


def state_to_state_dict(value: Any) -> Any:
    if isinstance(value, dict):
        if "tuple" in value:
            return tuple(state_to_state_dict(value["tuple"]))
        return dict(zip(value["keys"], state_to_state_dict(value["values"]), strict=True))
    if isinstance(value, list):
        return [state_to_state_dict(part) for part in value]
    return torch.from_numpy(np.array(value)) if hasattr(value, "shape") else value


class TorchPart(Stateful):
    """Makes a torch module or optimiser a part of an agent's state: `self.saved = TorchPart(model)`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def state(self) -> State:
        return dict(state_dict_to_state(self.owner.state_dict()))

    def restore(self, state: State) -> None:
        try:
            self.owner.load_state_dict(state_to_state_dict(state))
        except RuntimeError as error:  # the module's code has changed
            raise DamagedFile(" ".join(str(error).split()).rstrip(".")) from None


class TorchGenerators(Stateful):
    """torch's global generators, which dropout and a user's agent draw from."""

    def __init__(self, seed: int, device: str) -> None:
        torch.manual_seed(seed)
        self._device = torch.device(device)

    def state(self) -> State:
        state = {"cpu": torch.get_rng_state().numpy()}
        if self._device.type != "cpu":
            state[self._device.type] = (
                torch.get_device_module(self._device).get_rng_state(self._device).numpy()
            )
        return state

    def restore(self, state: State) -> None:
        torch.set_rng_state(torch.tensor(state["cpu"]))
        if self._device.type != "cpu" and self._device.type in state:
            stored = torch.tensor(state[self._device.type])
            torch.get_device_module(self._device).set_rng_state(stored, self._device)


@contextmanager
def repeatable_convolutions() -> Iterator[None]:
    """Left to itself, cuDNN may choose algorithms whose sums differ from run to run."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before
