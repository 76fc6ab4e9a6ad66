"""The torch engine's dense layer, x W + b, with a faster way for batches on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_ENOUGH_ROWS = 16  # for the faster way to pay for its calls into Python


def dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if x.shape[0] < _ENOUGH_ROWS or not x.is_cpu:
        return torch.addmm(bias, x, weight)
    layer = _Dense.apply if torch.is_grad_enabled() else _affine
    outputs: Tensor = layer(x, weight, bias)
    return outputs


@np.errstate(all="ignore")  # the engine reports divergence itself
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """On AMD's processors NumPy's BLAS is twice as fast as torch's, but their threads would compete."""
    if torch.get_num_threads() == 1:
        return np.dot(left, right, out=out)
    target = None if out is None else torch.from_numpy(out)
    return torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=target).numpy()


def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.from_numpy(_multiply(x.numpy(), weight.numpy())).add_(bias)


class _Dense(torch.autograd.Function):
    """It writes straight to the parameters' `grad`, where autograd would allocate a gradient and add it."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight, bias)
        return _affine(x, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, None, None]:
        (x, weight, bias), delta = context.saved_tensors, gradients[0].numpy()
        torch.sum(gradients[0], 0, out=bias.grad)
        _multiply(x.numpy().T, delta, weight.grad.numpy())
        earlier = (
            torch.from_numpy(_multiply(delta, weight.numpy().T)) if context.needs_input_grad[0] else None
        )
        return earlier, None, None
