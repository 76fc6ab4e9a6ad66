"""What a user's `policy` may return, as rows of numbers that the built-in ways of acting take."""

from enum import Enum
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical, Independent, Normal, TanhTransform, TransformedDistribution

from rlcli.errors import InputError
from rlcli.spaces import Actions


class Kind(Enum):
    """Each value is how a message names it."""

    VALUES = "a tensor of action values"
    CATEGORICAL = "a Categorical"
    ACTIONS = "a tensor of actions"
    NORMAL = "a Normal"
    SQUASHED = "a Normal under a TanhTransform"

    @property
    def continuous(self) -> bool:
        return self not in (Kind.VALUES, Kind.CATEGORICAL)


def _unwrapped(result: Any) -> Any:
    return _unwrapped(result.base_dist) if isinstance(result, Independent) else result


def _kind_of(result: Any, continuous: bool) -> Kind | None:
    if isinstance(result, Tensor):
        return Kind.ACTIONS if continuous else Kind.VALUES
    if isinstance(result, TransformedDistribution):
        is_tanh = list(map(type, result.transforms)) == [TanhTransform]
        return Kind.SQUASHED if is_tanh and isinstance(_unwrapped(result.base_dist), Normal) else None
    if isinstance(result, Categorical):
        return Kind.CATEGORICAL
    return Kind.NORMAL if isinstance(result, Normal) else None


def _parameters(result: Any) -> list[Tensor]:
    if isinstance(result, Independent | TransformedDistribution):
        return _parameters(result.base_dist)
    if isinstance(result, Normal):
        return [result.loc, result.scale.log()]
    return [result.logits if isinstance(result, Categorical) else result]


def as_rows(result: Any) -> Tensor:
    """Values, actions or logits; of a Normal, the means and then the logarithms of the spreads."""
    parts = _parameters(result)
    return (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).float()


def checked_kind(result: Any, rows: int, actions: Actions, allowed: tuple[Kind, ...], name: str) -> Kind:
    """The kind of what `policy` returned for this many `rows`, which must fit the action space."""
    fitting = [kind for kind in allowed if kind.continuous == actions.continuous]
    shape = [rows, actions.count or actions.width]
    if (kind := _kind_of(_unwrapped(result), actions.continuous)) not in fitting:
        raise InputError(
            f"{name}.policy returned a {type(result).__name__}. For {actions.kind} actions it must return "
            f"{' or '.join(kind.value for kind in fitting)}."
        )
    if (found := list(_parameters(result)[0].shape)) != shape:
        raise InputError(
            f"{name}.policy returned {kind.value} of shape {found} for a batch of {rows}. It must be {shape}."
        )
    return kind
