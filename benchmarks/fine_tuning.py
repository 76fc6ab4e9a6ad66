"""After a task changes: a warm start with a third of the steps, beside training from scratch."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from tables import markdown

import rlcli

BATTERY = Path(__file__).parent.parent / "examples" / "battery" / "battery.yaml"

# The config, the steps from scratch, and the change.
TASKS: dict[str, tuple[Any, int, dict[str, Any]]] = {
    "Pendulum, ppo: gravity from 10 to 14": (
        {"env": "Pendulum-v1", "agent": "ppo"},
        90_000,
        {"env.kwargs.g": 14},
    ),
    "Taxi, linear-vfa: rain": (
        {"env": "Taxi-v4", "agent": "linear-vfa"},
        90_000,
        {"env.kwargs.is_rainy": True},
    ),
    "Battery, dqn: wear from 2 to 12": (BATTERY, 60_000, {"env.kwargs.wear": 12}),
}


def scores(config: Any, steps: int, change: dict[str, Any], seed: int) -> list[float]:
    """Of the old policy, one from scratch and the fine-tuned one, each on the changed task."""
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"seed": seed, "threads": 1, "stop": None, "eval.every": None}
        old = rlcli.train(config, quiet, steps=steps, out=f"{folder}/old")
        scratch = rlcli.train(config, quiet | change, steps=steps, out=f"{folder}/scratch")
        tuned = rlcli.train(config, quiet | change, steps=steps // 3, start_from=old, out=f"{folder}/tuned")
        return [
            rlcli.evaluate(run, episodes=200, overrides=change).mean_return for run in (old, scratch, tuned)
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print(markdown(["task and change", "steps", "old policy", "from scratch", "fine-tuned for a third"], []))
    for name, (config, steps, change) in TASKS.items():
        runs = [scores(config, steps, change, seed) for seed in range(args.seed, args.seed + args.seeds)]
        cells = [f"{fmean(column):.4g} ± {stdev(column):.2g}" for column in zip(*runs, strict=True)]
        print(f"| {name} | {steps:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
