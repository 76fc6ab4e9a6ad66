"""What training or evaluating many runs returns."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from rlcli.analysis.baselines import Contest, averaged, contests, sentence
from rlcli.analysis.statistics import t_interval
from rlcli.errors import JobError
from rlcli.experiments.group_changes import owed_changes
from rlcli.store.folder import find_runs
from rlcli.training.results import Result

if TYPE_CHECKING:
    from rlcli.evaluation.scoring import Evaluation
    from rlcli.reports.comparison import Comparison


def overall_status(statuses: Iterable[str]) -> str:
    """An experiment's status, from those of its runs, once no process is working on it."""
    seen = set(statuses)
    if seen == {"finished"}:
        return "finished"
    return "failed" if "failed" in seen and seen <= {"finished", "failed"} else "interrupted"


@dataclass(frozen=True)
class Runs:
    """The runs below a folder, as they stand. It can be passed wherever that folder's path can."""

    run: Path
    runs: list[Result]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """A run that ended short of what its group has since been asked for has no score yet."""
        owed, runs = owed_changes(members := find_runs(folder)), []
        for member in members:
            result = Result.read(member)
            if member in owed and result.status == "finished":
                result = replace(result, status="interrupted", mean_return=None, value_error=None)
            runs.append(result)
        return cls(folder, runs)

    @property
    def status(self) -> str:
        return overall_status(run.status for run in self.runs)

    @property
    def counts(self) -> dict[str, int]:
        """How many runs have each status."""
        return dict(Counter(run.status for run in self.runs))

    def to_dict(self) -> dict[str, Any]:
        runs = [run.to_dict() for run in self.runs]
        return {"run": str(self.run), "status": self.status, "counts": self.counts, "runs": runs}

    def __fspath__(self) -> str:
        return str(self.run)


class GroupResult(Runs):
    """One config on several seeds. The figures cover the seeds that finished."""

    @property
    def returns(self) -> list[float]:
        return [run.mean_return for run in self.runs if run.mean_return is not None]

    @property
    def mean_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% t interval of `mean_return`, over seeds."""
        return t_interval(self.returns)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"mean_return": self.mean_return, "interval": self.interval}


class SweepResult(Runs):
    """A group for each point of a grid."""

    @cached_property
    def comparison(self) -> "Comparison":
        from rlcli.reports.comparison import compare

        return compare(self.run)

    def to_dict(self) -> dict[str, Any]:
        return self.comparison.to_dict() | super().to_dict()


class RunsFailed(JobError):
    """Some runs failed, and the rest were trained. `result` holds them all."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True)
class GroupEvaluation:
    """Each finished seed's policy on the same episodes."""

    run: Path
    runs: "list[Evaluation]"
    unfinished: list[Path]

    @property
    def mean_return(self) -> float:
        return fmean(run.mean_return for run in self.runs)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% t interval over seeds. Episodes are never counted as seeds."""
        return t_interval([run.mean_return for run in self.runs])

    @property
    def returns(self) -> list[float]:
        return [score for run in self.runs for score in run.returns]

    @property
    def lengths(self) -> list[int]:
        return [length for run in self.runs for length in run.lengths]

    @property
    def seeds(self) -> list[int]:
        """What `reset` was given for each of `returns`."""
        return [seed for run in self.runs for seed in run.seeds]

    @property
    def success_rate(self) -> float | None:
        return averaged(self.runs).success_rate

    @property
    def info(self) -> dict[str, float]:
        """Each policy's totals, averaged."""
        return averaged(self.runs).info

    @cached_property
    def baselines(self) -> list[Contest]:
        indexes = range(len(self.runs[0].baselines))
        return contests([[(run.returns, run.baselines[index]) for run in self.runs] for index in indexes])

    @property
    def verdict(self) -> str | None:
        return sentence("The group", self.baselines, len(self.runs)) if self.baselines else None

    def to_dict(self) -> dict[str, Any]:
        names = ("mean_return", "interval", "returns", "lengths", "seeds", "success_rate", "info", "verdict")
        figures = {name: getattr(self, name) for name in names} | {
            "baselines": list(map(asdict, self.baselines))
        }
        parts = {"runs": [run.to_dict() for run in self.runs], "unfinished": list(map(str, self.unfinished))}
        return {"run": str(self.run)} | figures | parts
