"""Splitting groups by what they were asked to do, since only scores on one task can be ranked."""

from dataclasses import dataclass
from functools import cached_property

from rlcli.analysis import curves
from rlcli.analysis.groups import Group, mean_of, partition
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.settings import fingerprint, task_settings, tell_apart
from rlcli.analysis.statistics import Interval
from rlcli.analysis.verdict import Verdict, judge


@dataclass(frozen=True, eq=False)
class Task:
    """The groups that share an environment (and for prediction, a policy and discount)."""

    name: str
    groups: list[Group]  # in the order given
    metric: str  # of the curves

    def __repr__(self) -> str:
        return f"<Task {self.name}: {self.verdict.sentence}>"

    @property
    def predicts(self) -> bool:
        return self.groups[0].runs[0].predicts

    @property
    def measure(self) -> str:
        return "value error" if self.predicts else "return"

    @property
    def threshold(self) -> float | None:
        thresholds = (run.threshold for group in self.groups for run in group.runs)
        return next((threshold for threshold in thresholds if threshold is not None), None)

    @cached_property
    def ranked(self) -> list[Group]:
        """Best first, and those with no score last."""
        sign = 1 if self.predicts else -1
        return sorted(self.groups, key=lambda group: (group.score is None, sign * (group.score or 0)))

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.ranked, self.predicts)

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


def split_by_task(groups: list[Group], curve: curves.CurveChoice) -> list[Task]:
    parts = partition(groups, lambda group: fingerprint(task_settings(group.settings)))
    all_settings = [task_settings(part[0].settings) for part in parts]
    tasks = []
    for part, settings in zip(parts, all_settings, strict=True):
        env = settings.get("env.id")
        name = tell_apart(str(env), settings, [other for other in all_settings if other.get("env.id") == env])
        tasks.append(Task(name, part, curves.choose_metric(part, curve)))
    return tasks
