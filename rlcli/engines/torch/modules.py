"""The torch modules behind the torch engine: the built-in CNN and MLP, or a user's own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlcli.config.references import require_signature
from rlcli.engines.architecture import Architecture, convolutions
from rlcli.engines.torch.dense import dense
from rlcli.errors import InputError


def split_inputs(
    architecture: Architecture, inputs: Tensor, for_users: bool = False
) -> tuple[Tensor, list[Tensor]]:
    """The numbers, and each image as [batch, channels, height, width]. Bytes become floats only here."""
    if not architecture.images:
        return inputs, []
    # Channels last is faster, but a user's module may call `view`, which needs the usual order.
    layout = torch.contiguous_format if for_users or architecture.settings.is_custom else torch.channels_last
    sizes = [leaf.size for leaf in architecture.images if leaf.standardized]
    words = [leaf.words for leaf in architecture.images if not leaf.standardized]
    parts = inputs.split([*sizes, architecture.inputs, *words], dim=1)
    standardized, packed, images = iter(parts), iter(parts[len(sizes) + 1 :]), []
    for leaf in architecture.images:
        pixels = next(standardized if leaf.standardized else packed)
        if not leaf.standardized and leaf.dtype == np.uint8:
            pixels = pixels.view(torch.uint8)[:, : leaf.size]
        pixels = pixels.reshape(-1, *leaf.shape).permute(0, *(axis + 1 for axis in leaf.image_axes))
        pixels = pixels.reshape(-1, *leaf.image_shape).contiguous(memory_format=layout)
        pixels = pixels.to(torch.float32, copy=True)
        images.append(pixels if leaf.pixel_scale is None else pixels.mul_(leaf.pixel_scale))
    return parts[len(sizes)], images


class BuiltIn(nn.Module):
    """A CNN for each image, then an MLP. It has the weights that `Architecture.shapes` lists."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator | None) -> None:
        super().__init__()
        initial = architecture.named(architecture.initial_parameters(rng))
        initial.pop("constants", None)
        self.named = {name: nn.Parameter(torch.from_numpy(array)) for name, array in initial.items()}
        self.registered = nn.ParameterList(self.named.values())
        self._activation = torch.relu_ if architecture.settings.activation == "relu" else torch.tanh_
        self._convolutions: list[list[tuple[Any, ...]]] = [
            [(*self._of(f"image{number}.conv{i}"), layer[2]) for i, layer in enumerate(convolutions(image))]
            for number, image in enumerate(architecture.images)
        ]
        *self._hidden, self._last = (
            self._of(f"layer{i}") for i in range(len(architecture.settings.hidden) + 1)
        )

    def _of(self, layer: str) -> list[Any]:
        return [weight for name, weight in self.named.items() if name.startswith(f"{layer}.")]

    def forward(self, x: Tensor, *images: Tensor) -> Tensor:
        if images:
            features = [x] if x.shape[1] else []
            for image, layers in zip(images, self._convolutions, strict=True):
                for weight, bias, stride in layers:
                    image = functional.conv2d(image, weight.permute(0, 3, 1, 2), bias, stride).relu_()
                features.append(image.permute(0, 2, 3, 1).flatten(1))
            x = torch.cat(features, 1) if len(features) > 1 else features[0]
        for weight, bias, *norm in self._hidden:
            x = dense(x, weight, bias)
            x = self._activation(functional.layer_norm(x, bias.shape, *norm) if norm else x)
        return dense(x, *self._last)


def keep_plain_tensors(module: nn.Module) -> None:
    """Make each tensor attribute a buffer, so that it is saved and moves to the device with the rest."""
    for part in module.modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, Tensor) and not value.requires_grad:
                delattr(part, name)
                part.register_buffer(name, value)


def _custom(architecture: Architecture, rng: np.random.Generator | None) -> nn.Module:
    """The user's module, checked against its interface."""
    module_class, settings = architecture.settings.plug_in()
    name, shapes = architecture.settings.name, [leaf.image_shape for leaf in architecture.images]
    interface = (
        "A network is a torch.nn.Module with __init__(self, settings, inputs, images, outputs) "
        "and forward(self, x, *images)."
    )
    if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
        raise InputError(f"{name} is not a torch.nn.Module. {interface}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)) if rng else 0)
        arguments = (settings, architecture.inputs, shapes, architecture.outputs)
        require_signature(module_class, arguments, name, interface)
        module = module_class(*arguments).eval()
        keep_plain_tensors(module)
        for rows in (2, 1):
            sample = (
                torch.zeros(rows, architecture.inputs),
                *(torch.zeros(rows, *shape) for shape in shapes),
            )
            require_signature(module.forward, sample, f"{name}.forward", interface)
            with torch.no_grad():
                found = getattr(module(*sample), "shape", None)
            if found != (rows, architecture.outputs):
                raise InputError(
                    f"{name}.forward returned {'no tensor' if found is None else f'shape {tuple(found)}'} "
                    f"for a batch of {rows}. It must return ({rows}, {architecture.outputs})."
                )
    if not any(weight.requires_grad for weight in module.parameters()):
        raise InputError(f"{name} has no parameters to train. Assign its layers to attributes in __init__.")
    return module


class Network(nn.Module):
    """Rows of inputs to rows of outputs, the architecture's constants included."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator | None) -> None:
        super().__init__()
        self.architecture = architecture
        self.body = (_custom if architecture.settings.is_custom else BuiltIn)(architecture, rng)
        self.constants = nn.Parameter(torch.zeros(architecture.constants)) if architecture.constants else None
        self._run = self.body.__call__ if architecture.settings.is_custom else self.body.forward

    def tensors(self) -> dict[str, Tensor]:
        """Everything that a checkpoint holds, by name."""
        named: dict[str, Tensor] = dict(
            self.body.named if isinstance(self.body, BuiltIn) else self.body.state_dict(keep_vars=True)
        )
        return named if self.constants is None else named | {"constants": self.constants}

    def forward(self, inputs: Tensor) -> Tensor:
        numbers, images = split_inputs(self.architecture, inputs)
        outputs: Tensor = self._run(numbers, *images)
        if self.constants is None:
            return outputs
        return torch.cat([outputs, self.constants.expand(len(outputs), -1)], 1)
