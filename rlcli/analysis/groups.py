"""Pooling runs that differ only in seed, and naming each pool."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import TypeVar

from rlcli import text
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.settings import Settings, tell_apart
from rlcli.analysis.statistics import Interval, Sample, t_interval

Item = TypeVar("Item")


def partition(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """`items` split into lists of equal key, in order of first appearance."""
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return Sample.of(known).mean if known else None


def _median_cost(costs: list[float | None]) -> float | None:
    """The cost by which half the seeds had got there. Leaving out those that never did would flatter."""
    middle = median_low([math.inf if cost is None else cost for cost in costs] or [math.inf])
    return None if middle == math.inf else middle


@dataclass(frozen=True, eq=False)
class Group:
    """One experiment, with one run for each seed. Its figures cover the seeds that finished."""

    name: str
    runs: list[StoredRun]
    repeats: list[StoredRun]  # further runs of a seed that is already counted

    def __repr__(self) -> str:
        return f"<Group {self.name}: {text.count(self.seeds, 'seed')}, {text.number(self.score)}>"

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    @cached_property
    def finished(self) -> list[StoredRun]:
        return [run for run in self.runs if run.score is not None]

    @property
    def seeds(self) -> int:
        return len(self.finished)

    @cached_property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.scores)

    @property
    def score(self) -> float | None:
        """The mean final return, or for prediction the mean final value error."""
        return self.sample.mean if self.scores else None

    @property
    def score_interval(self) -> Interval | None:
        return t_interval(self.scores)

    @property
    def mean_return(self) -> float | None:
        return mean_of(run.mean_return for run in self.runs)

    @property
    def interval(self) -> Interval | None:
        """The 95% t interval of `mean_return`, over seeds."""
        return t_interval([run.mean_return for run in self.runs if run.mean_return is not None])

    @property
    def best_return(self) -> float | None:
        return mean_of(run.best_return for run in self.finished)

    @property
    def steps(self) -> int | None:
        return max((run.record.steps for run in self.finished), default=None)

    @property
    def budget(self) -> str:
        """What each seed was allowed. One that met a target or ran out of patience used less."""
        seconds, steps = self.settings.get("stop.seconds"), self.settings.get("steps")
        if seconds and any(run.record.stopped_by != "steps" for run in self.finished):
            return f"{text.setting(seconds).removesuffix('.0')} seconds"
        return f"{steps if isinstance(steps, int) else self.steps or 0:,} steps"

    @property
    def train_return(self) -> float | None:
        return mean_of(run.train_return for run in self.runs)

    @property
    def logged_return(self) -> float | None:
        return mean_of(run.logged_return for run in self.runs)

    @property
    def solved(self) -> int | None:
        outcomes = [run.solved for run in self.runs if run.solved is not None]
        return sum(outcomes) if outcomes else None

    @property
    def steps_to_threshold(self) -> float | None:
        return _median_cost([run.steps_to_threshold for run in self.finished])

    @property
    def seconds_to_threshold(self) -> float | None:
        return _median_cost([run.seconds_to_threshold for run in self.finished])


def _homes(pools: list[list[StoredRun]]) -> list[list[Path]]:
    """The folders that each pool is named after: its groups' folders, or its runs' own."""
    places = {run: Path(os.path.abspath(run.path)) for pool in pools for run in pool}
    runs_in = Counter(place.parent for place in places.values())
    homes = []
    for pool in pools:
        own_runs_in = Counter(places[run].parent for run in pool if not run.named_directly)
        folders = []
        for run in pool:
            place = places[run]
            fills_parent = 1 < own_runs_in[place.parent] == runs_in[place.parent]
            folders.append(place.parent if fills_parent or re.fullmatch(r"seed-\d+", place.name) else place)
        homes.append(list(dict.fromkeys(folders)))
    return homes


def _name(homes: list[Path], depth: int) -> str:
    names = list(dict.fromkeys("/".join(home.parts[1:][-depth:]) for home in homes))
    return text.printable("+".join(names if len(names) <= 3 else [names[0], f"{len(names) - 1} more"]))


def _names(pools: list[list[StoredRun]]) -> list[str]:
    """Folder names, lengthened by parent folders or else by settings until no two are the same."""
    homes = _homes(pools)
    names = [_name(folders, 1) for folders in homes]
    indexes = range(len(pools))
    for depth in range(2, max(len(home.parts) for folders in homes for home in folders)):
        for namesakes in partition(indexes, names.__getitem__):
            if len({tuple(homes[index]) for index in namesakes}) > 1:
                for index in namesakes:
                    names[index] = _name(homes[index], depth)
    for namesakes in partition(indexes, names.__getitem__):
        all_settings = [pools[index][0].settings for index in namesakes]
        for index, settings in zip(namesakes, all_settings, strict=True):
            names[index] = tell_apart(names[index], settings, all_settings)
    return names


def pool_runs(runs: list[StoredRun]) -> list[Group]:
    pools = partition(runs, lambda run: run.experiment)
    groups = []
    for name, pool in zip(_names(pools), pools, strict=True):
        # Of several runs of one seed, the first of those that got furthest counts.
        pool.sort(key=lambda run: (run.seed, run.score is None, -run.record.steps))
        by_seed = partition(pool, lambda run: run.seed)
        repeats = [run for same in by_seed for run in same[1:]]
        groups.append(Group(name, [same[0] for same in by_seed], repeats))
    return groups
