"""The attributes that a user's class assigns, found and saved without being named."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcli.engines.torch.modules import keep_plain_tensors
from rlcli.engines.torch.state import Tensors, TorchPart
from rlcli.state import State, Stateful, copied, gather, scatter


def _torch_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor) or hasattr(value, "load_state_dict"):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _torch_parts(f"{name}.{key}", part)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.ndarray | np.generic | None)


def _is_same(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # it holds an array
        return False


def _has_form(tensor: Tensor, stored: np.ndarray) -> bool:
    return (tensor.shape, tensor.numpy(force=True).dtype) == (stored.shape, stored.dtype)


class Assigned:
    """Whatever `owner` is given from here on, also within lists and dicts."""

    def __init__(self, owner: Any) -> None:
        self.owner, self.inherited = owner, set(vars(owner))
        self.weights, self.progress = _Weights(self), _Progress(self)
        self.as_built: dict[str, Any] = {}

    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.owner).items() if name not in self.inherited}

    def of_type(self, *kinds: type) -> dict[str, Any]:
        """The torch parts of these types, by name. One that has two names goes by the first."""
        found: dict[int, tuple[str, Any]] = {}
        for attribute in self.attributes().items():
            for name, part in _torch_parts(*attribute):
                if isinstance(part, kinds):
                    found.setdefault(id(part), (name, part))
        return dict(found.values())

    def parameters(self) -> dict[Tensor, str]:
        """Each tensor that can be trained, with the name of the part that holds it."""
        return {
            weight: name
            for name, part in self.of_type(nn.Module, Tensor).items()
            for weight in ([part] if isinstance(part, Tensor) else part.parameters())
            if weight.requires_grad and weight.is_leaf
        }

    def finish_building(self, device: torch.device) -> None:
        for part in self.of_type(nn.Module, Tensor).values():
            if isinstance(part, Tensor):
                part.data = part.data.to(device)
            else:
                keep_plain_tensors(part)
                part.to(device)
        self.as_built = {name: copy.deepcopy(v) for name, v in self.attributes().items() if _is_plain(v)}


class _Weights(Stateful):
    """What acting may need: modules, tensors, and the plain values that have changed since `build`.

    Those that have not are left out, since they may come from settings that a resumed run changes.
    """

    def __init__(self, assigned: Assigned) -> None:
        self._assigned = assigned

    def state(self) -> State:
        assigned = self._assigned
        return {
            "modules": {name: TorchPart(part).state() for name, part in assigned.of_type(nn.Module).items()},
            "tensors": Tensors(assigned.of_type(Tensor)).state(),
            "values": {
                name: value
                for name, value in assigned.attributes().items()
                if _is_plain(value) and not _is_same(value, assigned.as_built.get(name, ...))
            },
        }

    def restore(self, state: State) -> None:
        owner, tensors = self._assigned.owner, self._assigned.of_type(Tensor)
        for name, module in self._assigned.of_type(nn.Module).items():
            TorchPart(module).restore(state["modules"][name])
        for name, stored in state["tensors"].items():
            live = tensors.get(name)
            if live is not None and (live.requires_grad or "." in name or _has_form(live, stored)):
                Tensors({name: live}).restore(state["tensors"])
            elif "." not in name:  # it was assigned, or changed its form, in training
                setattr(owner, name, torch.from_numpy(np.array(stored)).to(owner.device))
        for name, stored in state["values"].items():
            setattr(owner, name, copied(stored))


class _Progress(Stateful):
    """What only learning needs: optimisers, all else with a `state_dict`, and NumPy's generators."""

    def __init__(self, assigned: Assigned) -> None:
        self._assigned = assigned

    def _parts(self) -> dict[str, TorchPart]:
        parts = self._assigned.of_type(object).items()
        return {name: TorchPart(part) for name, part in parts if not isinstance(part, nn.Module | Tensor)}

    def _generators(self) -> list[str]:
        return [name for name, v in self._assigned.attributes().items() if isinstance(v, np.random.Generator)]

    def state(self) -> State:
        parts = {name: part.state() for name, part in self._parts().items()}
        return parts | gather(self._assigned.owner, self._generators())

    def restore(self, state: State) -> None:
        for name, part in self._parts().items():
            part.restore(state[name])
        scatter(self._assigned.owner, self._generators(), state)
