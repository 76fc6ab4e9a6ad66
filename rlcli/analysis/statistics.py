"""Intervals and tests.

Importing scipy.stats takes over a second, so these use scipy.special, and import it only when called.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

ALPHA = 0.05
POWER = 0.8
MAX_SEEDS = 1000  # `seeds_needed` looks no further
RESAMPLES = 2000

Interval = tuple[float, float]


@dataclass(frozen=True)
class Sample:
    size: int
    mean: float
    variance: float

    @classmethod
    def of(cls, values: ArrayLike) -> "Sample":
        array = np.asarray(values, dtype=float)
        if np.ptp(array) == 0:  # summing equal values can round, which would invent a variance
            return cls(array.size, float(array[0]), 0.0)
        return cls(array.size, float(array.mean()), float(array.var(ddof=1)))


@dataclass(frozen=True)
class Difference:
    """One mean minus another. `interval` is None where neither sample varies."""

    size: float
    interval: Interval | None
    p_value: float


def t_critical(freedom: float) -> float:
    """How many standard errors a 95% interval reaches on each side."""
    from scipy import special

    return float(special.stdtrit(freedom, 1 - ALPHA / 2))


def t_interval(values: ArrayLike) -> Interval | None:
    """The 95% t interval of the mean, or None for fewer than two values."""
    if np.size(values) < 2:
        return None
    sample = Sample.of(values)
    margin = t_critical(sample.size - 1) * math.sqrt(sample.variance / sample.size)
    return sample.mean - margin, sample.mean + margin


def _t_test(size: float, sources: Sequence[Sample]) -> Difference:
    """Of a difference to whose error each of `sources` adds, with Satterthwaite's degrees of freedom."""
    from scipy import special

    parts = [(source.variance / source.size, source.size - 1) for source in sources if source.variance]
    squared_error = sum(part for part, _ in parts)
    freedom = 1 / sum((part / squared_error) ** 2 / own for part, own in parts)
    error = math.sqrt(squared_error)
    margin = t_critical(freedom) * error
    p_value = 2 * float(special.stdtr(freedom, -abs(size) / error))
    return Difference(size, (size - margin, size + margin), p_value)


def welch(a: Sample, b: Sample, *shared: Sample) -> Difference:
    """Welch's two-sided test of a's mean minus b's. Each needs two or more values.

    `shared` holds the gap in each episode, if all seeds played the same ones: more seeds do not shrink that.
    """
    size = a.mean - b.mean
    if not any(source.variance for source in (a, b, *shared)):
        # t is undefined, and p = 0 would be false certainty. Use the exact permutation test: of all
        # the ways to deal the values into two sides, only this one (doubled) separates them so well.
        return Difference(size, None, 2 / math.comb(a.size + b.size, a.size) if size else 1.0)
    return _t_test(size, (a, b, *shared))


def paired(gaps: np.ndarray) -> Difference:
    """The mean of gaps[seed, episode]. Seeds and episodes are each a sample, so each adds to its error."""
    seeds, episodes = Sample.of(gaps.mean(axis=1)), Sample.of(gaps.mean(axis=0))
    if seeds.variance or episodes.variance:
        return _t_test(episodes.mean, (seeds, episodes))
    size = episodes.mean  # t is undefined, so the sign test stands in
    return Difference(
        size, (size, size) if episodes.size > 1 else None, 0.5 ** (episodes.size - 1) if size else 1.0
    )


def cautious_p_value(gaps: np.ndarray) -> float:
    """The t test of a mean of 0, for gaps that may be skewed or may lack a rare loss.

    It counts one more loss, as wide as the widest gap, and takes the skew out of t as Hall (1992) does.
    """
    from scipy import special

    values = np.append(gaps, -np.sign(gaps.mean()) * abs(gaps).max())
    if not (spread := values.std()):
        return 1.0
    t = values.mean() / spread * math.sqrt(len(gaps))
    skew = np.mean(((values - values.mean()) / spread) ** 3) / math.sqrt(len(values))
    unskewed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    return 2 * float(special.stdtr(len(gaps), -abs(unskewed)))


def pooled_p_value(a: Sample, b: Sample) -> float:
    """Student's two-sided test, which gives both sides one variance. With equal sizes it is <= Welch's."""
    from scipy import special

    freedom = a.size + b.size - 2
    variance = ((a.size - 1) * a.variance + (b.size - 1) * b.variance) / freedom
    if variance == 0:
        return welch(a, b).p_value
    error = math.sqrt(variance / a.size + variance / b.size)
    return 2 * float(special.stdtr(freedom, -abs(a.mean - b.mean) / error))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values: calling those under ALPHA real errs in at most ALPHA of families."""
    if not len(p_values):
        return []
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def seeds_needed(a: Sample, b: Sample, alpha: float = ALPHA) -> int | None:
    """Seeds a side for `welch` to find the observed difference with probability POWER.

    None if there is no difference, or it would take more than MAX_SEEDS.
    """
    from scipy import special

    gap, variance = abs(a.mean - b.mean), a.variance + b.variance

    def enough(size: int) -> bool:
        if variance == 0:
            return gap > 0 and 2 / math.comb(2 * size, size) < alpha
        freedom = (size - 1) / ((a.variance / variance) ** 2 + (b.variance / variance) ** 2)
        errors_apart = special.stdtrit(freedom, 1 - alpha / 2) + special.stdtrit(freedom, POWER)
        return bool(gap >= errors_apart * math.sqrt(variance / size))

    size = bisect_left(range(MAX_SEEDS + 1), True, lo=min(a.size, b.size) + 1, key=enough)
    return size if size <= MAX_SEEDS else None


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half, along the last axis."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def stratified_iqm(strata: Sequence[np.ndarray]) -> tuple[float, Interval | None]:
    """The interquartile mean of all the values, and its 95% interval from resampling each stratum."""
    estimate = float(interquartile_mean(np.concatenate(strata)))
    if min(map(len, strata)) < 2:
        return estimate, None
    generator = np.random.default_rng(0)  # the same runs always get the same interval
    resamples = np.hstack([generator.choice(stratum, (RESAMPLES, len(stratum))) for stratum in strata])
    low, high = np.quantile(interquartile_mean(resamples), [ALPHA / 2, 1 - ALPHA / 2])
    return estimate, (float(low), float(high))
