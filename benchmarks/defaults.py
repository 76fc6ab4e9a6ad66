"""The defaults study: rlcli given only env, agent and steps, beside Stable-Baselines3's defaults.

    python benchmarks/defaults.py
    python benchmarks/defaults.py --agents dqn --tasks cartpole docking --seeds 5 agent.lr=1e-3

Scores are the final greedy policy's mean return, with the task's reward scale divided out: rlcli's
runs get eval.actions=greedy, as Stable-Baselines3 acts, unless an override says otherwise. The
random policy's and Stable-Baselines3's are cached in benchmarks/.results/defaults/.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, stdev

from scipy.stats import ttest_ind
from suite import AGENTS, TASKS, Task
from tables import markdown
from venvs import HERE, RESULTS, add_peers_dir_option, peer_python

ALL_AGENTS = (*AGENTS, "sac")
SB3_AGENTS = ("dqn", "ppo", "sac")
BASELINE_SEEDS = (0, 1, 2)
SIGNIFICANCE = 0.05
QUIET = ("eval.every=null", "eval.episodes=1")  # saves time, and changes nothing that is learned


def random_score(task: Task, seed: int) -> float:
    actions = task.make().action_space
    actions.seed(seed)
    return task.score(lambda _: actions.sample())


def random_scores(name: str) -> list[float]:
    return [random_score(TASKS[name], seed) for seed in BASELINE_SEEDS]


def sb3_scores(name: str, agent: str, python: str) -> list[float]:
    command = [python, "-m", "peers.sb3_defaults", name, agent, *map(str, BASELINE_SEEDS)]
    output = subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def digest(task: Task, *more: object) -> str:
    """For the name of a cached score, so that a changed budget is not met with old scores."""
    settings = task.env, task.kwargs, task.max_episode_steps, task.steps, task.episodes, *more
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:8]


def cache_file(name: str, baseline: str) -> Path:
    return RESULTS / "defaults" / f"{name}.{baseline}.{digest(TASKS[name], BASELINE_SEEDS)}.json"


def fill_cache(file: Path, compute: Callable[[], list[float]]) -> None:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute()))
        print(f"cached {file.name}", file=sys.stderr)


def cached_scores(name: str, baseline: str) -> list[float]:
    file = cache_file(name, baseline)
    return json.loads(file.read_text()) if file.exists() else []


def rlcli_score(task: Task, agent: str, seed: int, overrides: list[str]) -> tuple[float, float]:
    """The score of one run, and the seconds that it took to train."""
    import rlcli

    config = {"env": task.rlcli_env(), "agent": agent, "steps": task.steps, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        result = rlcli.train(config, overrides=overrides, out=Path(folder) / "run")
        seconds = time.perf_counter() - start
        return task.score(rlcli.load(result).act, as_given=True), seconds


def verdict(ours: list[float], theirs: list[float]) -> str:
    """Welch's two-sided test, on each row alone."""
    if min(len(ours), len(theirs)) < 2:
        return ""
    with warnings.catch_warnings(action="ignore"):  # SciPy warns when all seeds score the same
        p_value = ttest_ind(ours, theirs, equal_var=False).pvalue
    if p_value < SIGNIFICANCE:
        return "better" if fmean(ours) > fmean(theirs) else "CLEARLY WORSE"
    return "tie"


def mean_and_spread(scores: list[float], scale: float = 1.0) -> str:
    spread = f" ± {stdev(scores) / scale:.3g}" if len(scores) > 1 else ""
    return f"{fmean(scores) / scale:.4g}{spread}" if scores else ""


def table_row(name: str, agent: str, runs: list[Future]) -> list[str]:
    scale = TASKS[name].kwargs.get("reward_scale", 1.0)
    summary = partial(mean_and_spread, scale=scale)
    random, sb3 = cached_scores(name, "random"), cached_scores(name, f"sb3-{agent}")
    row = [name, agent, summary(random), summary(sb3)]
    if errors := [error for run in runs if (error := run.exception())]:
        print(f"{name}, {agent}: {errors[0]!r}", file=sys.stderr)
        return [*row, "FAILED", "", "", "", ""]
    ours = [run.result()[0] for run in runs]
    seconds = f"{fmean(run.result()[1] for run in runs):.1f}" if runs else ""
    each = " ".join(f"{score / scale:.4g}" for score in ours)
    return [*row, summary(ours), verdict(ours, random), verdict(ours, sb3), each, seconds]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings for rlcli's runs")
    parser.add_argument("--agents", nargs="+", choices=ALL_AGENTS, default=ALL_AGENTS)
    parser.add_argument("--tasks", nargs="+", default=[""], help="names, or their beginnings")
    parser.add_argument("--held-back", action="store_true", help="the tasks that are not for tuning")
    parser.add_argument("--seed", type=int, default=0, help="rlcli's first seed")
    parser.add_argument("--seeds", type=int, default=3, help="rlcli's seeds; 0 runs the baselines alone")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--cached-only", action="store_true", help="start no Stable-Baselines3 run")
    add_peers_dir_option(parser)
    # Taken out first, so that an override may follow an option that takes several values.
    overrides = [word for word in sys.argv[1:] if "=" in word and not word.startswith("-")]
    args = parser.parse_args([*overrides, *(word for word in sys.argv[1:] if word not in overrides)])
    names = [name for name, task in TASKS.items() if task.held_back == args.held_back]
    if unknown := [start for start in args.tasks if not any(name.startswith(start) for name in names)]:
        parser.error(f"no task {unknown[0]!r}; choose from {', '.join(names)}")
    args.tasks = [name for name in names if name.startswith(tuple(args.tasks))]
    return args


def main() -> None:
    args = parse_arguments()
    pairs = [(name, agent) for name in args.tasks for agent in args.agents if agent in TASKS[name].agents]
    baselines = {cache_file(name, "random"): partial(random_scores, name) for name, _ in pairs}
    for name, agent in pairs:
        file = cache_file(name, f"sb3-{agent}")
        if agent in SB3_AGENTS and not args.cached_only and not file.exists():
            baselines[file] = partial(sb3_scores, name, agent, peer_python("sb3", args.peers_dir))

    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    seeds = range(args.seed, args.seed + args.seeds)
    overrides = [*QUIET, "eval.actions=greedy", *args.overrides]
    with ProcessPoolExecutor(args.jobs, mp_context=get_context("spawn")) as pool:
        fills = [pool.submit(fill_cache, *baseline) for baseline in baselines.items()]
        runs = {
            (name, agent): [pool.submit(rlcli_score, TASKS[name], agent, seed, overrides) for seed in seeds]
            for name, agent in pairs
        }
    for fill in fills:
        fill.result()

    header = ["task", "agent", "random", "SB3", "rlcli", "vs random", "vs SB3", "each seed", "seconds"]
    print(markdown(header, [table_row(*pair, futures) for pair, futures in runs.items()]))
    print(f"\nMean ± standard deviation over seeds. Marks: Welch's test at {SIGNIFICANCE:.0%}.")
    sys.exit(any(run.exception() for futures in runs.values() for run in futures))


if __name__ == "__main__":
    main()
