"""Splitting groups by what they were asked to do, since only scores on one task can be ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rlcli.analysis import curves
from rlcli.analysis.baselines import Played, averaged
from rlcli.analysis.groups import Group, mean_of, partition
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.settings import Settings, fingerprint, tell_apart
from rlcli.analysis.statistics import Interval
from rlcli.analysis.verdict import Verdict, judge, with_baselines


@dataclass(frozen=True, eq=False)
class Task:
    """The groups that share an environment (and for prediction, a policy and discount)."""

    name: str
    groups: list[Group]  # in the order given
    metric: str  # of the curves
    options: Sequence[str] = ()  # the words that make `compare` score in the same way again

    def __repr__(self) -> str:
        return f"<Task {self.name}: {self.verdict.sentence}>"

    @property
    def predicts(self) -> bool:
        return (self.rescored or self.groups[0].runs)[0].predicts

    @property
    def measure(self) -> str:
        return "value error" if self.predicts else "return"

    @property
    def threshold(self) -> float | None:
        runs = self.rescored or [run for group in self.groups for run in group.runs]
        thresholds = (run.threshold for run in runs)
        return next((threshold for threshold in thresholds if threshold is not None), None)

    @cached_property
    def ranked(self) -> list[Group]:
        """Best first, and those with no score last."""
        sign = 1 if self.predicts else -1
        return sorted(self.groups, key=lambda group: (group.score is None, sign * (group.score or 0)))

    @cached_property
    def verdict(self) -> Verdict:
        verdict = judge(self.ranked, self.predicts, self.options)
        return with_baselines(verdict, self.ranked, self.baselines) if self.baselines else verdict

    @property
    def rescored(self) -> list[StoredRun]:
        return [run for group in self.groups for run in group.finished if run.fresh]

    @cached_property
    def baselines(self) -> list[Played]:
        each_run = [run.fresh.baselines for run in self.rescored if run.fresh]
        return list(map(averaged, zip(*each_run, strict=True)))

    @property
    def standings(self) -> list[Group | Played]:
        """`ranked`, with the baselines in their places."""
        if not self.baselines:
            return list(self.ranked)
        entries: list[Group | Played] = [*self.ranked, *self.baselines]
        return sorted(entries, key=lambda entry: (entry.mean_return is None, -(entry.mean_return or 0)))

    def curves(self, limit: int) -> dict[Group, curves.Curve]:
        """The curves of the best `limit` groups, in the order given so that colours stay put."""
        best = self.ranked[:limit]
        found = {group: curves.mean_curve(group, self.metric) for group in self.groups if group in best}
        return {group: curve for group, curve in found.items() if curve}

    @cached_property
    def area_steps(self) -> Interval | None:
        """Areas cover the steps that all finished runs share, so that a longer budget gains nothing."""
        all_series = [run.series[self.metric] for group in self.groups for run in group.finished]
        return curves.shared_steps([series for series in all_series if series.steps.size > 1])

    def run_area(self, run: StoredRun) -> float | None:
        series = run.series[self.metric]
        if self.area_steps is None or run.score is None or series.steps.size < 2:
            return None
        return curves.area(series, *self.area_steps)

    def area(self, group: Group) -> float | None:
        return mean_of(map(self.run_area, group.runs))


def split_by_task(groups: list[Group], curve: curves.CurveChoice, options: Sequence[str] = ()) -> list[Task]:
    rescored = [run for group in groups for run in group.finished if run.fresh]

    def task_of(group: Group) -> Settings:
        """A group with no policy to score afresh is listed with the first that has one."""
        return (group.finished or rescored or group.runs)[0].task

    parts = partition(groups, lambda group: fingerprint(task_of(group)))
    all_settings = [task_of(part[0]) for part in parts]
    tasks = []
    for part, settings in zip(parts, all_settings, strict=True):
        env = settings.get("env.id")
        name = tell_apart(str(env), settings, [other for other in all_settings if other.get("env.id") == env])
        tasks.append(Task(name, part, curves.choose_metric(part, curve), options))
    return tasks
