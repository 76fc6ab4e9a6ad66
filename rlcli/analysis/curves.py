"""Learning curves: their mean over seeds, its band, and the area under them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlcli.analysis.groups import Group
from rlcli.analysis.runs import EVAL_RETURN, TRAIN_RETURN, VALUE_ERROR, Series
from rlcli.analysis.statistics import Interval, t_critical

CurveChoice = Literal["auto", "eval", "train"]

LABELS = {EVAL_RETURN: "evaluation return", TRAIN_RETURN: "training return", VALUE_ERROR: "value error"}
MAX_POINTS = 200
ENOUGH_EVALUATIONS = 5


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean over seeds, and its 95% t interval at each step (no wider than the mean for one seed)."""

    steps: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    extent: Interval  # the least and greatest value of any seed


def _series(group: Group, metric: str) -> list[Series]:
    """The finished runs' curves. A group with none shows how far the others have got."""
    return [run.series[metric] for run in group.finished or group.runs if run.series[metric].steps.size]


def choose_metric(groups: list[Group], choice: CurveChoice) -> str:
    """One metric for all the groups: evaluations, unless they are too sparse to make a curve."""
    if groups[0].runs[0].predicts:
        return VALUE_ERROR
    if choice != "auto":
        return EVAL_RETURN if choice == "eval" else TRAIN_RETURN
    counts = [run.series[EVAL_RETURN].steps.size for group in groups for run in group.finished]
    sparse = min(counts, default=0) < ENOUGH_EVALUATIONS
    return TRAIN_RETURN if sparse and any(_series(group, TRAIN_RETURN) for group in groups) else EVAL_RETURN


def shared_steps(all_series: list[Series]) -> Interval | None:
    """The first and last step that all the curves cover."""
    if not all_series:
        return None
    first = max(float(series.steps[0]) for series in all_series)
    last = min(float(series.steps[-1]) for series in all_series)
    return (first, last) if first <= last else None


def mean_curve(group: Group, metric: str) -> Curve | None:
    """Only where every seed has data, so that nothing is extrapolated and no seed drops out midway."""
    seeds = _series(group, metric)
    if (shared := shared_steps(seeds)) is None:
        return None
    steps = np.unique(np.clip(np.concatenate([series.steps for series in seeds]), *shared))
    if steps.size > MAX_POINTS:
        steps = np.linspace(*shared, MAX_POINTS)
    values = np.array([np.interp(steps, series.steps, series.values) for series in seeds])
    mean, margin = values.mean(axis=0), np.zeros(steps.size)
    if len(seeds) > 1:
        margin = t_critical(len(seeds) - 1) * values.std(axis=0, ddof=1) / np.sqrt(len(seeds))
    return Curve(steps, mean, mean - margin, mean + margin, (float(values.min()), float(values.max())))


def area(series: Series, first: float, last: float) -> float | None:
    """The area under the curve between two steps, divided by their distance: its mean height."""
    if first >= last or not series.steps.size:
        return None
    steps = np.unique(np.clip(series.steps, first, last))
    return float(np.trapezoid(np.interp(steps, series.steps, series.values), steps) / (last - first))


def threshold_in_view(curves: list[Curve], threshold: float | None) -> float | None:
    """The threshold, unless it is so far off that showing it would flatten the curves."""
    if threshold is None or not curves:
        return None
    low, high = value_limits(curves, None)
    return threshold if low - (high - low) <= threshold <= high + (high - low) else None


def value_limits(curves: list[Curve], threshold: float | None) -> Interval:
    """An axis that fits every seed and the threshold. A band of few seeds may run off it."""
    ends = [end for curve in curves for end in curve.extent] + ([] if threshold is None else [threshold])
    low, high = min(ends), max(ends)
    margin = 0.05 * (high - low or abs(high) or 1)
    return low - margin, high + margin
