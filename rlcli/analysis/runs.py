"""Reading runs from their folders, keeping what a comparison needs."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlcli import text
from rlcli.analysis.baselines import Played
from rlcli.analysis.settings import Settings, experiment_settings, fingerprint, is_prediction, task_settings
from rlcli.errors import DamagedFile, InputError, suggest
from rlcli.store.folder import FRESH, TRIALS, RunFolder, RunRecord, find_runs
from rlcli.store.format_1.figures import compiling_on_the_clock, with_cap

EVAL_RETURN = "eval/mean_reward"
TRAIN_RETURN = "rollout/return"  # of the episodes that ended since the last row
VALUE_ERROR = "eval/value_error"
_ELAPSED = "time/time_elapsed"
_SEED_LINE = re.compile(rb"^seed: (\d{1,100})$", re.MULTILINE)


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


@dataclass(frozen=True, eq=False)
class Series:
    steps: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, rows: list[dict[str, float]], key: str) -> "Series":
        by_step = {row["step"]: row[key] for row in rows if key in row}
        points = np.array(sorted(by_step.items()), dtype=float).reshape(-1, 2)
        return cls(*points[np.isfinite(points).all(axis=1)].T)


@dataclass(frozen=True)
class Fresh:
    """How a run was scored afresh. Its record then holds the new figures."""

    task: Settings
    seed: int  # of the episodes
    logged_return: float | None
    baselines: Sequence[Played]


@dataclass(frozen=True, eq=False)
class StoredRun:
    path: Path
    named_directly: bool  # rather than found inside a folder that the user named
    seed: int
    settings: Settings
    record: RunRecord
    series: dict[str, Series]
    fresh: Fresh | None = None

    @property
    def task(self) -> Settings:
        return self.fresh.task if self.fresh else task_settings(self.settings)

    @cached_property
    def experiment(self) -> str:
        """Equal for runs that differ only in seed."""
        return fingerprint(self.settings)

    @cached_property
    def predicts(self) -> bool:
        return is_prediction(self.settings)

    @property
    def mean_return(self) -> float | None:
        return finite(self.record.mean_return) if self.record.status == "finished" else None

    @property
    def logged_return(self) -> float | None:
        """The score that the run ended with."""
        return self.fresh.logged_return if self.fresh else self.mean_return

    @property
    def train_return(self) -> float | None:
        """With `eval.env`: the final policy on the environment that it trained on."""
        return finite(self.record.train_return) if self.record.status == "finished" else None

    @property
    def value_error(self) -> float | None:
        return finite(self.record.value_error) if self.record.status == "finished" else None

    @property
    def score(self) -> float | None:
        """What the run is ranked by. None unless it finished."""
        return self.value_error if self.predicts else self.mean_return

    @property
    def best_return(self) -> float | None:
        seen = [
            *self.series[EVAL_RETURN].values.tolist(),
            finite(self.record.best_return),
            self.logged_return,
        ]
        return max((value for value in seen if value is not None), default=None)

    @property
    def threshold(self) -> float | None:
        return None if self.predicts else finite(self.record.threshold)

    @property
    def solved(self) -> bool | None:
        return None if self.threshold is None or self.score is None else self.score >= self.threshold

    @property
    def steps_to_threshold(self) -> int | None:
        """The step of the first evaluation at or above the threshold."""
        if self.threshold is None:
            return None
        evaluations = self.series[EVAL_RETURN]
        reached = evaluations.steps[evaluations.values >= self.threshold]
        if reached.size:
            return int(reached[0])
        return self.record.steps if self.solved else None

    @property
    def seconds_to_threshold(self) -> float | None:
        step, clock = self.steps_to_threshold, self.series[_ELAPSED]
        if step is None or not clock.steps.size:
            return None
        return self._less_compiling(float(np.interp(step, clock.steps, clock.values)))

    @property
    def seconds(self) -> float | None:
        return self._less_compiling(self.record.seconds)

    def _less_compiling(self, seconds: float) -> float | None:
        return finite(max(seconds - compiling_on_the_clock(self.record), 0.0))


class _ConfigReader:
    """Parsing YAML is the dearest part of reading a run, so the seeds of a group share one parse."""

    def __init__(self) -> None:
        self._by_text: dict[bytes, Settings] = {}

    def seed_and_settings(self, folder: RunFolder) -> tuple[int, Settings]:
        try:
            source = folder.config_file.read_bytes()
        except OSError as error:
            raise DamagedFile(f"Cannot read {folder.config_file}: {error.strerror}.") from None
        seeds, without_seed = _SEED_LINE.findall(source), _SEED_LINE.sub(b"seed:", source)
        if len(seeds) == 1 and without_seed in self._by_text:
            return int(seeds[0]), self._by_text[without_seed]
        config = folder.config()
        seed: Any = config.get("seed")
        if not isinstance(seed, int):
            raise DamagedFile(f"{folder.config_file} has no whole-number 'seed'.")
        self._by_text[without_seed] = experiment_settings(config)
        return seed, self._by_text[without_seed]


def _read_run(folder: RunFolder, named_directly: bool, configs: _ConfigReader) -> StoredRun:
    record = folder.record()
    seed, settings = configs.seed_and_settings(folder)
    if settings.get("env.max_episode_steps") is None:
        record = with_cap(folder, record)
    try:
        rows = folder.metrics()
        series = {key: Series.of(rows, key) for key in (EVAL_RETURN, TRAIN_RETURN, VALUE_ERROR, _ELAPSED)}
    except (OSError, OverflowError) as error:
        raise DamagedFile(f"Cannot read {folder.metrics_file}: {error}.") from None
    return StoredRun(folder.path, named_directly, seed, settings, record, series)


def _folders_at(path: Path) -> list[RunFolder]:
    try:
        if folders := find_runs(path):
            return folders
        if path.is_dir():
            raise InputError(f"{path} holds no runs. Name a folder that `rlcli train` or `rlcli sweep` made.")
        if path.exists():
            owner = next((folder for folder in path.parents if RunFolder(folder).record_file.exists()), None)
            raise InputError(f"{path} is a file. Name a run's folder{f', such as {owner}' if owner else ''}.")
        others = [str(other) for other in sorted(path.parent.glob("*")) if other.is_dir()]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    hint = text.shorten(suggest(path, others), 300) if others else ""
    raise InputError(f"{path} does not exist. {hint}".strip())


def read_runs(paths: Iterable[Path]) -> tuple[list[StoredRun], list[str]]:
    """Every run at or below `paths`, and notes on those that are left out.

    One bad run does not hide the rest of its group, but one that was named directly is an error.
    """
    runs, problems, notes, configs = [], [], [], _ConfigReader()
    for path in paths:
        if os.path.isdir(path / TRIALS) and os.path.isdir(path / FRESH):
            notes.append(f"Only fresh seeds count: the best of the scores in {path / TRIALS} is too high.")
            path = path / FRESH
        for folder in _folders_at(path):
            try:
                runs.append(_read_run(folder, folder.path == path, configs))
            except InputError as error:
                if folder.path == path:
                    raise
                problems.append(error)
    if not runs:
        raise problems[0]
    return runs, notes + [f"A run is left out. {problem}" for problem in problems]
