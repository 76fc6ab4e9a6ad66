"""What ends a run before its last step: a time budget, a target, or patience."""

import math
from collections.abc import Callable
from pathlib import Path

from rlcli.config.schema import Config
from rlcli.errors import InputError
from rlcli.state import Stateful
from rlcli.store.folder import RunFolder, StopReason

_PACE_STEP = 0.01  # of the budget, between corrections of the run's length


def with_recorded_pace(config: Config) -> Config:
    """`config` with the pace itself in place of the run that it names, so that the new run stands alone."""
    if not isinstance(named := config.stop.pace, str):
        return config
    if not (pace := RunFolder(Path(named).expanduser()).record().pace):
        raise InputError(f"stop.pace: {named} had no time budget. Its config alone repeats it.")
    return config.model_copy(update={"stop": config.stop.model_copy(update={"pace": pace})})


def require_able_to_fire(config: Config) -> None:
    target, patience, every = getattr(config.stop, "return"), config.stop.patience, config.eval_every
    if target is not None and config.agent.prediction:
        raise InputError("stop.return can never fire: a prediction's policy is fixed. Use stop.patience.")
    for key, needed in (("return", target is not None and 1), ("patience", patience and patience + 1)):
        if needed and every is None:
            raise InputError(f"stop.{key} can never fire: eval.every is null. Give it a number of steps.")
        if needed and every and not config.stop.seconds and (there := (config.steps - 1) // every) < needed:
            raise InputError(
                f"stop.{key} can never fire: it needs {needed} evaluations before the last step, and there "
                f"would be {there}. Lower eval.every from {every:,}, or raise steps."
            )


class Stopping(Stateful):
    """A time budget works by moving the run's length, which `pace` records: [at this step, this total].

    An entry for step 0 instead gives the length of a sample that the budget cut short.
    """

    saved = ("reason", "pace", "next_share", "best", "since_best")

    def __init__(self, config: Config, sample_cut: int | None) -> None:
        self._config, self._settings, self._horizon = config, config.stop, config.horizon
        self.reason: StopReason | None = None
        self.pace = [[0, sample_cut]] if sample_cut else []
        self.next_share = 0.0
        self.best: float | None = None
        self.since_best = 0
        self._to_follow = {step: total for step, total in config.stop.pace or () if step}

    @property
    def budget(self) -> float | None:
        return None if self._to_follow else self._settings.seconds

    def carry_on(self, afresh: bool) -> None:
        """After `restore`. `afresh` says that the run was given a new length or new conditions."""
        if afresh:
            self.reason, self.next_share, self.since_best = None, 0.0, 0
        if self.pace and self.pace[-1][0] and (self._settings.seconds or self._to_follow):
            self._horizon.steps = min(self.pace[-1][1], self._config.steps)

    def next_step(self, steps: int) -> int:
        """Where the loop must next pause for `keep_pace`."""
        return min([self._horizon.steps, *(step for step in self._to_follow if step > steps)])

    def keep_pace(self, steps: int, seconds: float, reserve: float) -> None:
        """`reserve` is the time that the final evaluation will need."""
        total = self._to_follow.get(steps)
        if (budget := self.budget) and steps:
            share = seconds / max(budget - reserve, budget / 2)
            if share >= min(self.next_share, 1) or steps >= self._horizon.steps:
                total = steps if share >= 1 else math.ceil(steps / share)
                self.next_share = share + min(share, _PACE_STEP)
        if total is not None and not self.reason:
            self._horizon.steps = min(total, self._config.steps)
            self.pace.append([steps, self._horizon.steps])
        if steps >= self._horizon.steps:
            self.reason = self.reason or ("steps" if steps >= self._config.steps else "seconds")

    def hear(self, merit: float, confirmed_return: Callable[[], float]) -> None:
        """After each evaluation. One lucky score reaches no target, so fresh episodes must agree."""
        target, patience = getattr(self._settings, "return"), self._settings.patience
        improved = self.best is None or merit > self.best
        if not self.reason and target is not None and merit >= target and confirmed_return() >= target:
            self.reason = "return"
        self.best, self.since_best = (merit, 0) if improved else (self.best, self.since_best + 1)
        if not self.reason and patience and self.since_best >= patience:
            self.reason = "patience"
