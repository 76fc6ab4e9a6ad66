"""The unit in which networks learn values, so that the size of a task's rewards does not matter.

The unit is the root mean square of the discounted returns or, if that is larger, the largest reward that
recurs: rare rewards have a tiny mean square. A reward counts for at most LIMIT units. So a lone outlier
neither sets the unit nor swamps the other rewards, while a rare prize, once it recurs, counts in full.
"""

from collections.abc import Iterable

import numpy as np

from rlcli.compiling import kernel, rule
from rlcli.spaces import Transition
from rlcli.state import Stateful

LIMIT = 10.0
RECURRENCES = 3  # a size of reward recurs once this many stretches have reached it
STRETCH = 16  # steps of every copy, so that a burst, or a glitch in all the copies, is seen only once
COUNT, MEAN_SQUARE, PEAK, UNIT = range(4)  # `RewardScale.moments`; PEAK is the present stretch's


class RewardScale(Stateful):
    saved = ("moments", "peaks")

    def __init__(self, gamma: float, copies: int, normalize: bool = True, signs: bool = False) -> None:
        """Without `normalize` the unit is 1 and there is no limit. `signs` keeps only each reward's sign."""
        self.moments = np.array([0.0, 0.0, 0.0, 1.0])
        self.peaks = np.zeros(RECURRENCES)  # the highest of the past stretches', in falling order
        self.returns = np.zeros(copies)
        self._gamma, self._normalize, self._signs = gamma, normalize, signs

    @property
    def unit(self) -> float:
        return self.moments.item(UNIT)

    def observe(self, step: Transition) -> np.ndarray:
        """The rewards to store, still in the task's units."""
        rewards = np.sign(step.rewards) if self._signs else step.rewards
        if self._normalize:
            _measure(rewards, self._gamma, self.returns, self.moments, self.peaks)
            for copy in step.ended:
                self.returns[copy] = 0
        return rewards

    def adapt(self, steps: Iterable[Transition]) -> None:
        """To a new task's steps, of one copy. The unit stays unless it is far off."""
        fresh = RewardScale(self._gamma, 1, self._normalize, self._signs)
        for step in steps:
            fresh.observe(step)
        if not self._normalize or (fresh.peaks[0] and not 1 / LIMIT < fresh.unit / self.unit < LIMIT):
            self.restore(fresh.state())
        stretch = STRETCH * len(self.returns)
        self.moments[COUNT] = -(-self.moments[COUNT] // stretch) * stretch

    def in_units(self, rewards: np.ndarray, terms: int = 1) -> np.ndarray:
        """Stored rewards, or sums of up to `terms` of them, as they are to be learned from."""
        return _limited(rewards, self.unit, LIMIT + terms - 1) if self._normalize else rewards


@rule
def _limited(rewards: np.ndarray, unit: float, limit: float) -> np.ndarray:
    return np.minimum(np.maximum(rewards / unit, -limit), limit)


@kernel
def _measure(
    rewards: np.ndarray, gamma: float, returns: np.ndarray, moments: np.ndarray, peaks: np.ndarray
) -> None:
    for i in range(len(rewards)):
        outlier = peaks[0] > 0 and abs(rewards[i]) > LIMIT * moments[UNIT]
        returns[i] = gamma * returns[i] + (0.0 if outlier else rewards[i])
        moments[COUNT] += 1
        moments[MEAN_SQUARE] += (returns[i] * returns[i] - moments[MEAN_SQUARE]) / moments[COUNT]
        moments[PEAK] = max(moments[PEAK], abs(rewards[i]))

    recurring = moments[PEAK]
    stretch_ends = moments[COUNT] % (STRETCH * len(rewards)) == 0
    if stretch_ends:
        if peaks[-1] == 0 and 0 < LIMIT * moments[PEAK] < peaks[0]:  # the first rewards seen were outliers
            moments[COUNT] = moments[MEAN_SQUARE] = 0
            for i in range(len(returns)):
                returns[i] = 0
        for k in range(len(peaks)):
            if moments[PEAK] > peaks[k]:
                peaks[k], moments[PEAK] = moments[PEAK], peaks[k]
        moments[PEAK] = 0
    for k in range(len(peaks)):  # until a size has recurred, the least of those seen stands in
        if peaks[k] > 0:
            recurring = peaks[k]
    if recurring > 0:
        moments[UNIT] = max(np.sqrt(moments[MEAN_SQUARE]), recurring)
