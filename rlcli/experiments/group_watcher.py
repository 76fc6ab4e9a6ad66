"""How a group, a sweep or a study tells its caller what is happening."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rlcli.training.results import Result
from rlcli.training.watcher import Watcher

if TYPE_CHECKING:
    from rlcli.experiments.study import Trial


class GroupWatcher(Watcher):
    """Hears from many runs at once, each known by its folder. Every call is in the caller's thread."""

    def planned(self, folder: Path, summary: str, count: int, unit: str) -> None:
        """A stage begins, of `count` runs or trials. `unit` is "run" or "trial"."""

    def run_started(self, run: Path, steps: int, total: int) -> None:
        """A run begins, or resumes, at `steps` of `total`. Under a time budget, each new total is told so."""

    def run_advanced(self, run: Path, steps: int) -> None:
        """Called several times a second for each live run."""

    def run_logged(self, run: Path, row: dict[str, float]) -> None:
        """A row was added to a run's metrics."""

    def run_crashed(self, run: Path, traceback: str) -> None:
        """The user's code raised an exception. The same traceback is not reported twice."""
        print(f"In {run}:\n{traceback}", end="", file=sys.stderr)

    def run_ended(self, result: Result) -> None:
        """A run finished, failed or was stopped."""

    def trial_ended(self, trial: "Trial", best: "Trial | None") -> None:
        """A study's trial is complete, pruned or failed."""


class _NoticesOnly(GroupWatcher):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def notice(self, text: str) -> None:
        self._watcher.notice(text)

    def warn(self, text: str) -> None:
        self._watcher.warn(text)


def as_group_watcher(watcher: Watcher | None) -> GroupWatcher:
    return watcher if isinstance(watcher, GroupWatcher) else _NoticesOnly(watcher or Watcher())
