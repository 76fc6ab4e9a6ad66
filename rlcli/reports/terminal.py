"""Learning curves drawn in characters."""

import numpy as np

from rlcli import text
from rlcli.analysis.curves import Curve, value_limits

COLORS = (33, 208, 35, 170, 178, 45)  # of the terminal's 256; they read on dark and light
MARKERS = "*o+x#@"  # what tells the curves apart where there is no colour
HEIGHT = 16
_GREY = 244
_ASCII = str.maketrans("─│┌┐└┘┤├┬┴┼", "-|+++++++++")


def _ticks(low: float, high: float, most: int) -> list[float]:
    """At most `most` + 1 round numbers between `low` and `high`."""
    magnitude = 10 ** np.floor(np.log10((high - low) / most))
    gap = next(step * magnitude for step in (1, 2, 5, 10, 20) if step * magnitude * most >= high - low)
    return (np.arange(np.ceil(low / gap), np.floor(high / gap) + 1) * gap).tolist()


def draw(curves: list[Curve], threshold: float | None, width: int, *, color: bool) -> str:
    """Each mean as a line and its band as dots: in blocks with colour codes, or else in ASCII."""
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, HEIGHT)
    low, high = value_limits(curves, threshold)
    last_step = max(1.0, *(float(curve.steps[-1]) for curve in curves))

    def add(steps: np.ndarray, values: np.ndarray, symbol: str, ink: int, joined: bool) -> None:
        inside = (low <= values) & (values <= high)
        if inside.any():
            marker = plotext.marker(symbol, plotext.pixel(ink))
            figure.draw(
                figure.signal(steps[inside].tolist(), values[inside].tolist(), marker=marker).lines(joined)
            )

    if threshold is not None:
        add(np.array([0, last_step]), np.full(2, threshold), "-", _GREY, joined=True)
    for curve, ink in zip(curves, COLORS, strict=False):
        if (curve.low < curve.high).any():
            steps = np.linspace(curve.steps[0], curve.steps[-1], width // 2)
            for edge in (curve.low, curve.high):
                add(
                    steps, np.interp(steps, curve.steps, edge), "braille" if color else ".", ink, joined=False
                )
    for curve, ink, symbol in zip(curves, COLORS, MARKERS, strict=False):
        add(curve.steps, curve.mean, "hd" if color else symbol, ink, joined=True)

    for axis, start, end, most in (("x", 0.0, last_step, max(2, width // 14)), ("y", low, high, 6)):
        ticks = _ticks(start, end, most)
        figure.ruler(axis).lim(start, end)
        figure.ruler(axis).ticks(ticks, [text.number(tick) for tick in ticks])
    drawing = figure.build().string(colorless=not color).rstrip("\n")
    return drawing if color else drawing.translate(_ASCII)
