"""The look of every figure, and saving one.

with paper_style():
    figure = new_figure(6, 4)
    ...
save_figure(figure, "curves.pdf")
"""

import io
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlcli.errors import InputError
from rlcli.store.outputs import PathLike, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the faint yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")

# Each format with the metadata to leave out, so that one figure always gives the same bytes.
_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}

_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "savefig.dpi": 300,
    "savefig.bbox": "tight",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "rlcli",
    "text.parse_math": False,  # a $ in a run's name is a dollar sign
}


def paper_style() -> AbstractContextManager[None]:
    """Draw inside this. It sets aside the user's matplotlibrc, and restores it afterwards."""
    from matplotlib import style

    return style.context(_STYLE, after_reset=True)


def new_figure(width: float, height: float) -> "Figure":
    """A figure of that many inches, which needs no display and is unknown to pyplot."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def figure_format(file: PathLike) -> str:
    """The format that `file` names. Call it before slow work, to refuse a wrong one early."""
    kind = Path(file).suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"Cannot save a plot as {file}. End its name with .png, .svg or .pdf.")
    return kind


def render(figure: "Figure", kind: str) -> bytes:
    buffer = io.BytesIO()
    with paper_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        figure.savefig(buffer, format=kind, metadata=_FORMATS[kind])
    return buffer.getvalue()


def save_figure(figure: "Figure", file: PathLike) -> Path:
    return write_output(file, render(figure, figure_format(file)))
