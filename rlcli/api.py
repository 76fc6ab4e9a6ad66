"""The Python face of training, resuming, evaluating, sweeping and tuning. Each command is one of these.

What only many runs need is imported where it is used, so that a single run does not wait for it.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from rlcli.config.sources import Overrides, Source, draft_from, parse_override
from rlcli.errors import InputError
from rlcli.experiments.folders import is_experiment, kind_of, require_idle_around
from rlcli.training.lifecycle import resume_run, train_run

if TYPE_CHECKING:
    from rlcli.envs.making import Factory
    from rlcli.evaluation.baselines import Rule
    from rlcli.evaluation.policy import PathLike
    from rlcli.evaluation.scoring import Evaluation
    from rlcli.experiments.results import GroupEvaluation, GroupResult, SweepResult
    from rlcli.experiments.search_space import SpaceSource
    from rlcli.experiments.study_result import StudyResult
    from rlcli.experiments.sweeps import Grid
    from rlcli.training.loop import Callback
    from rlcli.training.results import Result
    from rlcli.training.watcher import Watcher


def _merged(overrides: Overrides, **keywords: Any) -> dict[str, Any]:
    words = [overrides] if isinstance(overrides, str) else overrides
    merged: dict[str, Any] = {}
    for key, value in overrides.items() if isinstance(overrides, Mapping) else map(parse_override, words):
        merged.pop(key, None)  # they apply in order, and the last one counts
        merged[key] = value
    return merged | {key: value for key, value in keywords.items() if value is not None}


@overload
def train(config: Source, overrides: Overrides = (), *, seeds: None = None, **options: Any) -> Result: ...
@overload
def train(config: Source, overrides: Overrides = (), *, seeds: int, **options: Any) -> GroupResult: ...
def train(  # type: ignore[misc]
    config: Source,
    overrides: Overrides = (),
    *,
    out: PathLike | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    device: str | None = None,
    engine: str | None = None,
    start_from: PathLike | None = None,
    env: Factory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> Result | GroupResult:
    """Train a config: a file, a preset's name or a mapping. With `seeds`, train that many as a group.

    `overrides` are `KEY=VALUE` words or a mapping of dotted keys; `seed`, `steps`, `device`, `engine`
    and `start_from` are overrides too.
    `env` is a function that makes the environment. `callback` gets each row of metrics
    (in a group, with its "seed") and returns True to stop that run. A group runs `jobs` at a time, here or
    on the Ray cluster at the address `ray`.
    """
    start = start_from and os.path.abspath(os.path.expanduser(start_from))
    overrides = _merged(overrides, seed=seed, steps=steps, device=device, engine=engine, start_from=start)
    if seeds is None:
        if jobs is not None or ray is not None:
            raise InputError("--jobs and --ray share out the seeds of a group. Add --seeds N.")
        return train_run(config, overrides, out=out, env=env, callback=callback, trust=trust, watcher=watcher)
    from rlcli.experiments.execution.dispatcher import Options
    from rlcli.experiments.groups import train_group

    options = Options(jobs, ray, env, callback, trust, watcher)
    return train_group(draft_from(config, overrides), seeds, out, options)


def resume(
    path: PathLike,
    overrides: Overrides = (),
    *,
    steps: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    env: Factory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> Result | GroupResult | SweepResult | StudyResult:
    """Continue a run, a group, a sweep or a study. `steps` is a new total; a study takes `trials=N`."""
    folder, overrides = Path(path), _merged(overrides, steps=steps)
    if not is_experiment(folder):
        if jobs is not None or ray is not None:
            raise InputError(f"--jobs and --ray share out many runs, but {folder} is not a group of them.")
        require_idle_around(folder)
        return resume_run(folder, overrides, env=env, callback=callback, trust=trust, watcher=watcher)
    from rlcli.experiments.execution.dispatcher import Options
    from rlcli.experiments.groups import resume_runs
    from rlcli.experiments.tuning import resume_study

    carry_on = resume_study if kind_of(folder) == "study" else resume_runs
    return carry_on(folder, overrides, Options(jobs, ray, env, callback, trust, watcher))


def evaluate(
    path: PathLike | Rule, *, video: PathLike | None = None, render: bool = False, **options: Any
) -> Evaluation | GroupEvaluation:
    """Score a checkpoint, a run's final policy, that of each finished seed of a group, or a baseline.

    The options are `episodes`, `seed`, `best`, `stochastic`, `overrides` (of the environment), `env`,
    `engine`, `device` and `trust`. `video` saves the first episodes as a .gif or .mp4; `render` shows them.
    `baselines` play the same episodes: each is "random", "file.py:function" or a function from an
    observation to an action. `trace` saves every step as a .csv or .parquet.
    """
    if not callable(path) and is_experiment(folder := Path(path)):
        if video is not None or render:
            raise InputError(f"--video and --render show one policy. Name one of the runs in {folder}.")
        if options.get("trace") is not None:
            raise InputError(f"--trace follows one policy. Name one of the runs in {folder}.")
        from rlcli.experiments.group_scoring import evaluate_group

        return evaluate_group(folder, options)
    from rlcli.evaluation.video import watch

    return watch(path, video=video, render=render, **options)


def sweep(
    config: Source,
    grid: Grid,
    overrides: Overrides = (),
    *,
    seeds: int = 5,
    out: PathLike | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    env: Factory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> SweepResult:
    """Train a group for each combination in `grid`: dotted keys and their lists, or `KEY=A,B` words."""
    from rlcli.experiments.execution.dispatcher import Options
    from rlcli.experiments.sweeps import run_sweep

    options = Options(jobs, ray, env, callback, trust, watcher)
    return run_sweep(config, grid, _merged(overrides), seeds, out, options)


def tune(
    config: Source,
    overrides: Overrides = (),
    *,
    space: SpaceSource | None = None,
    trials: int = 30,
    seeds: int = 3,
    fresh_seeds: int = 10,
    prune: bool = True,
    out: PathLike | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    env: Factory | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> StudyResult:
    """Search for the best settings with Optuna, then score the winner again on fresh seeds.

    `space` maps dotted keys to "LOW..HIGH" or a list of choices, or is a YAML file of the same; by default
    it is the agent's own. Words in `overrides` may also give ranges and choices.
    """
    from rlcli.experiments.execution.dispatcher import Options
    from rlcli.experiments.tuning import run_study

    options = Options(jobs, ray, env, None, trust, watcher)
    words = [overrides] if isinstance(overrides, str) else overrides
    return run_study(config, words, space, (trials, seeds, fresh_seeds), prune, out, options)
