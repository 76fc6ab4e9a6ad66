"""A network described apart from any engine: its layers, its weights' names and their first values."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlcli.config.schema import NetworkSettings
from rlcli.spaces.observations import PICTURE_SIDE, Leaf
from rlcli.state import require_memory

# Channels, kernel size and stride of each convolution.
_NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_SMALL_CNN = ((16, 3, 1),)
_INPUT_SPREAD = 2.0  # at first, of what each of the GRU's gates takes from standardised inputs
_KEEPING = (4.0, -3.0)  # the first biases of the GRU's gate z, the share of its state that a unit keeps


def convolutions(image: Leaf) -> tuple[tuple[int, int, int], ...]:
    """The CNN of Mnih et al. (2015) where it fits, else the single layer of Young and Tian (2019)."""
    return _NATURE_CNN if min(image.image_shape[1:]) >= PICTURE_SIDE else _SMALL_CNN


def layers_after(images: list[Leaf]) -> dict[str, Any]:
    """The network settings that those two CNNs come with."""
    is_large = any(convolutions(image) is _NATURE_CNN for image in images)
    return {"hidden": [512 if is_large else 128], "activation": "relu", "layer_norm": False}


@dataclass(frozen=True)
class Architecture:
    """A network, described apart from any engine."""

    settings: NetworkSettings
    inputs: int  # numbers in each row of inputs, besides the images
    outputs: int
    images: tuple[Leaf, ...] = ()
    constants: int = 0  # further outputs that are learned but ignore the input
    output_gain: float | None = None  # orthogonal initialisation with this gain last; None is uniform
    max_grad_norm: float | None = None
    memory: int = 0  # the width of a GRU between `encoder` and `head`
    states_from_end: int = 0  # where its state begins in a row, in columns before the link

    @property
    def encoder(self) -> "Architecture":
        """With memory: any CNN and one linear layer, or a user's module, to what the GRU's gates take."""
        settings = self.settings.model_copy(update={"hidden": []})
        # Orthogonal weights would spread a few inputs thinly over many gates, too faint to be remembered.
        gain = 1.0 if self.images else _INPUT_SPREAD * math.sqrt(max(1, 3 * self.memory / self.inputs))
        return Architecture(settings, self.inputs, 3 * self.memory, self.images, output_gain=gain)

    @property
    def head(self) -> "Architecture":
        """With memory: the MLP, from the GRU's new state and the inputs other than images."""
        settings = self.settings.model_copy(update={"name": "auto", "kwargs": {}})
        return replace(self, settings=settings, inputs=self.memory + self.inputs, images=(), memory=0)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every weight's name and shape, in the order in which both engines and checkpoints hold them."""
        shapes: dict[str, tuple[int, ...]] = {}
        if memory := self.memory:
            shapes = {f"encoder.{name}": shape for name, shape in self.encoder.shapes().items()}
            shapes |= {"memory.weight": (memory, 3 * memory), "memory.bias": (3 * memory,)}
            return shapes | self.head.shapes()
        fan_in = self.inputs
        for number, image in enumerate(self.images):
            channels, height, width = image.image_shape
            for layer, (filters, size, stride) in enumerate(convolutions(image)):
                shapes[f"image{number}.conv{layer}.weight"] = (filters, size, size, channels)
                shapes[f"image{number}.conv{layer}.bias"] = (filters,)
                channels, height, width = filters, (height - size) // stride + 1, (width - size) // stride + 1
            fan_in += channels * height * width
        for layer, fan_out in enumerate([*self.settings.hidden, self.outputs]):
            shapes[f"layer{layer}.weight"] = (fan_in, fan_out)
            shapes[f"layer{layer}.bias"] = (fan_out,)
            if self.settings.layer_norm and layer < len(self.settings.hidden):
                shapes[f"layer{layer}.norm_gain"] = shapes[f"layer{layer}.norm_bias"] = (fan_out,)
            fan_in = fan_out
        return shapes | ({"constants": (self.constants,)} if self.constants else {})

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    def named(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a flat parameter array, by name."""
        shapes = self.shapes()
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}

    def initial_parameters(self, rng: np.random.Generator | None) -> np.ndarray:
        """The same on every engine. Without `rng` they are left at zero, for a checkpoint to fill."""
        self.require_room()
        if self.memory:
            encoder, (weight, bias) = self.encoder.initial_parameters(rng), self.initial_recurrence(rng)
            return np.concatenate([encoder, weight.ravel(), bias, self.head.initial_parameters(rng)])
        flat = np.zeros(self.size, np.float32)
        if rng is None:
            return flat
        named = self.named(flat)
        for name, weight in named.items():
            if name.endswith("norm_gain"):
                weight[:] = 1
            elif name.endswith("weight"):
                matrix = weight if weight.ndim == 2 else weight.reshape(len(weight), -1).T
                if self.output_gain is None:
                    for part in (weight, named[name.replace("weight", "bias")]):
                        part[...] = rng.uniform(-1, 1, part.shape) / math.sqrt(len(matrix))
                else:
                    is_last = name == f"layer{len(self.settings.hidden)}.weight"
                    gain = self.output_gain if is_last else math.sqrt(2)
                    matrix[...] = _orthogonal(matrix.shape, rng) * gain
        return flat

    def initial_recurrence(self, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        """The GRU's weight and bias. Its units start with memories from one step long to dozens."""
        self.require_room()
        memory = self.memory
        weight, bias = np.zeros((memory, 3 * memory), np.float32), np.zeros(3 * memory, np.float32)
        if rng:
            weight[:] = np.hstack([_orthogonal((memory, memory), rng) for _ in range(3)])
            bias[memory : 2 * memory] = np.linspace(*_KEEPING, memory)
        return weight, bias

    def require_room(self) -> None:
        keys = "agent.memory or agent.network.hidden" if self.memory else "agent.network.hidden"
        require_memory(20 * self.size, f"A network of {self.size:,} weights", f"Lower {keys}.")


def _orthogonal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return q if q.shape == shape else q.T
