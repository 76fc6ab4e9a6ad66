"""Raw observations and the networks over them, in ONNX."""

import io
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from rlcli.engines.architecture import convolutions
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
        self.graph, self._layout, self._mask_width = graph, spaces.observations, spaces.actions.mask_width
        self._raw = {
            leaf.path: graph.input(input_name(leaf), leaf.space["dtype"], leaf.shape)
            for leaf in self._layout.leaves
        }

    @cached_property
    def mask(self) -> Tensor | None:
        return self.graph.input(MASK, np.int8, [self._mask_width]).cast(bool) if self._mask_width else None

    @cached_property
    def columns(self) -> Tensor:
        """As `Observations.columns`, in float64."""
        parts = []
        for leaf in self._layout.column_leaves:
            flat = self._raw[leaf.path].reshape(leaf.size)
            is_category = leaf.section == "category"
            parts.append(flat.cast(float) - leaf.low if is_category else flat.cast("f4").cast(float))
        return side_by_side(parts)

    @cached_property
    def images(self) -> list[Tensor]:
        """Each as [batch, channels, height, width], scaled to at most 1."""
        return [
            self._raw[leaf.path].cast("f4")
            .op("Transpose", perm=[0, *(axis + 1 for axis in leaf.image_axes)])
            .reshape(*leaf.image_shape) * np.float32(leaf.image_scale)
            for leaf in self._layout.images
        ]  # fmt: skip

    def prepared(self, inputs: Inputs) -> list[Tensor]:
        """As `Inputs`: the normalised numbers, then each category one-hot."""
        parts = []
        if count := inputs.moments.shape[1]:
            numbers = self.columns.columns(0, count)
            if inputs.normalize:
                numbers = ((numbers - inputs.moments[MEAN]) * inputs.moments[SCALE]).clip(-LIMIT, LIMIT)
            parts.append(numbers)
        for column, classes in enumerate(self._layout.classes.tolist(), count):
            parts.append(
                self.columns.columns(column, column + 1).cast(np.int64).op("Equal", np.arange(classes))
            )
        return [part.cast("f4") for part in parts]


def network(approximator: Approximator, numbers: list[Tensor], images: list[Tensor]) -> Tensor:
    """The outputs, without the architecture's constants."""
    architecture = approximator.architecture
    settings = architecture.settings
    if settings.is_custom:
        return _users_network(approximator, numbers, images)
    weights, features = approximator.weights.state()["named"], list(numbers)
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
