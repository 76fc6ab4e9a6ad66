"""Raw observations and the networks over them, in ONNX."""

import io
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from rlcli.engines.architecture import Architecture, convolutions
from rlcli.engines.base import Approximator
from rlcli.engines.inputs import LIMIT, MEAN, SCALE, Inputs
from rlcli.errors import InputError
from rlcli.exporting.graph import OPSET, Graph, Tensor, side_by_side
from rlcli.spaces import Leaf, Spaces

MASK = "action_mask"


def input_name(leaf: Leaf) -> str:
    return ".".join(map(str, ("observation", *leaf.path)))


class Observed:
    """The graph's inputs: one for each array of an observation, and the action mask if there is one."""

    def __init__(self, graph: Graph, spaces: Spaces) -> None:
        self.graph, self._spaces, self._layout = graph, spaces, spaces.observations
        self._raw = {
            leaf.path: graph.input(input_name(leaf), leaf.raw_dtype, leaf.shape)
            for leaf in self._layout.leaves
        }

    @cached_property
    def mask(self) -> Tensor | None:
        """A flag for each choice, in the order of an action's row."""
        leaves, width = self._spaces.mask_leaves, self._spaces.actions.mask_width
        if not width:
            return None
        given = [self._raw[leaf.path].reshape(leaf.size) for leaf in leaves]
        flags = side_by_side(
            [part.cast(bool) for part in given or [self.graph.input(MASK, np.int8, [width])]]
        )
        places = self._spaces.mask_places(leaves)
        return flags.op("Gather", places, axis=1).op("Or", places < 0)

    def _stored(self, leaf: Leaf) -> Tensor:
        """What a row holds of this leaf, flat and in float64."""
        flat = self._raw[leaf.path].reshape(leaf.size).cast(float)
        if leaf.section == "category":
            return flat - leaf.low
        return (flat - leaf.origin if leaf.origin.any() else flat).cast("f4").cast(float)

    @cached_property
    def columns(self) -> Tensor:
        """As `Observations.columns`, in float64."""
        return side_by_side([self._stored(leaf) for leaf in self._layout.column_leaves])

    def _normalized(self, leaf: Leaf, inputs: Inputs) -> Tensor:
        numbers, before = self._stored(leaf), inputs.measured[: inputs.measured.index(leaf)]
        if inputs.normalize:
            moments = inputs.moments[:, sum(other.size for other in before) :][:, : leaf.size]
            numbers = ((numbers - moments[MEAN]) * moments[SCALE]).clip(-LIMIT, LIMIT)
        return numbers.cast("f4")

    def images(self, inputs: Inputs) -> list[Tensor]:
        """As the network gets them: scaled, and each [batch, channels, height, width]."""
        images = []
        for leaf in self._layout.images:
            if leaf.standardized:
                pixels = self._normalized(leaf, inputs).reshape(*leaf.shape)
            else:
                pixels = self._raw[leaf.path].cast("f4") * np.float32(leaf.pixel_scale)
            order = [0, *(axis + 1 for axis in leaf.image_axes)]
            images.append(pixels.op("Transpose", perm=order).reshape(*leaf.image_shape))
        return images

    def prepared(self, inputs: Inputs) -> list[Tensor]:
        """As `Inputs` without the images: the normalised numbers, then each category one-hot."""
        parts = [self._normalized(leaf, inputs) for leaf in inputs.measured if leaf.section != "image"]
        first = self._layout.bytes + self._layout.reals
        for column, classes in enumerate(self._layout.classes.tolist(), first):
            index = self.columns.columns(column, column + 1).cast(np.int64)
            parts.append(index.op("Equal", np.arange(classes)).cast("f4"))
        return parts


def network(approximator: Approximator, numbers: list[Tensor], images: list[Tensor]) -> Tensor:
    """The outputs, without the architecture's constants."""
    architecture = approximator.architecture
    if architecture.settings.is_custom:
        return _users_network(approximator, numbers, images)
    return built_in_network(architecture, approximator.weights.state()["named"], numbers, images)


def built_in_network(
    architecture: Architecture, weights: dict[str, np.ndarray], numbers: list[Tensor], images: list[Tensor]
) -> Tensor:
    settings, features = architecture.settings, list(numbers)
    for number, (image, leaf) in enumerate(zip(images, architecture.images, strict=True)):
        for layer, (_, _, stride) in enumerate(convolutions(leaf)):
            kernels, bias = (weights[f"image{number}.conv{layer}.{part}"] for part in ("weight", "bias"))
            image = image.op("Conv", kernels.transpose(0, 3, 1, 2), bias, strides=[stride, stride]).op("Relu")
        features.append(image.op("Transpose", perm=[0, 2, 3, 1]).op("Flatten"))
    x = side_by_side(features)
    for layer in range(len(settings.hidden) + 1):
        x = x.op("Gemm", weights[f"layer{layer}.weight"], weights[f"layer{layer}.bias"])
        if f"layer{layer}.norm_gain" in weights:
            x = x.op(
                "LayerNormalization", weights[f"layer{layer}.norm_gain"], weights[f"layer{layer}.norm_bias"]
            )
        if layer < len(settings.hidden):
            x = x.op(settings.activation.capitalize())
    return x


def _users_network(approximator: Any, numbers: list[Tensor], images: list[Tensor]) -> Tensor:
    import torch

    architecture, buffer = approximator.architecture, io.BytesIO()
    x = side_by_side(numbers) if numbers else images[0].op("Flatten").columns(0, 0)
    inputs = {f"input{index}": tensor for index, tensor in enumerate([x, *images])}
    shapes = [(architecture.inputs,), *(leaf.image_shape for leaf in architecture.images)]
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                approximator.module.body.eval(), tuple(torch.zeros(2, *shape) for shape in shapes), buffer,  # type: ignore[arg-type]
                input_names=list(inputs), dynamic_axes={name: {0: "batch"} for name in inputs},
                opset_version=OPSET, dynamo=False,
            )  # fmt: skip
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"torch cannot export {architecture.settings.name}: {cause}. Use only operations that ONNX has."
        ) from None
    return x.graph.include(onnx.load_from_string(buffer.getvalue()), inputs)
