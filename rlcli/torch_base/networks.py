"""Observations as torch users expect them, and the configured network as a module over those."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcli.engines.architecture import Architecture
from rlcli.engines.torch.modules import BuiltIn, Network
from rlcli.errors import InputError

Observations = Any  # a tensor of numbers, a tensor of images, or a tuple of the numbers and each image


def joined(numbers: Tensor, images: list[Tensor]) -> Observations:
    if not images:
        return numbers
    return images[0] if len(images) == 1 and not numbers.shape[1] else (numbers, *images)


class ConfiguredNetwork(nn.Module):
    """`agent.network`. What follows the observations in a call, such as an action, joins their numbers."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator | None) -> None:
        super().__init__()
        self.body = Network(architecture, rng).body
        self.is_built_in = isinstance(self.body, BuiltIn)
        self._inputs = architecture.inputs

    def forward(self, observations: Observations, *extra: Tensor) -> Tensor:
        if isinstance(observations, tuple):
            numbers, *images = observations
        elif observations.dim() == 4:
            numbers, images = observations[:, 0, 0, :0], [observations]
        else:
            numbers, images = observations, []
        if extra:
            numbers = torch.cat([numbers, *extra], 1)
        if numbers.shape[1:] != (self._inputs,):
            raise InputError(
                f"A network made for [batch, {self._inputs}] numbers was given {list(numbers.shape)}. "
                "Pass it the observations, then as many numbers as make_network was told of in extra_inputs."
            )
        outputs: Tensor = (self.body.forward if self.is_built_in else self.body)(numbers, *images)
        return outputs


@torch.no_grad()
def follow(target: nn.Module, source: nn.Module, tau: float) -> None:
    """Move the parameters the fraction `tau` of the way to those of `source`, and copy its buffers."""
    if weights := list(target.parameters()):
        torch._foreach_lerp_(weights, list(source.parameters()), tau)  # type: ignore[arg-type]
    for mine, theirs in zip(target.buffers(), source.buffers(), strict=True):
        mine.copy_(theirs)
