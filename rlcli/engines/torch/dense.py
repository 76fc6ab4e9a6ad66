"""The torch engine's dense layer, x W + b, with a faster way for batches on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_ENOUGH_ROWS = 16  # for the faster way to pay for its calls into Python


def dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On AMD's processors NumPy's BLAS is twice as fast as torch's, but their threads would compete."""
    if x.shape[0] < _ENOUGH_ROWS or not x.is_cpu or torch.get_num_threads() > 1:
        return torch.addmm(bias, x, weight)
    layer = _Dense.apply if torch.is_grad_enabled() else _affine
    outputs: Tensor = layer(x, weight, bias)
    return outputs


@np.errstate(all="ignore")  # the engine reports divergence itself
def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.from_numpy(np.dot(x.numpy(), weight.numpy())).add_(bias)


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _affine(x, weight, bias)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (x, weight), (delta,) = context.saved_tensors, gradients
        if torch.is_grad_enabled():  # the gradient is itself to be differentiated
            return delta @ weight.T, x.T @ delta, delta.sum(0)
        slopes = delta.numpy()
        earlier = torch.from_numpy(np.dot(slopes, weight.numpy().T)) if context.needs_input_grad[0] else None
        return earlier, torch.from_numpy(np.dot(x.numpy().T, slopes)), delta.sum(0)
