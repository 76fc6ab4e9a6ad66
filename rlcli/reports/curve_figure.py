"""Drawing what one run, or each seed of a group, logged while it learned."""

from typing import TYPE_CHECKING

from matplotlib.ticker import EngFormatter

from rlcli.analysis.runs import EVAL_RETURN, TRAIN_RETURN, VALUE_ERROR, Series
from rlcli.reports.style import COLORS

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

Rows = list[dict[str, float]]
Panels = dict[str, dict[str, list[Series]]]  # by title, then by metric: a series for each run

_COLUMNS = 3
_LABELS = {TRAIN_RETURN: "training", EVAL_RETURN: "evaluation"}
_TITLES = {
    TRAIN_RETURN: "Return",
    EVAL_RETURN: "Return",
    "eval/mean_ep_length": "Evaluation length",
    VALUE_ERROR: "Value error",
    "train/loss": "Loss",
    "train/td_error": "TD error",
    "train/value_loss": "Value loss",
    "train/entropy_loss": "Entropy",
    "rollout/exploration_rate": "Epsilon",
    "train/explained_variance": "Explained variance",
    "train/approx_kl": "Approximate KL",
}
_MOST_PANELS = 12


def panels(runs: list[Rows]) -> Panels:
    """The usual metrics that were logged, then the agent's and the environment's own."""
    logged = dict.fromkeys(key for rows in runs for row in rows for key in row)
    others = [key for key in logged if key.startswith(("train/", "info/")) and key != "train/n_updates"]
    found: Panels = {}
    for key in filter(logged.__contains__, dict.fromkeys([*_TITLES, *others])):
        series = [Series.of(rows, key) for rows in runs]
        if key == "train/entropy_loss":
            series = [Series(one.steps, -one.values) for one in series]
        found.setdefault(_TITLES.get(key) or key.partition("/")[2].replace("_", " ").capitalize(), {})[
            key
        ] = series
    return dict(list(found.items())[:_MOST_PANELS])


def height(found: Panels) -> float:
    return 0.4 + 1.7 * -(-len(found) // _COLUMNS)


def draw(figure: "SubFigure", found: Panels, title: str) -> None:
    for index, (name, metrics) in enumerate(found.items()):
        axes = figure.add_subplot(-(-len(found) // _COLUMNS), min(len(found), _COLUMNS), index + 1)
        for color, (key, runs) in zip(COLORS, metrics.items(), strict=False):
            for number, series in enumerate(runs):
                axes.plot(
                    series.steps, series.values, color=color, marker="o" if series.steps.size <= 12 else None,
                    markersize=3, linewidth=1.2, alpha=max(0.3, len(runs) ** -0.5),
                    label=None if number else _LABELS.get(key),
                )  # fmt: skip
        axes.set(title=name, xlim=(0, None))
        if name == "Explained variance":  # it has no lower bound, and only values near 0 to 1 tell anything
            axes.set_ylim(min(-0.05, max(-1.0, axes.get_ylim()[0])), 1.05)
        if name == "Return":
            axes.legend(fontsize=7)
        if index >= len(found) - _COLUMNS:
            axes.set_xlabel("Environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(axis="y")
    figure.suptitle(title, x=0.01, ha="left", fontsize=9, color="#555555")
