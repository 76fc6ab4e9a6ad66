"""The learning table: each preset's final policy, over seeds that it was not tuned on.

    python benchmarks/learning.py
    python benchmarks/learning.py --presets dqn_acrobot --seed 0 --seeds 3 agent.lr=1e-3

The presets were tuned on seeds below 100.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean
from typing import NamedTuple

from tables import markdown

EVAL_SEED = 2_000_000  # plus the run's seed, so that each run meets other episodes


class Target(NamedTuple):
    score: float
    steps: int
    episodes: int = 100
    seeds: int = 10
    at_least: int | None = None  # seeds that must each reach the score; otherwise their mean must
    first_seed: int = 2000  # when a preset is tuned again, move this on to seeds that it has never met


TARGETS = {
    "dqn_cartpole": Target(475, 30_000, seeds=20, at_least=19, first_seed=3000),
    "dqn_acrobot": Target(-76, 50_000),
    "dqn_mountaincar": Target(-103, 120_000, first_seed=3000),
    "dqn_lunarlander": Target(230, 150_000),
    "reinforce_cartpole": Target(485, 150_000, first_seed=3000),
    "actor_critic_cartpole": Target(490, 150_000),
    "actor_critic_acrobot": Target(-83, 250_000),
    "ppo_cartpole": Target(495, 50_000),
    "ppo_pendulum": Target(-165, 100_000),
    "ppo_lunarlander": Target(250, 500_000),
    "ppo_memory_cartpole": Target(490, 75_000),
    "ppo_memory_pendulum": Target(-210, 100_000),
    "sac_pendulum": Target(-160, 10_000),
    "sac_mountaincar": Target(90, 30_000, at_least=9),
    "sac_lunarlander": Target(260, 150_000),
    "linear_mountaincar": Target(-102, 300_000),
    "linear_taxi": Target(7.8, 300_000, episodes=5000),
    "linear_frozenlake": Target(0.72, 300_000, episodes=5000),
    "linear_blackjack": Target(-0.06, 1_000_000, episodes=5000),
    "ppo_hopper": Target(2400, 1_000_000, seeds=3, first_seed=3000),
    "sac_halfcheetah": Target(6200, 100_000, seeds=3),
    "sac_hopper": Target(2200, 100_000, seeds=3),
    "dqn_minatar_breakout": Target(10, 1_000_000, seeds=3),
}


def run(preset: str, overrides: list[str], episodes: int, seed: int) -> tuple[float, int, float, bool]:
    """One seed's score, steps and training seconds, and whether it was given a diagnosis."""
    import rlcli

    quick = [f"seed={seed}", "threads=1"]
    with tempfile.TemporaryDirectory() as folder:
        result = rlcli.train(preset, [*quick, *overrides], out=folder)
        score = rlcli.evaluate(result, episodes=episodes, seed=EVAL_SEED + seed).mean_return
    return score, result.steps, result.seconds, bool(result.diagnosis)


def row(preset: str, runs: list[tuple[float, int, float, bool]]) -> list[str]:
    target, (scores, steps, seconds, diagnosed) = TARGETS[preset], zip(*runs, strict=True)
    reached = sum(score >= target.score for score in scores)
    met = fmean(scores) >= target.score
    if target.at_least:
        met = reached * target.seeds >= target.at_least * len(scores)
    return [
        preset,
        f"{steps[0]:,}",
        f"{target.score:g}",
        f"{fmean(scores):.4g}",
        f"{min(scores):.4g} to {max(scores):.4g}",
        f"{reached} of {len(scores)}",
        "met" if met and steps[0] <= target.steps else "MISSED",
        f"{fmean(seconds):.1f}",
        str(sum(diagnosed)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--presets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--seed", type=int, help="the first seed; default: a fresh one")
    parser.add_argument("--seeds", type=int, help="default: as many as the target names")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    header = [
        "preset",
        "steps",
        "target",
        "mean",
        "range",
        "seeds at target",
        "verdict",
        "seconds a seed",
        "diagnosed",
    ]
    print(markdown(header, []), flush=True)
    with ProcessPoolExecutor(args.jobs) as pool:
        pending = {}
        for preset in args.presets:
            target = TARGETS[preset]
            first = target.first_seed if args.seed is None else args.seed
            seeds = range(first, first + (args.seeds or target.seeds))
            pending[preset] = pool.map(partial(run, preset, args.overrides, target.episodes), seeds)
        for preset, runs in pending.items():
            print(f"| {' | '.join(row(preset, list(runs)))} |", flush=True)


if __name__ == "__main__":
    main()
