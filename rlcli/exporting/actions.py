"""Actions in ONNX: taking them from an actor's outputs, and an output for each of their parts."""

import numpy as np

from rlcli.exporting.graph import Tensor, side_by_side
from rlcli.spaces import Actions, Part


def output_name(part: Part) -> str:
    return ".".join(map(str, ("action", *part.path)))


def output_action(action: Tensor, actions: Actions) -> None:
    """`action` holds what `Actions.numbers` does."""
    for part in actions.parts:
        numbers = action.columns(part.columns.start, part.columns.stop) if part.path else action
        action.graph.output(output_name(part), numbers, part.space.dtype, part.space.shape)


def draw(chances: Tensor) -> Tensor:
    """A column of indices drawn by these chances. Of exponential clocks with those rates, the first rings."""
    waits = chances.op("RandomUniformLike", low=1e-30, high=1 - 1e-7).op("Log").op("Neg")
    return (chances / waits).op("ArgMax", axis=1)


def choices(logits: Tensor, actions: Actions, sampled: bool) -> tuple[Tensor, Tensor]:
    """The choices made, and the chance of every choice. A masked one's logit is minus infinity."""
    stops = np.cumsum(actions.choices)
    heads = [logits.columns(start, stop) for start, stop in zip(stops - actions.choices, stops, strict=True)]
    chances = [head.op("Softmax") for head in heads]
    taken = [draw(head) for head in chances] if sampled else [head.op("ArgMax", axis=1) for head in heads]
    return side_by_side(taken).cast(float) + actions.low[: len(heads)], side_by_side(chances)


def amounts(means: Tensor, spread: np.ndarray | None, actions: Actions) -> Tensor:
    """In the environment's units and bounds. They are drawn about `means` if there is a `spread`."""
    units = means if spread is None else means + means.op("RandomNormalLike") * spread
    at = slice(len(actions.choices), None)
    return (units.cast(float) * actions.radius[at] + actions.centre[at]).clip(
        actions.low[at], actions.high[at]
    )
