"""Feature maps x(S) for linear value functions. Each gives only its active features: indices and values."""

import itertools
import math
from abc import ABC, abstractmethod

import numpy as np

from rlcli.compiling import kernel
from rlcli.config.references import require_signature
from rlcli.config.schema import FeatureSettings
from rlcli.errors import InputError, NotFinite

LOW, HIGH = 0, 1
_MOST_DENSE_FEATURES = 10**6
_MOST_TABLE_ROWS = 10**7

# What a null `tiles` means for up to 2 dimensions, up to 4, and more; then the same for least squares.
_SIDES = {"tiles": (8, 6, 3), "aggregation": (8, 6, 3), "rbf": (12, 5, 3)}
_FEW_SIDES = {"tiles": (4, 2, 1), "aggregation": (8, 6, 2), "rbf": (6, 4, 2)}


class FeatureMap(ABC):
    size: int  # features in all
    active: int  # features given for each point

    @abstractmethod
    def encode(self, points: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        """Fill `indices` and `values`, each [points, active], from arrays made by `buffers`."""

    def buffers(self, points: int) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(np.arange(self.active), (points, 1)), np.ones((points, self.active))


class Grid(FeatureMap):
    """Tile coding. With one tiling it is state aggregation, and with a cell for each value, a table.

    Tiling t is shifted by t (2j + 1) / tilings of a tile along dimension j, as Sutton and Barto advise.
    """

    def __init__(
        self, bounds: np.ndarray, levels: np.ndarray, tiles: np.ndarray, tilings: int, limit: int
    ) -> None:
        exact = (levels > 0) & (levels <= tiles)  # whole numbers with a cell each need no offsets
        self.bounds, self.active = bounds, 1 if exact.all() else tilings
        shifted = ~exact & (self.active > 1)
        self.tiles = np.where(exact, levels, tiles).astype(float)
        self.margins = np.where(levels > 0, 0.5, 0.0)  # centres whole numbers in their cells
        steps = np.outer(np.arange(self.active), 2 * np.arange(len(tiles)) + 1) % self.active
        self.offsets = steps / self.active * shifted
        self.cells = self.tiles.astype(np.int64) + shifted
        cells = math.prod(self.cells.tolist())
        self.size = min(self.active * cells, limit)
        if self.active * cells > limit:  # a hash: random strides, modulo the table's size
            self.strides = np.random.default_rng(0).integers(limit, size=len(tiles) + 1) | 1
        else:
            self.strides = np.cumprod([1, *self.cells[::-1]])[::-1].copy()  # a whole tiling's comes first
        self._plan = np.vstack([self.margins, self.tiles, self.cells - 1, self.strides[1:], self.offsets])
        self._tiling_stride = int(self.strides[0])

    def encode(self, points: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        _tile(points, self.bounds, self._plan, self._tiling_stride, self.size, indices)


@kernel
def _tile(
    points: np.ndarray,
    bounds: np.ndarray,
    plan: np.ndarray,
    tiling_stride: int,
    size: int,
    indices: np.ndarray,
) -> None:
    margins, tiles, last_cells, strides, offsets = plan[0], plan[1], plan[2], plan[3], plan[4:]
    for i in range(len(points)):
        for t in range(len(offsets)):
            indices[i, t] = t * tiling_stride
        for j in range(points.shape[1]):
            span = bounds[HIGH, j] - bounds[LOW, j] + 2 * margins[j]
            position = min(max((points[i, j] - bounds[LOW, j] + margins[j]) * tiles[j] / span, 0.0), tiles[j])
            for t in range(len(offsets)):
                indices[i, t] += int(min(position + offsets[t, j], last_cells[j])) * int(strides[j])
        for t in range(len(offsets)):
            if indices[i, t] >= size:
                indices[i, t] %= size


class Basis(FeatureMap):
    """A dense basis over the point u, scaled to [0, 1], with a feature for each row c of `table`.

    fourier: cos(pi c.u).  rbf: exp(-|u - c|^2 / 2 width^2).  polynomial: the product of (2u - 1)^c.
    """

    KINDS = ("fourier", "rbf", "polynomial")

    def __init__(self, kind: str, bounds: np.ndarray, order: int, centres: int, width: float) -> None:
        """`width` is in units of the spacing of the centres."""
        self.kind, self.bounds, dimensions = kind, bounds, bounds.shape[1]
        per_dimension = centres if kind == "rbf" else order + 1
        count = math.comb(dimensions + order, order) if kind == "polynomial" else per_dimension**dimensions
        if count > _MOST_DENSE_FEATURES or count * dimensions > 10 * _MOST_TABLE_ROWS:
            raise InputError(
                f"{kind} features of {dimensions} numbers would be more than {_MOST_DENSE_FEATURES:,}. "
                "Lower agent.features.order or agent.features.tiles, or use tiles."
            )
        if kind == "polynomial":  # every product of total degree up to `order`
            factors = np.array([*itertools.combinations_with_replacement(range(dimensions + 1), order)], int)
            self.table = np.array([np.bincount(f, minlength=dimensions + 1)[1:] for f in factors], float)
        else:
            self.table = np.array(list(itertools.product(range(per_dimension), repeat=dimensions)), float)
        spacing = 1 / max(centres - 1, 1)
        self.width = width * spacing
        if kind == "rbf":
            self.table *= spacing
        self.size = self.active = len(self.table)
        self._kind, self._unit = self.KINDS.index(kind), np.zeros(dimensions)
        # A product's row lists its few factors, so that it costs nothing for the dimensions that it lacks.
        self._rows = factors - 1.0 if kind == "polynomial" else self.table

    def encode(self, points: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        _basis(self._kind, points, self.bounds, self._rows, self.width, self._unit, values)


@kernel
def _basis(
    kind: int,
    points: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    width: float,
    u: np.ndarray,
    values: np.ndarray,
) -> None:
    for i in range(len(points)):
        for j in range(len(u)):
            u[j] = min(max((points[i, j] - bounds[LOW, j]) / (bounds[HIGH, j] - bounds[LOW, j]), 0.0), 1.0)
        for k in range(len(table)):
            total = 0.0
            if kind == 0:
                for j in range(len(u)):
                    total += table[k, j] * u[j]
                values[i, k] = np.cos(np.pi * total)
            elif kind == 1:
                for j in range(len(u)):
                    total += (u[j] - table[k, j]) * (u[j] - table[k, j])
                values[i, k] = np.exp(-total / (2 * width * width))
            else:
                values[i, k] = 1
                for factor in range(table.shape[1]):
                    if table[k, factor] >= 0:
                        values[i, k] *= 2 * u[int(table[k, factor])] - 1


class Raw(FeatureMap):
    """Each number less its centre and over its radius, each category one-hot, then a 1 if `bias`."""

    def __init__(self, scaling: np.ndarray, classes: np.ndarray, bias: bool) -> None:
        self.scaling, self.classes, self.bias = scaling, classes, bias
        self.size = self.active = int(np.maximum(classes, 1).sum()) + bias

    def encode(self, points: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        _raw(points, self.scaling, self.classes, values)


@kernel
def _raw(points: np.ndarray, scaling: np.ndarray, classes: np.ndarray, values: np.ndarray) -> None:
    centre, radius = scaling[0], scaling[1]
    for i in range(len(points)):
        start = 0
        for j in range(len(classes)):
            values[i, start] = (points[i, j] - centre[j]) / radius[j]
            for k in range(classes[j]):
                values[i, start + k] = points[i, j] == k
            start += max(classes[j], 1)


class Custom(FeatureMap):
    """A user's class: built from (settings, low, high), then called with points to give dense features."""

    def __init__(self, settings: FeatureSettings, bounds: np.ndarray, origin: np.ndarray) -> None:
        self._origin = origin if origin.any() else origin.astype(np.float32)  # it sees the raw units
        corners, bounds = bounds.astype(np.float32) + self._origin, bounds + origin
        plugged, own_settings = settings.plug_in()
        interface = "A feature map has __init__(self, settings, low, high) and __call__(self, points)."
        require_signature(plugged, (own_settings, *bounds), settings.name, interface)
        self._map = plugged(own_settings, *bounds.copy())
        require_signature(self._map, (bounds,), f"{settings.name}.__call__", interface)
        shape = np.shape(sample := self._map(corners.copy()))
        if len(shape) != 2 or shape[0] != 2 or not shape[1]:
            raise InputError(
                f"{settings.name} returned shape {shape} for 2 points. It must be (2, features)."
            )
        again = plugged(own_settings, *bounds.copy())(corners.copy())
        if not np.array_equal(np.asarray(sample, float), np.asarray(again, float), equal_nan=True):
            raise InputError(
                f"{settings.name} gives other features each time it is built, so its weights could not be "
                "loaded. Draw from a seeded generator, such as np.random.default_rng(0)."
            )
        self.size = self.active = shape[1]
        self._name = settings.name

    def encode(self, points: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        values[:] = self._map(points + self._origin)
        if not np.isfinite(values).all():
            raise NotFinite(f"{self._name} returned a NaN or an infinity")


def choose_features(settings: FeatureSettings, levels: np.ndarray, few: bool) -> tuple[str, int, int]:
    """The kind, `tiles` and `order`, given how many values each dimension takes (0 for a real number).

    `few` is for least squares, whose cost grows with the cube of the number of features.
    """
    kind, order, dimensions = settings.name, settings.order, len(levels)
    if kind == "auto":
        if levels.all() and math.prod(levels.tolist()) <= (10**3 if few else 10**5):
            kind = "one-hot"
        elif dimensions <= (2 if few else 8):
            kind = "rbf" if few else "tiles"
        else:
            kind, order = "polynomial", 2 if dimensions <= 32 else 1
    sides = (_FEW_SIDES if few else _SIDES).get(kind, (1, 1, 1))
    tiles = sides[0 if dimensions <= 2 else 1 if dimensions <= 4 else 2]
    return kind, settings.tiles or tiles, order


def make_grid(
    settings: FeatureSettings, kind: str, bounds: np.ndarray, levels: np.ndarray, side: int, has_action: bool
) -> Grid:
    """`has_action` says that the last dimension is the action, which grids never blur."""
    tiles = np.full(len(levels), side)
    if has_action:
        tiles[-1] = levels[-1]
    if kind == "tiles":
        return Grid(bounds, levels, tiles, settings.tilings, settings.max_size)
    if kind == "one-hot" and not levels.all():
        raise InputError("one-hot features need discrete observations. Use tiles or aggregation.")
    grid = Grid(bounds, levels, levels if kind == "one-hot" else tiles, 1, _MOST_TABLE_ROWS)
    if math.prod(grid.cells.tolist()) > _MOST_TABLE_ROWS:
        raise InputError(f"{kind} features would need more than {_MOST_TABLE_ROWS:,} cells here. Use tiles.")
    return grid
