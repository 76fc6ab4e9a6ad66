"""Linear functions and their feature maps in ONNX."""

import numpy as np

from rlcli.engines.linear.features import Basis, Grid, Raw
from rlcli.engines.linear.function import LinearFunction
from rlcli.errors import InputError
from rlcli.exporting.functions import Observed
from rlcli.exporting.graph import Tensor, side_by_side


def linear(function: LinearFunction, observed: Observed) -> Tensor:
    """As `LinearFunction.encode(...).outputs`, in float64."""
    features, outputs = function.features, function.outputs
    if not isinstance(features, Grid | Basis | Raw):
        raise InputError(
            f"{function.settings.name} is Python code, which cannot become ONNX. Train with built-in "
            "features, or act through rlcli.load."
        )
    points = side_by_side([observed._stored(leaf) for leaf in function.columns.leaves])
    if function.shape == "state-action":  # a row for each action, which is the last dimension
        width = function.bounds.shape[1]
        actions = np.pad(np.arange(outputs, dtype=float)[:, None], [(0, 0), (width, 0)])
        points = (points.op("Pad", [0, 0, 0, 1]).reshape(1, width + 1) + actions).reshape(width + 1)
    table = function.weights.reshape(-1, features.size).T  # a column for each output of a row
    if isinstance(features, Grid):
        values = observed.graph.op("Gather", table, _active_tiles(features, points)).sum(1)
    else:
        values = (_raw(features, points) if isinstance(features, Raw) else _basis(features, points)) @ table
    return values.reshape(outputs)


def _active_tiles(grid: Grid, points: Tensor) -> Tensor:
    low, high = grid.bounds
    positions = ((points - low + grid.margins) * grid.tiles / (high - low + 2 * grid.margins)).clip(
        0.0, grid.tiles
    )
    cells = (positions.reshape(1, len(low)) + grid.offsets).op("Min", grid.cells - 1.0).cast(np.int64)
    return ((cells * grid.strides[1:]).sum(2) + np.arange(grid.active) * grid.strides[0]).op("Mod", grid.size)


def _raw(features: Raw, points: Tensor) -> Tensor:
    centre, radius = features.scaling
    sources = np.repeat(np.arange(len(centre)), np.maximum(features.classes, 1))  # each feature's column
    levels = np.hstack([np.arange(max(classes, 1), dtype=float) for classes in features.classes])
    points = points.op("Gather", sources, axis=1)
    numbers, one_hot = (points - centre[sources]) / radius[sources], points.op("Equal", levels).cast(float)
    is_category = 1.0 * (features.classes[sources] > 0)
    return (numbers * (1 - is_category) + one_hot * is_category).op("Pad", [0, 0, 0, int(features.bias)], 1.0)


def _basis(features: Basis, points: Tensor) -> Tensor:
    low, high = features.bounds
    u = ((points - low) / (high - low)).clip(0.0, 1.0)
    if features.kind == "fourier":  # runtimes have a cosine only in float32, so the angle is first made small
        angles = (u @ features.table.T).op("Mod", 2.0, fmod=1) * np.pi
        return angles.cast("f4").op("Cos").cast(float)
    u = u.reshape(1, len(low))
    if features.kind == "rbf":
        return ((u - features.table).op("Pow", 2.0).sum(2) / (-2 * features.width**2)).op("Exp")
    return (u * 2.0 - 1.0).op("Pow", features.table).op("ReduceProd", axes=[2], keepdims=0)
