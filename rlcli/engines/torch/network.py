"""The torch engine: autograd from the output gradient, and fused Adam over one flat tensor."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from rlcli.engines.architecture import Architecture
from rlcli.engines.base import ADAM_BETAS, ADAM_EPSILON, Approximator, InputGradient, check_gradient
from rlcli.engines.torch.cuda_graphs import Graphs
from rlcli.engines.torch.modules import Network
from rlcli.engines.torch.state import Tensors

_FLUSH_EVERY = 64  # updates between flushes of Adam's tiny moments, since denormal floats are slow on a CPU
_TINY = 1e-30


class TorchNetwork(Approximator):
    def __init__(self, architecture: Architecture, rng: np.random.Generator | None, device: str) -> None:
        self.architecture = architecture
        self.device = torch.device(device)
        self.module = Network(architecture, rng).to(self.device)
        self._custom = architecture.settings.is_custom
        tensors = self.module.tensors()
        trained = list({id(t): t for t in tensors.values() if t.requires_grad}.values())
        self._untrained = [tensor for tensor in tensors.values() if not tensor.requires_grad]

        # Each weight and its gradient become views of one tensor, so clipping and Adam are one kernel each.
        self.parameters = torch.cat([weight.detach().flatten() for weight in trained])
        self.gradient = torch.zeros_like(self.parameters)
        sizes = [weight.numel() for weight in trained]
        for weight, value, slope in zip(
            trained, self.parameters.split(sizes), self.gradient.split(sizes), strict=True
        ):
            weight.data = value.view(weight.shape)
            weight.grad = slope.view(weight.shape)
        self._moments = self.parameters.new_zeros(2, len(self.parameters))
        self._adam_steps = self.parameters.new_zeros(())
        self._means, self._squares = self._moments
        self._norm = self.parameters.new_zeros(())
        self._steps = 0

        self.weights = Tensors({"named": tensors})
        self.optimizer = _Adam(self)
        self._predict: Callable[[Tensor], Tensor] = self.module.forward
        self._forward: Callable[[Tensor], Tensor] = self.module.forward
        self._on_cpu = self.device.type == "cpu"
        # A user's module may not be capturable, nor may anything on ROCm, which also goes by "cuda".
        if self.device.type == "cuda" and not self._custom and not torch.version.hip:
            graphs = Graphs(self.module)
            self._predict, self._forward = graphs.predict, graphs.forward

    def _upload(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        if self._custom:
            self.module.eval()
        with torch.no_grad():
            if self._on_cpu:
                return np.ascontiguousarray(self._predict(torch.from_numpy(inputs)).numpy())
            return self._predict(self._upload(inputs)).contiguous().numpy(force=True)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        if self._custom:
            self.module.train()
        with torch.enable_grad():
            self._outputs = self._forward(self._upload(inputs))
        outputs = self._outputs.numpy(force=True).copy()
        check_gradient(self._norm.item())  # the last step's, read now that the device has had to finish
        return outputs

    def differentiate(self, inputs: np.ndarray) -> tuple[np.ndarray, InputGradient]:
        if self._custom:
            self.module.eval()
        with torch.enable_grad():
            outputs = self.module(given := self._upload(inputs).requires_grad_())
        pixels = sum(image.size for image in self.architecture.images if image.standardized)  # these lead

        def input_gradient(output_gradient: np.ndarray) -> np.ndarray:
            slopes = self._upload(np.ascontiguousarray(output_gradient, np.float32))
            (found,) = torch.autograd.grad(outputs, given, slopes, retain_graph=True, materialize_grads=True)
            return found[:, pixels : pixels + self.architecture.inputs].numpy(force=True)

        return outputs.numpy(force=True).copy(), input_gradient

    def step(self, output_gradient: np.ndarray, lr: float) -> None:
        self.gradient.zero_()
        self._outputs.backward(self._upload(np.ascontiguousarray(output_gradient, np.float32)))
        del self._outputs  # a graph left alive would tie the next CUDA capture to this stream
        self._norm = torch.dot(self.gradient, self.gradient).sqrt_()
        limit = self.architecture.max_grad_norm
        if limit and not (self._on_cpu and self._norm.item() < limit):  # on a GPU, looking would cost more
            self.gradient.mul_((limit / (self._norm + 1e-6)).clamp_(max=1))
        adam(
            [self.parameters], [self.gradient], [self._means], [self._squares], [], [self._adam_steps],
            fused=True, amsgrad=False, beta1=ADAM_BETAS[0], beta2=ADAM_BETAS[1], lr=lr,
            weight_decay=0.0, eps=ADAM_EPSILON, maximize=False,
        )  # fmt: skip
        self._steps += 1
        if self._on_cpu and self._steps % _FLUSH_EVERY == 0:
            self._moments.masked_fill_(self._moments.abs() < _TINY, 0)

    def follow(self, source: Self, tau: float = 1.0) -> None:
        if tau == 1:
            self.parameters.copy_(source.parameters)
        else:
            self.parameters.lerp_(source.parameters, tau)
        for mine, theirs in zip(self._untrained, source._untrained, strict=True):
            mine.copy_(theirs)


class _Adam(Tensors):
    """The optimiser's state, in the same form as the compiled engine's."""

    def __init__(self, network: TorchNetwork) -> None:
        super().__init__({"moments": network._moments})
        self._network = network

    def state(self) -> dict[str, object]:
        return super().state() | {"steps": self._network._steps}

    def restore(self, state: dict) -> None:
        super().restore(state)
        self._network._steps = state["steps"]
        self._network._adam_steps.fill_(state["steps"])
