"""A user's optimisers: their rates, a step down a loss, and the mistakes that torch would let pass."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from rlcli.errors import InputError, NotFinite


class Descent:
    def __init__(
        self, optimizers: dict[str, Optimizer], parameters: dict[Tensor, str], settings: Any
    ) -> None:
        """`parameters` are those that are saved, each with the name of its module."""
        self._name, self._limit = settings.name, settings.max_grad_norm
        self.optimizers = list(optimizers.values())
        if not optimizers:
            raise InputError(
                f"{self._name}.build assigned no optimiser. Add one, as in "
                "self.optimizer = torch.optim.Adam(self.q.parameters())."
            )
        for name, optimizer in optimizers.items():
            if any(weight.requires_grad and weight not in parameters for weight in _weights_of([optimizer])):
                raise InputError(
                    f"{self._name}.{name} trains parameters that would not be saved. "
                    "Assign their module to an attribute in build."
                )
        trained = set(_weights_of(self.optimizers))
        self._untrained = {weight: name for weight, name in parameters.items() if weight not in trained}
        self.scheduled = [
            (optimizer, index)
            for optimizer in self.optimizers
            for index, group in enumerate(optimizer.param_groups)
            if "initial_lr" not in group and group.get("lr") in (_default_lr(optimizer), settings.lr.start)
        ]

    def set_lr(self, lr: float) -> None:
        """In every group that has neither a rate nor a scheduler of its own."""
        for optimizer, index in self.scheduled:
            optimizer.param_groups[index]["lr"] = lr

    def minimize(self, loss: Any, chosen: Sequence[Optimizer]) -> float:
        """One step of the `chosen` optimisers, or of all. Returns the loss."""
        self._require_differentiable(loss)
        optimizers = chosen or self.optimizers
        weights = _weights_of(optimizers)
        for weight in weights:
            weight.grad = None
        loss.backward()
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        self._require_trained(gradients, bool(chosen))
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))).item()
        if not (math.isfinite(value := loss.item()) and math.isfinite(norm)):
            what = "its loss's gradient is not finite" if math.isfinite(value) else f"its loss is {value}"
            raise NotFinite(
                f"{self._name} cannot go on: {what}. Look for a log, a root or a division at 0, and for an "
                "infinity times 0. If it diverged, lower agent.lr"
            )
        if self._limit and norm > self._limit:
            torch._foreach_mul_(gradients, self._limit / norm)
        for optimizer in optimizers:
            optimizer.step()
        return float(value)

    def _require_differentiable(self, loss: Any) -> None:
        if not isinstance(loss, Tensor):
            raise InputError(
                f"{self._name}'s loss is {'None' if loss is None else f'a {type(loss).__name__}'}. "
                "It must be a tensor that holds one number."
            )
        if loss.numel() != 1:
            raise InputError(
                f"{self._name}'s loss has shape {list(loss.shape)}. It must be one number: take its mean()."
            )
        if not loss.requires_grad:
            raise InputError(
                f"{self._name}'s loss has no gradient. Compute it from a network that is no target, "
                "outside torch.no_grad() and without detach()."
            )

    def _require_trained(self, gradients: list[Tensor], is_partial: bool) -> None:
        for weight, name in () if is_partial else self._untrained.items():
            if weight.grad is not None:
                raise InputError(
                    f"{self._name}'s loss depends on {name}, whose parameters no optimiser has. "
                    "Give them to one, or freeze them with requires_grad_(False)."
                )
        if not gradients:
            raise InputError(f"{self._name}'s loss depends on none of its optimiser's parameters.")


def _weights_of(optimizers: Sequence[Optimizer]) -> list[Tensor]:
    return [weight for each in optimizers for group in each.param_groups for weight in group["params"]]


def _default_lr(optimizer: Optimizer) -> Any:
    return getattr(inspect.signature(type(optimizer)).parameters.get("lr"), "default", ...)


class NoCrossedRows(TorchFunctionMode):
    """Refuses to broadcast [batch] against [batch, 1], which would pair every row with every other."""

    def __init__(self, name: str, rows: int) -> None:
        super().__init__()
        self._name, self._rows = name, rows

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        rows, operation = self._rows, getattr(function, "__name__", "")
        shapes = {tuple(part.shape) for part in args if isinstance(part, Tensor)}
        is_mixed = rows > 1 and shapes >= {(rows,), (rows, 1)}
        if not (is_mixed and operation.endswith("loss")):
            result = function(*args, **kwargs or {})
            if not (is_mixed and getattr(result, "shape", None) == (rows, rows)):
                return result
        raise InputError(
            f"{self._name}'s loss passes shapes [{rows}] and [{rows}, 1] to {operation.strip('_')}, "
            "which pairs every row with every other. Use squeeze(1) on the second, or [None] on the first "
            "if you mean that."
        )
