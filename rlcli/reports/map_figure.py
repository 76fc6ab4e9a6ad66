"""Drawing a map: the values, then each component of the action, over one or two dimensions."""

from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from rlcli import text
from rlcli.evaluation.maps import Axis, Map
from rlcli.reports.style import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

_NEVER = "#eeeeee"  # a state in which the agent never acts
_LETTERS = 100  # of a cell's label, that fit across the figure


class _Quantity(NamedTuple):
    title: str
    data: np.ndarray
    labels: list[str] | None  # of its choices


def _quantities(found: Map) -> list[_Quantity]:
    shown = [] if found.values is None else [_Quantity("Value", found.values, None)]
    for name, data, labels in zip_longest(found.names, found.actions, found.choices):
        shown.append(_Quantity(f"Greedy {name}", data, labels))
    return shown


def _panels(found: Map) -> list[int]:
    return np.flatnonzero(~np.isnan(_quantities(found)[0].data).all(axis=(1, 2))).tolist()


def _layout(found: Map) -> tuple[int, int]:
    """Rows and columns. A row holds one quantity's panels, unless there is one panel that is not wide."""
    count, (_, height, width) = len(_quantities(found)), _quantities(found)[0].data.shape
    if len(found.axes) == 3 or (found.downward and width > 2 * height):
        return count, len(_panels(found))
    return -(-count // 2), min(count, 2)


def height(found: Map) -> float:
    rows, columns = _layout(found)
    return 0.4 + rows * (2.8 if columns == 2 or rows == 1 else 2.0)


def _draw_line(axes: "Axes", x: Axis, quantity: _Quantity) -> None:
    dots = x.whole and len(x.values) <= 60
    style = "." if quantity.labels else ".-" if dots else "-"
    axes.plot(x.values, quantity.data[0, 0], style, color=COLORS[0])
    if quantity.labels and len(quantity.labels) <= 20:
        axes.set_yticks(range(len(quantity.labels)), quantity.labels)
    axes.grid(axis="y")


def _draw_cells(row: list["Axes"], found: Map, quantity: _Quantity) -> None:
    (x, y), labels = found.axes[:2], quantity.labels
    colors, scale = colormaps["viridis"], Normalize(np.nanmin(quantity.data), np.nanmax(quantity.data))
    if named := labels is not None and len(labels) <= len(COLORS):
        colors = ListedColormap(COLORS[: len(labels or ())])
        scale = Normalize(-0.5, colors.N - 0.5)
    room = (
        _LETTERS // (_layout(found)[1] * len(x.values)) if x.whole and y.whole and len(y.values) <= 16 else 0
    )
    for axes, panel in zip(row, _panels(found), strict=True):
        data = quantity.data[panel]
        mesh = axes.pcolormesh(x.values, y.values, data, cmap=colors, norm=scale, rasterized=True)
        axes.set(facecolor=_NEVER)
        if found.downward:
            axes.invert_yaxis()
        cells = {
            (i, j): labels[int(value)] if labels else f"{value:.2f}" if abs(value) < 1 else text.number(value)
            for (i, j), value in np.ndenumerate(data)
            if room and not np.isnan(value)
        }
        if max(map(len, cells.values()), default=0) <= room - (labels is None):
            for (i, j), label in cells.items():
                is_light = np.dot(colors(scale(data[i, j]))[:3], (0.3, 0.6, 0.1)) > 0.55
                axes.text(
                    x.values[j], y.values[i], label, color="black" if is_light else "white",
                    ha="center", va="center", fontsize=10 if len(label) == 1 else 6,
                )  # fmt: skip
        if y.whole:
            axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    row[0].set_ylabel(y.name)
    bar = row[0].figure.colorbar(mesh, ax=row, fraction=0.05, pad=0.02)
    if named:
        bar.set_ticks(range(colors.N), labels=labels)
        bar.ax.tick_params(length=0)


def draw(figure: "SubFigure", found: Map, title: str) -> None:
    quantities, panels, x = _quantities(found), _panels(found), found.axes[0]
    (rows, columns), drawn = _layout(found), 0
    for quantity in quantities:
        row = [figure.add_subplot(rows, columns, drawn + index + 1) for index in range(len(panels))]
        drawn += len(row)
        for axes, panel in zip(row, panels, strict=True):
            where = "".join(f"\n{axis.name} = {text.number(axis.values[panel])}" for axis in found.axes[2:])
            axes.set(title=(quantity.title if axes is row[0] else "") + where, xlabel=x.name)
            if x.whole:
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if len(found.axes) == 1:
            _draw_line(row[0], x, quantity)
        else:
            _draw_cells(row, found, quantity)
    held = text.listing([f"{name} = {text.number(value)}" for name, value in found.held.items()] or [""], 3)
    figure.suptitle(f"{title}{held and ', at '}{held}", x=0.01, ha="left", fontsize=9, color="#555555")
