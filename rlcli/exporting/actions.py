"""Actions in ONNX: amounts in the environment's units, and an output for each part."""

import numpy as np

from rlcli.exporting.graph import Tensor
from rlcli.spaces import Actions, Part


def output_name(part: Part) -> str:
    return ".".join(map(str, ("action", *part.path)))


def output_action(action: Tensor, actions: Actions) -> None:
    """`action` holds what `Actions.numbers` does."""
    for part in actions.parts:
        numbers = action.columns(part.columns.start, part.columns.stop) if part.path else action
        action.graph.output(output_name(part), numbers, part.space.dtype, part.space.shape)


def amounts(means: Tensor, spread: np.ndarray | None, actions: Actions) -> Tensor:
    """In the environment's units and bounds. They are drawn about `means` if there is a `spread`."""
    units = means if spread is None else means + means.op("RandomNormalLike") * spread
    at = slice(len(actions.choices), None)
    return (units.cast(float) * actions.radius[at] + actions.centre[at]).clip(
        actions.low[at], actions.high[at]
    )
