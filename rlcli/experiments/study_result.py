"""What tuning returns, and where a study keeps each thing."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlcli.experiments.results import GroupResult, Runs
from rlcli.experiments.study import Study, Trial
from rlcli.store.folder import FRESH
from rlcli.training.results import Result

if TYPE_CHECKING:
    from rlcli.reports.comparison import Comparison

BEST_CONFIG = "best.yaml"
UNTUNED = "untuned"


@dataclass(frozen=True)
class StudyResult:
    """A study as it stands. It can be passed wherever its folder's path can."""

    run: Path
    study: Study

    @property
    def trials(self) -> list[Trial]:
        return self.study.trials

    @property
    def best(self) -> Trial | None:
        """The winner of the search. Its score there flatters it, since it was chosen for that score."""
        return self.study.best

    @property
    def runs(self) -> list[Result]:
        return Runs.read(self.run).runs

    @cached_property
    def tuned(self) -> GroupResult | None:
        """The winner on fresh seeds, once the search is over."""
        searched = len(self.trials) >= self.study.budget and all(t.state != "running" for t in self.trials)
        folder = self.run / FRESH / self.best.name if searched and self.best else None
        return GroupResult.read(folder) if folder and folder.is_dir() else None

    @cached_property
    def untuned(self) -> GroupResult | None:
        """The config as it was given, on those same seeds."""
        return GroupResult.read(self.run / FRESH / UNTUNED) if self.tuned else None

    @property
    def config(self) -> Path | None:
        """The winner's YAML."""
        return self.run / BEST_CONFIG if self.tuned else None

    @property
    def mean_return(self) -> float | None:
        """The winner's, on fresh seeds."""
        return self.tuned.mean_return if self.tuned else None

    @property
    def status(self) -> str:
        if self.tuned and self.untuned:
            return Runs(self.run, self.tuned.runs + self.untuned.runs).status
        return (
            "failed"
            if [trial.state for trial in self.trials] == ["failed"] * self.study.budget
            else "interrupted"
        )

    @cached_property
    def comparison(self) -> "Comparison | None":
        from rlcli.reports.comparison import compare

        return compare(self.tuned, self.untuned) if self.tuned and self.untuned else None

    def to_dict(self) -> dict[str, Any]:
        trials = [
            trial.model_dump(exclude={"training_returns"}) | {"score": trial.score} for trial in self.trials
        ]
        return {
            "run": str(self.run),
            "status": self.status,
            "config": self.config and str(self.config),
            "metric": self.study.metric,
            "mean_return": self.mean_return,
            "interval": self.tuned and self.tuned.interval,
            "best": self.best and trials[self.best.number],
            "trials": trials,
            "tuned": self.tuned and self.tuned.to_dict(),
            "untuned": self.untuned and self.untuned.to_dict(),
            "verdict": self.comparison and self.comparison.verdict,
        }

    def __fspath__(self) -> str:
        return str(self.run)
